#include "rewrite/sizes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "rewrite/idioms.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

using Kind = Outermost::Kind;

/// 2*h + 3 -> 2*h
Expr without_offset(const Expr& size) {
  const auto [kind, operands] = outermost(size);
  return kind == Kind::sum && operands[1].is_number() ? operands[0] : size;
}

bool is_subtracted(const Expr& term) {
  const auto [kind, operands] = outermost(term);
  return kind == Kind::product && operands[1].high() < 0;
}

/// Records what a value was made to be, which inference may find only in a longer form.
ValueRef holding(ValueRef ref, const Shape& sizes) {
  if (!ref.is_constant()) ref.value()->fact.contents = sizes;
  return ref;
}

}  // namespace

size_t SizeReader::Hash::operator()(const Shape& sizes) const {
  size_t hash = 0;
  for (const Expr& size : sizes) hash = hash_combine(hash, size.hash());
  return hash;
}

void SizeReader::offer(Value* tensor) {
  const Fact& fact = tensor->fact;
  if (fact.container != Container::tensor || !fact.shape || fact.is_static()) return;
  if (!tensors_.emplace(*fact.shape, tensor).second) return;
  for (int64_t axis = 0; axis < fact.rank(); ++axis) {
    const Expr& size = (*fact.shape)[axis];
    if (size.is_number()) continue;
    std::vector<Axis>& near = axes_[without_offset(size)];
    if (!std::ranges::contains(near, size, &Axis::size)) near.push_back({tensor, axis});
  }
}

void SizeReader::offer_contents(Value* tensor) {
  for (int64_t i = 0; tensor->fact.contents && i < std::ssize(*tensor->fact.contents); ++i) {
    if (const Expr& size = (*tensor->fact.contents)[i]; !can_read(size)) elements_.try_emplace(size, tensor, i);
  }
}

const SizeReader::Axis* SizeReader::axis_near(const Expr& size) const {
  const auto found = axes_.find(without_offset(size));
  if (found == axes_.end()) return nullptr;
  const auto exact = std::ranges::find(found->second, size, &Axis::size);
  return exact != found->second.end() ? &*exact : &found->second.front();
}

bool SizeReader::can_read(const Expr& size) const {
  if (size.is_number() || axis_near(size) != nullptr || elements_.contains(size)) return true;
  const auto operands = outermost(size).operands;
  return !operands.empty() && can_read(operands[0]) && can_read(operands[1]);
}

ValueRef SizeReader::shape_of(Value* tensor) {
  ValueRef& shape = shapes_[tensor];
  if (!shape) shape = b_.op("Shape", {b_.ref(tensor)});
  return shape;
}

ValueRef SizeReader::number(int64_t value, int64_t rank) {
  return b_.constant(Tensor::from_ints(Type::i64, Dims(rank, 1), {value}));
}

ValueRef SizeReader::read(const Expr& size, int64_t rank) {
  if (size.is_number()) return number(size.number(), rank);
  if (const auto found = by_rank_[rank].find(size); found != by_rank_[rank].end()) return found->second;
  const ValueRef result = holding(compute(size, rank), {size});
  by_rank_[rank].emplace(size, result);
  return result;
}

ValueRef SizeReader::compute(const Expr& size, int64_t rank) {
  if (const Axis* near = axis_near(size)) {
    if (near->size() != size) return read(near->size(), rank) + read(size - near->size(), rank);
    const ValueRef shape = shape_of(near->tensor);
    return rank == 1 && shape.count() == 1 ? shape : gather(shape, number(near->axis, rank));
  }
  if (const auto found = elements_.find(size); found != elements_.end()) {
    const auto [tensor, position] = found->second;
    return cast(gather(flatten(b_.ref(tensor)), number(position, rank)), Type::i64);
  }
  const auto [kind, operands] = outermost(size);
  if (operands.empty()) decline(fmt::format("cannot read the size {} at run time", size));
  const Expr &a = operands[0], &b = operands[1];
  if (kind == Kind::sum && is_subtracted(b)) return read(a, rank) - read(-b, rank);
  if (kind == Kind::sum && is_subtracted(a)) return read(b, rank) - read(-a, rank);
  const ValueRef left = read(a, rank), right = read(b, rank);
  const bool truncation_floors = a.low() >= 0 && b.low() >= 0;
  switch (kind) {
    case Kind::sum: return left + right;
    case Kind::product: return left * right;
    case Kind::floor_div: return (truncation_floors ? left : left - binary("Mod", left, right)) / right;
    case Kind::floor_mod: return truncation_floors ? left - left / right * right : binary("Mod", left, right);
    case Kind::min: return minimum(left, right);
    case Kind::max: return maximum(left, right);
    default: return a.low() > 0 && b.low() > 0 ? maximum(left, right) : where(equal(left, 1), right, left);
  }
}

ValueRef SizeReader::vector(const Shape& sizes) {
  if (sizes.is_static()) return b_.ints(sizes.dims());
  if (const auto whole = tensors_.find(sizes); whole != tensors_.end()) return shape_of(whole->second);
  if (const auto made = vectors_.find(sizes); made != vectors_.end()) return made->second;
  ValueRefs parts;
  for (int64_t begin = 0; begin < sizes.rank();) {
    int64_t end = begin + 1;
    while (sizes[begin].is_number() && end < sizes.rank() && sizes[end].is_number()) ++end;
    parts.push_back(sizes[begin].is_number() ? b_.ints(sizes.part(begin, end).dims()) : read(sizes[begin], 1));
    begin = end;
  }
  return vectors_[sizes] = holding(concat(parts, 0), sizes);
}

ValueRef SizeReader::like(const Fact& fact) {
  const Shape sizes(fact.contents->begin(), fact.contents->end());
  ValueRef result = fact.rank() == 0 ? scalar(sizes[0]) : vector(sizes);
  if (fact.rank() > 1) result = b_.op("Reshape", {result, b_.ints(fact.shape->dims())});
  return fact.type == Type::i64 ? result : holding(b_.op("Cast", {result}, {{"to", number_of(fact.type)}}), sizes);
}

SizeReader reader_near_anchor(Builder& b, const Shape& sizes) {
  constexpr size_t most_searched = 20000;
  SizeReader reader(b);
  std::vector<Value*> near, last_resort;
  std::unordered_set<const Value*> seen;
  const auto reach_inputs_of = [&](const Node& node) {
    for (Value* input : node.inputs()) {
      if (input == nullptr || input->is_constant() || !seen.insert(input).second) continue;
      near.push_back(input);
      // Reading from a tensor of data-dependent size would keep it alive after padding has replaced it.
      if (input->fact.shape && input->fact.shape->depends_on(Source::data)) {
        last_resort.push_back(input);
      } else {
        reader.offer(input);
      }
    }
  };
  if (!b.anchor().is_terminator()) reach_inputs_of(b.anchor());
  // The tensors that the operands' own arithmetic reads have its sizes in their shortest form.
  for (size_t i = 0; i < std::min(near.size(), most_searched); ++i) {
    if (near[i]->fact.contents && near[i]->producer() != nullptr) reach_inputs_of(*near[i]->producer());
  }
  for (const Node* node = &b.anchor(); node != nullptr; node = node->graph()->parent()) {
    for (Value* input : node->graph()->inputs()) reader.offer(input);
  }
  const auto is_readable = [&](const Expr& size) { return reader.can_read(size); };
  for (size_t i = 0; !std::ranges::all_of(sizes, is_readable); ++i) {
    for (Value* tensor : std::exchange(last_resort, {})) reader.offer(tensor);
    if (i >= std::min(near.size(), most_searched)) break;
    if (near[i]->producer() != nullptr) reach_inputs_of(*near[i]->producer());
  }
  if (std::ranges::all_of(sizes, is_readable)) return reader;
  for (Value* tensor : near) reader.offer_contents(tensor);
  return reader;
}

ValueRef Builder::sizes(const Shape& sizes) {
  return sizes.is_static() ? ints(sizes.dims()) : reader_near_anchor(*this, sizes).vector(sizes);
}

}  // namespace onnxfit

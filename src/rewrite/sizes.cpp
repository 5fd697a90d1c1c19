// Turns symbolic sizes back into operators.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

/// Reading a size from any other tensor would keep that tensor alive after padding has replaced it.
bool outlives_padding(const Value* value) {
  const Fact& fact = value->fact;
  const auto from_data = [](const Expr& size) { return size.depends_on(Source::data); };
  return !(fact.shape && fact.shape->depends_on(Source::data)) &&
         !(fact.contents && std::ranges::any_of(*fact.contents, from_data));
}

class SizeReader {
 public:
  explicit SizeReader(Builder& b) : b_(b) {
    const Node* node = &b.anchor();
    if (!node->is_terminator()) {
      for (Value* input : node->inputs()) {
        if (input != nullptr) scope_.push_back(input);
      }
    }
    for (; node != nullptr; node = node->graph()->parent()) scope_.append_range(node->graph()->inputs());
    std::ranges::stable_partition(scope_, outlives_padding);
  }

  /// The shape of a tensor in scope, if one has just this shape.
  Wire whole(const Shape& shape) {
    for (Value* value : scope_) {
      if (value->fact.container == Container::tensor && value->fact.shape == shape) return shape_of(value);
    }
    return {};
  }

  /// An int64 vector of one element.
  Wire read(const Expr& size) {
    if (size.is_number()) return b_.ints({size.number()});
    if (const Wire found = look_up(size)) return found;
    const auto [kind, operands] = outermost(size);
    if (operands.empty() && widen_scope()) return read(size);
    if (operands.empty()) decline(fmt::format("cannot read the size {} at run time", size));
    const Wire left = read(operands[0]), right = read(operands[1]);
    const bool truncation_floors = operands[0].low() >= 0 && operands[1].low() >= 0;
    switch (kind) {
      case Outermost::Kind::sum: return left + right;
      case Outermost::Kind::product: return left * right;
      case Outermost::Kind::floor_div: return (truncation_floors ? left : left - binary("Mod", left, right)) / right;
      case Outermost::Kind::floor_mod: return binary("Mod", left, right);
      case Outermost::Kind::min: return minimum(left, right);
      case Outermost::Kind::max: return maximum(left, right);
      default: return where(equal(left, 1), right, left);
    }
  }

 private:
  /// Adds all that the scope is computed from, nearest first. Once only.
  bool widen_scope() {
    if (std::exchange(is_wide_, true)) return false;
    std::unordered_set<const Value*> seen(scope_.begin(), scope_.end());
    for (size_t i = 0; i < scope_.size(); ++i) {
      if (scope_[i]->producer() == nullptr) continue;
      for (Value* input : scope_[i]->producer()->inputs()) {
        if (input != nullptr && seen.insert(input).second) scope_.push_back(input);
      }
    }
    std::ranges::stable_partition(scope_, outlives_padding);
    return true;
  }

  Wire look_up(const Expr& size) {
    for (Value* value : scope_) {
      const Fact& fact = value->fact;
      for (int64_t axis = 0; fact.container == Container::tensor && axis < fact.rank(); ++axis) {
        if ((*fact.shape)[axis] == size) return gather(shape_of(value), Dims{axis});
      }
      for (int64_t i = 0; fact.contents && i < std::ssize(*fact.contents); ++i) {
        if ((*fact.contents)[i] == size) return cast(gather(flatten(b_.wire(value)), Dims{i}), Type::i64);
      }
    }
    return {};
  }

  Wire shape_of(Value* value) {
    Wire& shape = shapes_[value];
    return shape ? shape : shape = b_.op("Shape", {b_.wire(value)});
  }

  Builder& b_;
  std::vector<Value*> scope_;
  bool is_wide_ = false;
  std::unordered_map<const Value*, Wire> shapes_;
};

}  // namespace

Wire Builder::sizes(const Shape& sizes) {
  if (sizes.is_static()) return ints(sizes.dims());
  SizeReader reader(*this);
  if (const Wire whole = reader.whole(sizes)) return whole;
  Wires parts;
  for (const Expr& size : sizes) parts.push_back(reader.read(size));
  const Wire result = concat(parts, 0);
  if (!result.is_constant()) result.value()->fact.contents = sizes;
  return result;
}

}  // namespace onnxfit

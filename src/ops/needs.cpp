#include "ops/needs.hpp"

#include <algorithm>

#include "ops/parts/domains.hpp"

namespace onnxfit {
namespace ops {
namespace {

Needs turning_points(const Node& node) {
  Needs needs;
  for (const Value* other : node.inputs()) {
    if (other == nullptr || !other->is_constant() || !is_numeric(other->fact.type)) continue;
    if (other->fact.constant->count() > 16) continue;
    for (const double value : other->fact.constant->doubles()) {
      if (std::abs(value) < 1e5) needs.all.landmarks.push_back(value);
    }
  }
  return needs;
}

}  // namespace

Needs whole(int64_t low, int64_t high) {
  return {{.valid = {static_cast<double>(low), static_cast<double>(std::max(low, high)), true}}};
}

Needs exactly(const Dims& values) { return {{.contents = std::vector<double>(values.begin(), values.end())}}; }

Need index_into(int64_t size, const Node* distinct_for) {
  return {.valid = whole(-size, size - 1).all.valid, .is_index = true, .distinct_for = distinct_for};
}

std::vector<OperandDefinition> compared_operands() {
  return {{.position = 0, .needs = turning_points}, {.position = 1, .needs = turning_points}};
}

Dims least_dims(const Value* value) {
  Dims dims = sequence(0, std::max<int64_t>(value->fact.rank(), 1));
  for (int64_t& axis : dims) axis = least_size(value, axis);
  return dims;
}

Dims last_of(Dims dims, int64_t count) {
  dims.insert(dims.begin(), std::max<int64_t>(count - std::ssize(dims), 0), 1);
  return {dims.end() - count, dims.end()};
}

Range narrowed(const Range& earlier, const Range& later) {
  const Range both = earlier.meet(later);
  return both.low <= both.high ? both : earlier;
}

Need computed(Need need) {
  if (need.is_index) need.valid.low = std::max(need.valid.low, 0.0);
  need.is_index = false;
  need.contents.reset();
  return need;
}

Need computed_with_its_sign(Need need) {
  need.contents.reset();
  // Counted from the end, an index may name the same place as another.
  return need.distinct_for != nullptr ? computed(std::move(need)) : need;
}

Need before_rounding(const Need& result) {
  Need need = computed_with_its_sign(result);
  need.valid.whole = need.distinct_for != nullptr;
  need.is_divisor = need.is_mask = false;
  if (result.is_divisor) need.valid.low = std::max(need.valid.low, 1.0);
  return need;
}

Need all_columns_together(const Needs& needs) {
  Need need = needs.all;
  for (const auto& [column, more] : needs.columns) need.add(more);
  return need;
}

Needs needs_by_column(ElementNeed before, const Node& node, size_t position, const Value& output, const Needs& result) {
  if (least_size(node.input(position), -1) != least_size(&output, -1)) {
    return {before(node, position, all_columns_together(result))};
  }
  Needs needs{before(node, position, result.all)};
  for (const auto& [column, need] : result.columns) needs.columns[column] = before(node, position, need);
  return needs;
}

Needs needs_before_move(const Node& node, size_t position, const Value& output, const Needs& result) {
  if (position != 0) return {};
  Needs needs = result;
  if (!only_reshapes(node)) needs.all.contents.reset();
  const int64_t width = least_size(&output, -1);
  const Dims order = node.attr<Dims>("perm", {});
  const bool moves_last = !order.empty() && order.back() != output.fact.rank() - 1;
  if (width > 1 && width == least_size(node.input(0), -1) && !moves_last) return needs;
  return {all_columns_together(needs)};
}

Needs needs_before_pick(const std::optional<Dims>& columns, const Node& node, size_t position, const Value& output,
                        const Needs& result) {
  constexpr int64_t most_columns = 16;
  const int64_t width = least_size(node.input(0), -1);
  if (!columns || position != 0 || width > most_columns) return needs_before_move(node, position, output, result);
  const bool keeps_axis = output.fact.rank() == node.input(0)->fact.rank();
  Needs picked;
  for (int64_t i = 0; i < std::ssize(*columns); ++i) {
    Need need = keeps_axis ? result.all : all_columns_together(result);
    if (const auto own = result.columns.find(i); keeps_axis && own != result.columns.end()) need.add(own->second);
    need.contents.reset();
    const int64_t column = (*columns)[i];
    picked.columns[std::clamp<int64_t>(column < 0 ? column + width : column, 0, width)].add(need);
  }
  return picked;
}

}  // namespace ops

void Need::add(const Need& other) {
  constexpr size_t most_landmarks = 32;
  valid = ops::narrowed(valid, other.valid);
  domain = ops::narrowed(domain, other.domain);
  is_index = is_index || other.is_index;
  is_mask = is_mask || other.is_mask;
  is_divisor = is_divisor || other.is_divisor;
  if (distinct_for == nullptr) distinct_for = other.distinct_for;
  if (!contents) contents = other.contents;
  for (const double landmark : other.landmarks) {
    if (landmarks.size() < most_landmarks && !std::ranges::contains(landmarks, landmark)) landmarks.push_back(landmark);
  }
}

int64_t least_size(const Value* value, int64_t axis) {
  const int64_t rank = value != nullptr ? value->fact.rank() : -1;
  if (axis < -rank || axis >= rank) return 1;
  return std::max<int64_t>((*value->fact.shape)[axis < 0 ? axis + rank : axis].low(), 1);
}

Needs needs_of_operand(const Node& node, size_t position) {
  const OperandDefinition* operand = definition_of(node).operand(position);
  if (operand == nullptr) return {};
  if (operand->needs != nullptr) return operand->needs(node);
  if (operand->need != Need{}) return {operand->need};
  if (operand->role == OperandRole::axes || operand->role == OperandRole::axis) {
    return {ops::index_into(std::max<int64_t>(rank_for_axes(node), 1), &node)};
  }
  return is_integer(node.input(position)->fact.type) && is_shape_operand(node, position) ? ops::whole(1, 4) : Needs{};
}

Needs needs_before(const Node& node, size_t position, const Value& output, const Needs& result) {
  const auto before = definition_of(node).needs_before;
  return before != nullptr ? before(node, position, output, result) : Needs{};
}

std::optional<double> harmless_value(const Node& node, size_t position, const Range& range) {
  const OperandDefinition* operand = definition_of(node).operand(position);
  if (operand == nullptr || !operand->harmless || range.within(operand->harmless->range)) return std::nullopt;
  const bool takes_anything = operand->needs != nullptr && operand->needs(node) == Needs{};
  return takes_anything ? std::nullopt : std::optional(operand->harmless->value);
}

}  // namespace onnxfit

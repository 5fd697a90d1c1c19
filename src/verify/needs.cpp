// Carries needs from a node's result back to its operands. An index a * 16 + b into 128 rows asks for a in 0..7 and b
// in 0..15. This only guides the choice of inputs: a need that is lost or too strict makes verifying weaker, never
// wrong.
#include "verify/needs.hpp"

#include <algorithm>

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_landmarks = 32;

Range narrowed(const Range& earlier, const Range& later) {
  const Range both = earlier.meet(later);
  return both.low <= both.high ? both : earlier;
}

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && std::ranges::contains(ops, node.op);
}

/// The range of a small constant.
std::optional<Range> constant_range(const Value* value) {
  if (value == nullptr || !value->is_constant() || !is_numeric(value->fact.type)) return std::nullopt;
  const Range range = value->fact.range();
  return std::isfinite(range.magnitude()) && range.low <= range.high ? std::optional(range) : std::nullopt;
}

std::optional<double> constant_number(const Value* value) {
  const auto range = constant_range(value);
  return range && range->low == range->high ? std::optional(range->low) : std::nullopt;
}

/// An index that is computed is taken to count from the front.
Need computed(Need need) {
  if (need.is_index) need.valid.low = std::max(need.valid.low, 0.0);
  need.is_index = false;
  need.contents.reset();
  return need;
}

/// The need of x, given that on x * scale + offset for any offset in `offsets`.
Need before_affine(const Need& result, double scale, const Range& offsets = {0, 0, true}) {
  Need need = computed(result);
  for (Range* range : {&need.valid, &need.domain}) {
    const double low = (range->low - offsets.low) / scale, high = (range->high - offsets.high) / scale;
    if (range->low - offsets.low > range->high - offsets.high) {
      *range = {0, 0, true};
    } else {
      *range = {std::min(low, high), std::max(low, high), range->whole && offsets.whole && std::abs(scale) >= 1};
    }
  }
  for (double& landmark : need.landmarks) landmark = (landmark - offsets.low) / scale;
  need.is_divisor = result.is_divisor && offsets.magnitude() == 0;
  const bool flips = scale == -1 && offsets.low == 1;
  need.is_mask = result.is_mask && flips;
  return need;
}

/// The constant that `value` is a multiple of: 16 for a * 16, and for a * 256 + b * 16.
std::optional<double> stride_of(const Value* value, int depth = 0) {
  const Node* producer = value->producer();
  if (producer == nullptr || depth > 8) return std::nullopt;
  if (producer->is("Cast") || only_reshapes(*producer)) return stride_of(producer->input(0), depth + 1);
  if (producer->is("Add")) {
    const auto left = stride_of(producer->input(0), depth + 1), right = stride_of(producer->input(1), depth + 1);
    return left && right ? std::optional(std::min(*left, *right)) : std::nullopt;
  }
  if (!producer->is("Mul")) return std::nullopt;
  const auto factor = constant_number(producer->input(0)).or_else([&] { return constant_number(producer->input(1)); });
  return factor && *factor > 1 ? factor : std::nullopt;
}

/// The need of one of two computed terms of a sum.
Need share_of_sum(const Need& result, const Value* term, const Value* other) {
  const Need sum = computed(result);
  Need need{.distinct_for = sum.distinct_for};
  if (sum.domain.low >= 0) need.domain.low = sum.domain.low;
  if (!std::isfinite(sum.valid.magnitude())) return need;
  const double own = stride_of(term).value_or(1), others = stride_of(other).value_or(1), high = sum.valid.high;
  const double share = own < others ? std::min(others - 1, high) : own > others ? high - (own - 1) : high / 2;
  need.valid = {std::max(sum.valid.low / 2, 0.0), std::max(share, 0.0), sum.valid.whole};
  return need;
}

Need before_sum(const Node& node, size_t position, const Need& result) {
  const Value* other = node.input(1 - position);
  const auto offsets = constant_range(other);
  if (node.is("Add"))
    return offsets ? before_affine(result, 1, *offsets) : share_of_sum(result, node.input(position), other);
  if (!offsets) return {};
  if (position == 1) return before_affine(result, -1, *offsets);
  return before_affine(result, 1, {-offsets->high, -offsets->low, offsets->whole});
}

Need before_product(const Node& node, size_t position, const Need& result) {
  const bool divides = node.is("Div");
  const auto factors = constant_range(node.input(1 - position));
  if (!factors || (divides && position == 1)) {
    const bool is_square = node.input(0) == node.input(1);
    Need need{.is_divisor = result.is_divisor};
    if (result.domain.low >= 0 && !is_square) need.domain.low = result.domain.low;
    return need;
  }
  if (factors->contains(0)) return {};
  const double largest = factors->low > 0 ? factors->high : factors->low;
  const double least = factors->low > 0 ? factors->low : factors->high;
  return before_affine(result, divides ? 1 / least : largest);
}

/// Rounding gives a whole number whatever goes in.
Need before_rounding(const Need& result) {
  Need need = computed(result);
  need.valid.whole = need.distinct_for != nullptr;
  need.is_divisor = need.is_mask = false;
  if (result.is_divisor) need.valid.low = std::max(need.valid.low, 1.0);
  return need;
}

/// A limit that the node enforces is no need of its operand.
Need before_limit(const Node& node, const Need& result) {
  Need need = computed(result);
  const Range reached = node.output()->fact.range();
  for (Range* range : {&need.valid, &need.domain}) {
    if (need.distinct_for != nullptr && range == &need.valid) {
      *range = narrowed(*range, {reached.low, reached.high});
      continue;
    }
    // Just past the limit, so that both it and the values inside are tried.
    const double margin = range->whole ? 2 : infinity;
    if (reached.low >= range->low) range->low = std::max(range->low, reached.low) - margin;
    if (reached.high <= range->high) range->high = std::min(range->high, reached.high) + margin;
  }
  need.is_divisor = result.is_divisor && reached.contains(0);
  return need;
}

Need before_elementwise(const Node& node, size_t position, const Need& result) {
  if (is_one_of(node, {"Add", "Sub"})) return before_sum(node, position, result);
  if (is_one_of(node, {"Mul", "Div"})) return before_product(node, position, result);
  if (node.is("Where")) return position == 0 ? Need{} : result;
  if (is_one_of(node, {"Min", "Max"})) return before_limit(node, result);
  if (position != 0) return {};
  if (is_one_of(node, {"Clip", "Relu"})) return before_limit(node, result);
  if (node.is("Neg")) return before_affine(result, -1);
  if (is_one_of(node, {"Floor", "Ceil", "Round"})) return before_rounding(result);
  if (node.is("Abs"))
    return {.valid = computed(result).valid, .is_divisor = result.is_divisor || result.domain.low > 0};
  if (node.is("Mod")) {
    const double modulus = constant_number(node.input(1)).value_or(0);
    return result.distinct_for != nullptr && modulus >= 1
               ? Need{.valid = {0, modulus - 1, true}, .distinct_for = result.distinct_for}
               : Need{};
  }
  if (is_one_of(node, {"Cast", "CastLike"})) {
    const Type to = node.output()->fact.type;
    if (to == Type::boolean) return {};
    return is_float(node.input(0)->fact.type) && is_integer(to) ? before_rounding(result) : result;
  }
  return {};
}

/// Which positions of input 0's last axis make up the result, if the node picks some by constants.
std::optional<Dims> picked_columns(const Node& node, const Value& result) {
  const int64_t rank = node.input(0)->fact.rank(), width = least_size(node.input(0), -1);
  const auto constant = [&](size_t position) {
    const Value* value = node.input(position);
    return value != nullptr && value->is_constant() ? value->fact.constant->ints() : Dims{};
  };
  const auto is_last = [&](int64_t axis) { return axis == -1 || axis == rank - 1; };
  const auto wrapped = [&](int64_t column) {
    return std::clamp<int64_t>(column < 0 ? column + width : column, 0, width);
  };
  if (rank < 1 || width > 16) return std::nullopt;
  if (node.is("Gather") && is_last(node.attr<int64_t>("axis", 0)) && node.input(1)->is_constant()) {
    Dims columns = constant(1);
    std::ranges::transform(columns, columns.begin(), wrapped);
    return columns;
  }
  int64_t first = 0;
  if (node.is("Split") && is_last(node.attr<int64_t>("axis", 0))) {
    for (int i = 0; i < result.position(); ++i) first += least_size(node.output(i), -1);
  } else if (const Dims starts = constant(1); node.is("Slice") && !starts.empty()) {
    const Dims axes = node.input(3) != nullptr ? constant(3) : sequence(0, std::ssize(starts));
    const size_t at = std::ranges::find_if(axes, is_last) - axes.begin();
    if (at >= axes.size() || at >= starts.size()) return std::nullopt;
    first = wrapped(starts[at]);
  } else {
    return std::nullopt;
  }
  return sequence(first, first + least_size(&result, -1));
}

Need all_columns_together(const Needs& needs) {
  Need need = needs.all;
  for (const auto& [column, more] : needs.columns) need.add(more);
  return need;
}

Need at_column(const Needs& needs, int64_t column) {
  Need need = needs.all;
  if (const auto found = needs.columns.find(column); found != needs.columns.end()) need.add(found->second);
  return need;
}

Needs before_concat(const Node& node, size_t position, const Needs& result) {
  Needs needs = result;
  needs.all.contents.reset();
  if (node.attr<int64_t>("axis") != node.output()->fact.rank() - 1) return needs;
  int64_t first = 0;
  for (size_t i = 0; i < position; ++i) first += least_size(node.input(i), -1);
  const int64_t width = least_size(node.input(position), -1);
  needs.columns.clear();
  for (const auto& [column, need] : result.columns) {
    if (first <= column && column < first + width) needs.columns[column - first] = need;
  }
  if (const auto& contents = result.all.contents; contents && first + width <= std::ssize(*contents)) {
    needs.all.valid = {1, 4, true};
  }
  return needs;
}

Needs before_move(const Node& node, const Value& output, const Needs& result) {
  Needs needs = result;
  if (!only_reshapes(node)) needs.all.contents.reset();
  if (const auto columns = picked_columns(node, output)) {
    const bool keeps_axis = output.fact.rank() == node.input(0)->fact.rank();
    Needs picked;
    for (size_t i = 0; i < columns->size(); ++i) {
      picked.columns[(*columns)[i]].add(keeps_axis ? at_column(needs, i) : all_columns_together(needs));
    }
    return picked;
  }
  const int64_t width = least_size(&output, -1);
  const bool moves_last = node.is("Transpose") && node.attr<Dims>("perm", {0}).back() != output.fact.rank() - 1;
  if (width > 1 && width == least_size(node.input(0), -1) && !moves_last) return needs;
  return {all_columns_together(needs)};
}

Needs before(const Node& node, size_t position, const Value& output, const Needs& result) {
  if (node.is("Concat")) return before_concat(node, position, result);
  if (is_elementwise(node) || is_one_of(node, {"Cast", "CastLike", "Clip"})) {
    if (node.is("Identity")) return result;
    if (least_size(node.input(position), -1) != least_size(&output, -1)) {
      return {before_elementwise(node, position, all_columns_together(result))};
    }
    Needs needs{before_elementwise(node, position, result.all)};
    for (const auto& [column, need] : result.columns) needs.columns[column] = before_elementwise(node, position, need);
    return needs;
  }
  if (position != 0) return {};
  if (only_reshapes(node) || is_one_of(node, {"Transpose", "Slice", "Split", "Gather", "GatherElements", "GatherND",
                                              "Expand", "Tile", "Pad", "Compress"})) {
    return before_move(node, output, result);
  }
  const Need need = all_columns_together(result);
  if (is_one_of(node, {"ReduceMax", "ReduceMin", "ReduceMean"})) return {{.valid = need.valid, .domain = need.domain}};
  if (is_one_of(node, {"ReduceSum", "CumSum"})) {
    // Positions that count the ones of a mask.
    const bool counts = need.valid.whole && std::isfinite(need.valid.high);
    return {{.domain = need.domain.low >= 0 ? Range{need.domain.low} : Range{}, .is_mask = counts}};
  }
  return {};
}

/// The input of a Loop's or Scan's body that receives this operand.
const Value* body_input(const Node& node, size_t position) {
  const Graph* body = node.subgraph("body");
  if (body == nullptr || position >= body->inputs().size() || (node.is("Loop") && position < 2)) return nullptr;
  return body->inputs()[position];
}

class Finder {
 public:
  std::unordered_map<const Value*, Needs> found;

  void visit(const Graph& graph) {
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      for (const Subgraph& body : node->subgraphs()) visit(*body.graph);
      for (size_t position = 0; position < node->inputs().size(); ++position) {
        if (node->input(position) != nullptr && !node->input(position)->is_constant()) visit(*node, position);
      }
    }
  }

 private:
  void visit(const Node& node, size_t position) {
    const Value* operand = node.input(position);
    add(operand, needs_of_operand(node, position));
    if (const Value* inner = body_input(node, position); found.contains(inner)) add(operand, Needs(found[inner]));
    for (const Value* output : node.outputs()) {
      if (found.contains(output)) add(operand, before(node, position, *output, found[output]));
    }
  }

  void add(const Value* value, const Needs& more) {
    if (more.columns.empty() && more.all == Need{}) return;
    Needs& needs = found[value];
    needs.all.add(more.all);
    for (const auto& [column, need] : more.columns) needs.columns[column].add(need);
  }
};

}  // namespace

void Need::add(const Need& other) {
  valid = narrowed(valid, other.valid);
  domain = narrowed(domain, other.domain);
  is_index = is_index || other.is_index;
  is_mask = is_mask || other.is_mask;
  is_divisor = is_divisor || other.is_divisor;
  if (distinct_for == nullptr) distinct_for = other.distinct_for;
  if (!contents) contents = other.contents;
  for (const double landmark : other.landmarks) {
    if (landmarks.size() < most_landmarks && !std::ranges::contains(landmarks, landmark)) landmarks.push_back(landmark);
  }
}

std::unordered_map<const Value*, Needs> find_needs(const Graph& graph) {
  Finder finder;
  finder.visit(graph);
  return std::move(finder.found);
}

}  // namespace onnxfit

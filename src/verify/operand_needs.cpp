// What each operator asks of its operands.
#include <algorithm>
#include <limits>

#include "analysis/shape_flow.hpp"
#include "ops/traits.hpp"
#include "verify/needs.hpp"

namespace onnxfit {
namespace {

constexpr Range positive{0.01, infinity};

Needs whole(int64_t low, int64_t high) {
  return {{.valid = {static_cast<double>(low), static_cast<double>(std::max(low, high)), true}}};
}
Needs between(double low, double high) { return {{.valid = {low, high}}}; }
Needs defined_on(Range domain) { return {{.domain = domain}}; }
Needs exactly(const Dims& values) { return {{.contents = std::vector<double>(values.begin(), values.end())}}; }

Need index_into(int64_t size, const Node* distinct_for = nullptr) {
  return {.valid = whole(-size, size - 1).all.valid, .is_index = true, .distinct_for = distinct_for};
}

int64_t rank_of(const Value* value) { return std::max<int64_t>(value->fact.rank(), 1); }

Dims least_dims(const Value* value) {
  Dims dims = sequence(0, rank_of(value));
  for (int64_t& axis : dims) axis = least_size(value, axis);
  return dims;
}

/// The last `count` of `dims`, with ones in front where there are too few.
Dims last_of(Dims dims, int64_t count) {
  dims.insert(dims.begin(), std::max<int64_t>(count - std::ssize(dims), 0), 1);
  return {dims.end() - count, dims.end()};
}

/// A scatter that overwrites has no defined result where two updates meet.
const Node* if_overwriting(const Node& node) {
  const bool scatters = node.op.starts_with("Scatter");
  return scatters && node.attr<std::string>("reduction", "none") == "none" ? &node : nullptr;
}

Needs along_axis(const Node& node) {
  return {index_into(least_size(node.input(0), node.attr<int64_t>("axis", 0)), if_overwriting(node))};
}

Needs coordinates(const Node& node) {
  const int64_t skipped = node.attr<int64_t>("batch_dims", 0);
  Needs needs;
  for (int64_t column = 0; column < least_size(node.input(1), -1); ++column) {
    needs.columns[column] = index_into(least_size(node.input(0), skipped + column), if_overwriting(node));
  }
  return needs;
}

Needs new_shape(const Node& node) {
  const int64_t rank = least_size(node.input(1), 0);
  const Dims dims = least_dims(node.input(0));
  if (node.op == "Expand") return exactly(last_of(dims, rank));
  Dims merged = last_of(dims, rank);
  merged[0] = -1;
  return exactly(merged);
}

Needs even_split(const Node& node) {
  const int64_t size = least_size(node.input(0), node.attr<int64_t>("axis", 0)), parts = least_size(node.input(1), 0);
  Dims sizes(parts, size / parts);
  sizes.back() += size % parts;
  return exactly(sizes);
}

Needs unit_axes(const Node& node) {
  Dims axes = sequence(0, rank_of(node.input(0)));
  std::erase_if(axes, [&](int64_t axis) { return least_size(node.input(0), axis) != 1; });
  axes.resize(least_size(node.input(1), 0));
  return exactly(axes);
}

Needs some_axes(const Node& node) { return {index_into(rank_of(node.input(0)), &node)}; }

Needs slice_bound(const Node& node, bool is_end) {
  const Value* axes = node.input(3);
  const bool known = axes != nullptr && axes->is_constant() && axes->fact.constant->count() > 0;
  const int64_t size = least_size(node.input(0), known ? axes->fact.constant->int_at(0) : 0);
  return is_end ? whole((size + 1) / 2, size) : whole(0, (size - 1) / 2);
}

Needs resized(const Node& node, bool scales) {
  const int64_t count = least_size(node.input(scales ? 2 : 3), 0);
  Dims values = scales ? Dims(count, 1) : last_of(least_dims(node.input(0)), count);
  for (int64_t axis = count > 2 ? 2 : 0; axis < count; ++axis) values[axis] *= 2;
  return exactly(values);
}

/// The elements of the node's other operands, where those are small constants.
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

Needs power_base(const Node& node) {
  const Range exponent = node.input(1)->fact.range();
  if (!exponent.whole) return defined_on(positive);
  return {{.domain = {}, .is_divisor = exponent.low < 0}};
}

Needs cast_operand(const Node& node) {
  const Type from = node.input(0)->fact.type, to = node.output()->fact.type;
  if (to == Type::boolean) return {{.landmarks = {0}}};
  // A float that does not fit the integer type has no defined result.
  return is_float(from) && is_integer(to) ? between(Range::of(to).low, Range::of(to).high) : Needs{};
}

/// (1 - mask) * -10000
Needs factor(const Node& node) {
  const auto is_huge = [](const Value* other) {
    if (!other->is_constant() || !is_numeric(other->fact.type) || other->fact.constant->count() != 1) return false;
    return other->fact.constant->double_at(0) <= -1e4;
  };
  return {{.is_mask = std::ranges::any_of(node.inputs(), is_huge)}};
}

struct Entry {
  std::vector<std::string_view> ops;
  std::vector<size_t> positions;
  Needs (*needs)(const Node& node);
};
using N = const Node&;

const std::vector<Entry>& table() {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  static const std::vector<Entry> entries = {
      // Indices
      {{"Gather", "GatherElements", "ScatterElements", "GatherBlockQuantized"}, {1}, along_axis},
      {{"GatherND", "ScatterND"}, {1}, coordinates},
      {{"RoiAlign"}, {2}, [](N n) { return whole(0, least_size(n.input(0), 0) - 1); }},
      {{"RotaryEmbedding"},
       {3},
       [](N n) { return n.domain.empty() ? whole(0, least_size(n.input(1), 0) - 1) : Needs{}; }},
      {{"RotaryEmbedding"}, {1}, [](N n) { return n.domain.empty() ? Needs{} : whole(0, 1); }},
      {{"EmbedLayerNormalization"}, {0}, [](N n) { return whole(0, least_size(n.input(2), 0) - 1); }},
      {{"EmbedLayerNormalization"}, {1, 7, 8}, [](N) { return whole(0, 1); }},
      {{"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"},
       {1},
       [](N n) { return whole(0, least_size(n.input(0), 1) - 1); }},
      {{"TensorScatter"}, {2}, [](N n) { return whole(0, least_size(n.input(0), -2) - least_size(n.input(1), -2)); }},
      {{"MaxUnpool"},
       {1},
       [](N n) {
         Needs places = whole(0, element_count(least_dims(n.output())) - 1);
         places.all.distinct_for = &n;
         return places;
       }},
      {{"OneHot"}, {0}, [](N n) { return Needs{index_into(least_size(n.output(), n.attr<int64_t>("axis", -1)))}; }},
      {{"SequenceAt", "SequenceErase"}, {1}, [](N) { return whole(-1, 0); }},
      {{"SequenceInsert"}, {2}, [](N) { return whole(0, 0); }},
      // Sizes and axes
      {{"TopK"}, {1}, [](N n) { return whole(1, least_size(n.input(0), n.attr<int64_t>("axis", -1))); }},
      {{"RNN", "GRU", "LSTM"}, {4}, [](N n) { return whole(1, least_size(n.input(0), n.attr<int64_t>("layout", 0))); }},
      {{"ReverseSequence"}, {1}, [](N n) { return whole(1, least_size(n.input(0), n.attr<int64_t>("time_axis", 0))); }},
      {{"Attention"}, {6}, [](N n) { return n.domain.empty() ? whole(1, least_size(n.input(1), -2)) : Needs{}; }},
      {{"Reshape", "Expand"}, {1}, new_shape},
      {{"Split"}, {1}, even_split},
      {{"Squeeze"}, {1}, unit_axes},
      {{"Unsqueeze"}, {1}, [](N n) { return exactly(sequence(0, least_size(n.input(1), 0))); }},
      {{"CumSum", "CumProd"}, {1}, some_axes},
      {{"Slice", "Pad"}, {3}, some_axes},
      {{"Slice"}, {1}, [](N n) { return slice_bound(n, false); }},
      {{"Slice"}, {2}, [](N n) { return slice_bound(n, true); }},
      {{"Slice"}, {4}, [](N) { return whole(1, 2); }},
      {{"Pad"}, {1}, [](N) { return whole(0, 1); }},
      {{"Resize"}, {2}, [](N n) { return resized(n, true); }},
      {{"Resize"}, {3}, [](N n) { return resized(n, false); }},
      {{"Range"}, {0}, [](N) { return between(0, 2); }},
      {{"Range"}, {1}, [](N) { return between(1, 9); }},
      {{"Range"}, {2}, [](N) { return between(1, 2); }},
      {{"Loop"}, {0}, [](N) { return whole(0, 5); }},
      {{"NonMaxSuppression"}, {2}, [](N n) { return whole(1, least_size(n.input(0), 1)); }},
      {{"NonMaxSuppression"}, {3}, [](N) { return between(0, 1); }},
      // Domains
      {{"Log"}, {0}, [](N) { return defined_on(positive); }},
      {{"Sqrt"}, {0}, [](N) { return defined_on({0, infinity}); }},
      {{"ReduceLogSum"}, {0}, [](N) { return defined_on(positive); }},
      {{"Acos", "Asin"}, {0}, [](N) { return defined_on({-1, 1}); }},
      {{"Atanh"}, {0}, [](N) { return defined_on({-0.99, 0.99}); }},
      {{"Acosh"}, {0}, [](N) { return defined_on({1, infinity}); }},
      {{"Exp"}, {0}, [](N) { return defined_on({-infinity, 80}); }},
      {{"Sinh", "Cosh"}, {0}, [](N) { return defined_on({-80, 80}); }},
      {{"Pow"}, {0}, power_base},
      {{"Pow"}, {1}, [](N n) { return is_integer(n.input(0)->fact.type) ? between(0, 3) : between(-3, 3); }},
      {{"Reciprocal"}, {0}, [](N) { return Needs{{.is_divisor = true}}; }},
      {{"Div", "Mod"}, {1}, [](N) { return Needs{{.is_divisor = true}}; }},
      {{"BatchNormalization"}, {4}, [](N) { return between(0.1, infinity); }},
      {{"QuantizeLinear", "DequantizeLinear"}, {1}, [](N) { return between(0.02, 2); }},
      {{"QLinearConv", "QLinearMatMul"}, {1, 4, 6}, [](N) { return between(0.02, 2); }},
      {{"BitShift"}, {1}, [](N) { return whole(0, 7); }},
      {{"Dropout"}, {1}, [](N) { return between(0, 0.9); }},
      {{"Bernoulli"}, {0}, [](N) { return between(0, 1); }},
      {{"Cast"}, {0}, cast_operand},
      // Where the answer turns
      {{"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Min", "Max", "Clip"}, {0, 1}, turning_points},
      {{"ThresholdedRelu"}, {0}, [](N n) { return Needs{{.landmarks = {n.attr<float>("alpha", 1)}}}; }},
      {{"Shrink"},
       {0},
       [](N n) { return Needs{{.landmarks = {n.attr<float>("lambd", 0.5), -n.attr<float>("lambd", 0.5)}}}; }},
      {{"NonZero", "Sign"}, {0}, [](N) { return Needs{{.landmarks = {0}}}; }},
      {{"IsNaN", "IsInf"}, {0}, [](N) { return Needs{{.landmarks = {nan, infinity, -infinity}}}; }},
      {{"Mul"}, {0, 1}, factor},
  };
  return entries;
}

}  // namespace

int64_t least_size(const Value* value, int64_t axis) {
  const int64_t rank = value != nullptr ? value->fact.rank() : -1;
  if (axis < -rank || axis >= rank) return 1;
  return std::max<int64_t>((*value->fact.shape)[axis < 0 ? axis + rank : axis].low(), 1);
}

Needs needs_of_operand(const Node& node, size_t position) {
  static const auto by_op = [] {
    std::unordered_multimap<std::string_view, const Entry*> index;
    for (const Entry& entry : table()) {
      for (const std::string_view op : entry.ops) index.emplace(op, &entry);
    }
    return index;
  }();
  for (auto [at, end] = by_op.equal_range(node.op); at != end; ++at) {
    if (std::ranges::contains(at->second->positions, position)) return at->second->needs(node);
  }
  if (position == 1 && is_reduction(node)) return some_axes(node);
  const bool is_size = is_integer(node.input(position)->fact.type) && is_shape_operand(node, position);
  return is_size ? whole(1, 4) : Needs{};
}

}  // namespace onnxfit

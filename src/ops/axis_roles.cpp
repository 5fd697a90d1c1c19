#include "ops/axis_roles.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>

#include "ops/traits.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

/// The roles of one node while they are being written. Labels below `spare` are, by custom, axes of the first result.
class Sheet {
 public:
  static constexpr int spare = 1000;

  explicit Sheet(const Node& described) : node(described) {
    const auto axes = [](const Value* value) { return value ? std::max<int64_t>(value->fact.rank(), 0) : 0; };
    for (const Value* input : node.inputs()) roles.inputs.emplace_back(axes(input));
    for (const Value* output : node.outputs()) {
      std::vector<int>& labels = roles.outputs.emplace_back();
      for (int axis = 0; axis < axes(output); ++axis) labels.push_back(axis);
    }
  }

  int64_t rank(size_t input = 0) const { return input < roles.inputs.size() ? std::ssize(roles.inputs[input]) : 0; }
  int64_t result_rank() const { return std::ssize(roles.outputs[0]); }
  int64_t axis() const { return node.attr<int64_t>("axis"); }
  const Expr& size(size_t input, int64_t axis) const { return (*node.input(input)->fact.shape)[axis]; }

  void set(size_t input, int64_t axis, int64_t label, Neutral neutral = Neutral::any, bool slides = false) {
    if (axis >= 0 && axis < rank(input)) roles.inputs[input][axis] = {static_cast<int>(label), neutral, slides};
  }
  /// Axes `begin` to `end - 1` of the operand become those of the result from `first` on.
  void carry(size_t input, int64_t begin, int64_t end, int64_t first) {
    for (int64_t axis = begin; axis < end; ++axis) set(input, axis, first + axis - begin);
  }
  void carry_all(size_t input = 0) { carry(input, 0, rank(input), result_rank() - rank(input)); }
  void forget(size_t input, int64_t axis) { set(input, axis < 0 ? axis + rank(input) : axis, AxisRole::unknown); }

  std::optional<Dims> ints(size_t input) const {
    const Value* value = node.input(input);
    return value && value->is_constant() ? std::optional(value->fact.constant->ints()) : std::nullopt;
  }

  const Node& node;
  AxisRoles roles;
};

void elementwise(Sheet& s) {
  for (size_t input = 0; input < s.node.inputs().size(); ++input) s.carry_all(input);
}

void reduce(Sheet& s, const Dims& axes, std::optional<Neutral> neutral) {
  const bool keeps = s.result_rank() == s.rank();
  for (int64_t axis = 0, next = 0; axis < s.rank(); ++axis) {
    const bool reduced = std::ranges::contains(axes, axis);
    if (!reduced) s.set(0, axis, next);
    if (reduced && neutral) s.set(0, axis, Sheet::spare + axis, *neutral);
    if (!reduced || keeps) ++next;
  }
}

void reduction(Sheet& s) {
  static const std::unordered_map<std::string_view, Neutral> neutrals = {
      {"ReduceSum", Neutral::zero},   {"ReduceSumSquare", Neutral::zero}, {"ReduceL1", Neutral::zero},
      {"ReduceL2", Neutral::zero},    {"ReduceLogSum", Neutral::zero},    {"ReduceProd", Neutral::one},
      {"ReduceMax", Neutral::lowest}, {"ReduceMin", Neutral::highest},    {"ReduceLogSumExp", Neutral::vanishing}};
  const auto found = neutrals.find(s.node.op);
  if (const auto axes = reduced_axes(s.node)) {
    reduce(s, *axes, found == neutrals.end() ? std::nullopt : std::optional(found->second));
  }
}

void all_but_axis(Sheet& s) {
  s.carry_all();
  s.forget(0, s.axis());
}

template <Neutral neutral>
void mixes_axis(Sheet& s) {
  s.carry_all();
  s.set(0, s.axis(), s.axis(), neutral);
}

template <Neutral neutral>
void running_total(Sheet& s) {
  const auto axis = s.ints(1);
  if (!axis || axis->size() != 1) return;
  const int64_t along = axis->front() < 0 ? axis->front() + s.rank() : axis->front();
  s.carry_all();
  s.set(0, along, along, neutral);
}

void concat(Sheet& s) {
  elementwise(s);
  for (size_t input = 0; input < s.node.inputs().size(); ++input) s.forget(input, s.axis());
}

void slice(Sheet& s) {
  const Fact& starts = s.node.input(1)->fact;
  if (s.node.input(3) ? !s.ints(3) : !starts.is_static()) return;
  s.carry_all();
  for (const int64_t axis : s.node.input(3) ? *s.ints(3) : sequence(0, starts.shape->count().number())) {
    s.forget(0, axis);
  }
}

void transpose(Sheet& s) {
  const Dims permutation = s.node.attr<Dims>("perm", {});
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) s.set(0, permutation[axis], axis);
}

void matmul(Sheet& s) {
  const int64_t left = s.rank(0), right = s.rank(1);
  const int64_t batch = s.result_rank() - (left > 1 ? 1 : 0) - (right > 1 ? 1 : 0);
  s.carry(0, 0, left - 1, batch - (left - 2));
  s.carry(1, 0, right - 2, batch - (right - 2));
  if (right > 1) s.set(1, right - 1, s.result_rank() - 1);
  s.set(0, left - 1, Sheet::spare, Neutral::zero);
  s.set(1, std::max<int64_t>(right - 2, 0), Sheet::spare, Neutral::zero);
}

void gemm(Sheet& s) {
  const int64_t a = s.node.attr<int64_t>("transA") != 0 ? 1 : 0, b = s.node.attr<int64_t>("transB") != 0 ? 1 : 0;
  s.set(0, a, 0);
  s.set(0, 1 - a, Sheet::spare, Neutral::zero);
  s.set(1, b, Sheet::spare, Neutral::zero);
  s.set(1, 1 - b, 1);
  s.carry_all(2);
}

void einsum(Sheet& s) {
  std::string equation = s.node.attr<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos || equation.contains('.')) return;
  const std::string_view result = std::string_view(equation).substr(arrow + 2);
  size_t input = 0;
  for (const std::string_view term : split_at(std::string_view(equation).substr(0, arrow), ',')) {
    for (int64_t axis = 0; axis < std::ssize(term); ++axis) {
      if (std::ranges::count(term, term[axis]) > 1) continue;
      if (result.contains(term[axis])) {
        s.set(input, axis, static_cast<int64_t>(result.find(term[axis])));
      } else {
        s.set(input, axis, Sheet::spare + term[axis], Neutral::zero);
      }
    }
    ++input;
  }
}

void batch_only(Sheet& s) { s.set(0, 0, 0); }

template <Neutral neutral>
void windows(Sheet& s) {
  batch_only(s);
  // Padding that follows from the length, and windows that hang over the end, would move with the bound.
  if (s.node.attr<std::string>("auto_pad", "NOTSET").starts_with("SAME") || s.node.attributes.has("output_shape") ||
      s.node.attr<int64_t>("ceil_mode", 0) != 0) {
    return;
  }
  for (int64_t axis = 2; axis < s.rank(); ++axis) s.set(0, axis, axis, neutral, true);
}

void max_pool(Sheet& s) {
  if (!s.node.is_used(1)) windows<Neutral::lowest>(s);
}

void per_channel(Sheet& s) {
  if (s.node.attr<int64_t>("training_mode", 0) != 0) return;
  s.carry_all();
  s.forget(0, 1);
}

void leading_axes(Sheet& s) {
  s.carry(0, 0, s.axis(), 0);
  for (size_t input = 1; input < s.node.inputs().size(); ++input) {
    const int64_t missing = s.rank() - s.rank(input);
    s.carry(input, 0, s.axis() - missing, missing);
  }
}

void quantize(Sheet& s) {
  if (s.node.attr<int64_t>("block_size", 0) != 0) return;
  s.carry_all();
  if (s.rank(1) > 0 && s.size(1, 0) != 1) s.forget(0, s.axis());
}

void gather(Sheet& s) {
  s.carry(0, 0, s.axis(), 0);
  s.carry(1, 0, s.rank(1), s.axis());
  s.carry(0, s.axis() + 1, s.rank(0), s.axis() + s.rank(1));
}

void gather_elements(Sheet& s) {
  for (int64_t axis = 0; axis < std::min(s.rank(0), s.rank(1)); ++axis) {
    // Indices that are shorter than the data read its first positions, which is not broadcasting.
    if (axis != s.axis() && s.size(0, axis) != s.size(1, axis)) continue;
    s.set(1, axis, axis);
    if (axis != s.axis()) s.set(0, axis, axis);
  }
}

void gather_nd(Sheet& s) {
  const int64_t batch = s.node.attr<int64_t>("batch_dims"), trailing = s.result_rank() - (s.rank(1) - 1);
  s.carry(0, 0, batch, 0);
  s.carry(1, 0, s.rank(1) - 1, 0);
  s.carry(0, s.rank(0) - trailing, s.rank(0), s.rank(1) - 1);
}

void one_hot(Sheet& s) {
  const int64_t axis = s.axis() < 0 ? s.axis() + s.result_rank() : s.axis();
  s.carry(0, 0, axis, 0);
  s.carry(0, axis, s.rank(), axis + 1);
}

void roi_align(Sheet& s) {
  s.set(0, 1, 1);
  s.set(1, 0, 0);
  s.set(2, 0, 0);
}

void grid_sample(Sheet& s) {
  s.carry(0, 0, 2, 0);
  s.set(1, 0, 0);
  s.carry(1, 1, s.rank(1) - 1, 2);
}

void recurrent(Sheet& s) {
  constexpr int batch = Sheet::spare;
  constexpr size_t lengths = 4, hidden = 5, cell = 6;
  const bool batch_first = s.node.attr<int64_t>("layout", 0) != 0;
  for (const size_t input : {size_t{0}, hidden, cell}) s.set(input, batch_first ? 0 : 1, batch);
  s.set(lengths, 0, batch);
  for (std::vector<int>& labels : s.roles.outputs) {
    if (labels.size() > 2) labels[batch_first ? 0 : labels.size() - 2] = batch;
  }
}

void matrices(Sheet& s) { s.carry(0, 0, s.rank() - 2, 0); }

using Describe = void (*)(Sheet&);

Describe describer_of(const Node& node) {
  static const std::unordered_map<std::string_view, Describe> by_op = {
      {"ArgMax", [](Sheet& s) { reduce(s, {s.axis()}, std::nullopt); }},
      {"ArgMin", [](Sheet& s) { reduce(s, {s.axis()}, std::nullopt); }},
      {"AveragePool", batch_only},
      {"BatchNormalization", per_channel},
      {"Concat", concat},
      {"Conv", windows<Neutral::zero>},
      {"ConvTranspose", windows<Neutral::zero>},
      {"CumProd", running_total<Neutral::one>},
      {"CumSum", running_total<Neutral::zero>},
      {"DepthToSpace", batch_only},
      {"DequantizeLinear", quantize},
      {"Det", matrices},
      {"Einsum", einsum},
      {"GRU", recurrent},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"Gemm", gemm},
      {"GlobalAveragePool", batch_only},
      {"GlobalLpPool", batch_only},
      {"GlobalMaxPool", batch_only},
      {"GridSample", grid_sample},
      {"GroupNormalization", batch_only},
      {"Hardmax", all_but_axis},
      {"Identity", elementwise},
      {"InstanceNormalization", batch_only},
      {"LRN", per_channel},
      {"LSTM", recurrent},
      {"LayerNormalization", leading_axes},
      {"LogSoftmax", mixes_axis<Neutral::vanishing>},
      {"LpNormalization", mixes_axis<Neutral::zero>},
      {"LpPool", batch_only},
      {"MatMul", matmul},
      {"MaxPool", max_pool},
      {"OneHot", one_hot},
      {"QuantizeLinear", quantize},
      {"RMSNormalization", leading_axes},
      {"RNN", recurrent},
      {"RandomNormalLike", elementwise},
      {"RandomUniformLike", elementwise},
      {"RoiAlign", roi_align},
      {"Slice", slice},
      {"Softmax", mixes_axis<Neutral::vanishing>},
      {"SpaceToDepth", batch_only},
      {"Split", all_but_axis},
      {"TopK", all_but_axis},
      {"Transpose", transpose},
      {"Trilu", matrices},
      {"onnxfit.FlatHardmax", leading_axes},
      {"onnxfit.FlatLogSoftmax", leading_axes},
      {"onnxfit.FlatSoftmax", leading_axes},
  };
  if (const auto found = by_op.find(node.full_name()); found != by_op.end()) return found->second;
  if (is_reduction(node)) return reduction;
  return is_elementwise(node) ? elementwise : nullptr;
}

bool ranks_are_known(const Node& node) {
  return node.output()->fact.shape &&
         std::ranges::all_of(node.inputs(), [](const Value* input) { return !input || input->fact.shape; });
}

bool is_natural_power(const Node& node) {
  const Range exponent = node.input(1)->fact.range();
  return exponent.whole && exponent.low >= 0;
}

}  // namespace

std::optional<int64_t> AxisRoles::output_axis(size_t output, int label) const {
  const auto found = std::ranges::find(outputs[output], label);
  return found == outputs[output].end() ? std::nullopt : std::optional(found - outputs[output].begin());
}

AxisRoles axis_roles(const Node& node) {
  Sheet sheet(node);
  if (const Describe describe = describer_of(node); describe && ranks_are_known(node)) describe(sheet);
  return std::move(sheet.roles);
}

std::optional<double> harmless_value(const Node& node, size_t position, const Range& range) {
  struct Domain {
    Range harmless;
    double value;
  };
  constexpr double tiny = 1e-30, largest_exponent = 10;
  constexpr Domain positive{{tiny, infinity}, 1}, unit{{-1, 1}, 0}, index{{0, 0}, 0}, one_step{{1, 1}, 1};
  constexpr Domain small{{-largest_exponent, largest_exponent}, 0};
  static const std::map<std::pair<std::string_view, size_t>, Domain> domains = {
      {{"Acos", 0}, unit},
      {{"Acosh", 0}, {{1, infinity}, 1}},
      {{"Asin", 0}, unit},
      {{"Atanh", 0}, {{0, 0}, 0}},
      {{"Cosh", 0}, small},
      {{"Div", 1}, positive},
      {{"Exp", 0}, {{-infinity, largest_exponent}, 0}},
      {{"GRU", 4}, one_step},
      {{"Gather", 1}, index},
      {{"GatherElements", 1}, index},
      {{"GatherND", 1}, index},
      {{"LSTM", 4}, one_step},
      {{"Log", 0}, positive},
      {{"Mod", 1}, positive},
      {{"Pow", 0}, positive},
      {{"RNN", 4}, one_step},
      {{"Reciprocal", 0}, positive},
      {{"ReduceLogSum", 0}, positive},
      {{"RoiAlign", 1}, {{-largest_half, largest_half}, 0}},
      {{"RoiAlign", 2}, index},
      {{"ScatterElements", 1}, index},
      {{"ScatterND", 1}, index},
      {{"Sinh", 0}, small},
      {{"Sqrt", 0}, {{0, infinity}, 1}},
  };
  const auto found = domains.find({node.op, position});
  if (!node.domain.empty() || found == domains.end() || range.within(found->second.harmless)) return std::nullopt;
  if (node.op == "Pow" && is_natural_power(node)) return std::nullopt;
  return found->second.value;
}

}  // namespace onnxfit

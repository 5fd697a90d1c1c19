#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "ops/exporter.hpp"
#include "support/integers.hpp"

namespace onnxfit::history {
namespace {

int64_t rank_of(const Draft& draft) { return draft.input(0)->fact.rank(); }
const std::string& text(const Draft& draft, std::string_view name) { return draft.node.attr<std::string>(name); }

void require_value_since(Draft& draft, std::string_view attribute, std::string_view value, int since) {
  if (draft.opset < since && text(draft, attribute) == value) {
    draft.refuse_before(since, fmt::format("has no {} '{}'", attribute, value));
  }
}

void omit_if_all(Draft& draft, std::string_view attribute, int64_t value) {
  const Dims list = draft.attributes.get<Dims>(attribute, {});
  if (std::ranges::count(list, value) == std::ssize(list)) draft.omit(attribute);
}

/// Rewrites a constant input of axes or indices, which count in `size`, so that none is negative.
void count_from_front(Draft& draft, size_t position, int64_t size) {
  const Tensor* tensor = draft.constant(position);
  if (tensor == nullptr || size < 0 || !is_integer(tensor->type()) || tensor->range().low >= 0) return;
  Dims values = tensor->ints();
  for (int64_t& value : values) value += value < 0 ? size : 0;
  draft.set_constant(position, Tensor::from_ints(tensor->type(), tensor->dims(), values));
}

/// Spreads an operand with `halves` entries for each of `axes` over all axes: [4,5] on axis 1 of 2 -> [0,4,0,5].
Tensor over_all_axes(const Tensor& operand, const Dims& axes, int64_t halves, std::vector<double> whole) {
  const int64_t rank = std::ssize(whole) / halves;
  for (int64_t i = 0; i < std::min(operand.count(), halves * std::ssize(axes)); ++i) {
    whole[i / std::ssize(axes) * rank + floor_mod(axes[i % axes.size()], rank)] = operand.double_at(i);
  }
  return Tensor::from_doubles(operand.type(), {std::ssize(whole)}, whole);
}

void softmax(Draft& draft) {
  if (draft.opset >= 13) return;
  const auto axis = draft.node.attr<int64_t>("axis");
  const auto& shape = draft.input(0)->fact.shape;
  const bool is_last =
      axis == -1 || (shape && axis >= 0 && axis < shape->rank() && shape->part(axis + 1, shape->rank()).count() == 1);
  if (!is_last) draft.refuse_before(13, "cannot work along one inner axis");
}

void reduction(Draft& draft) {
  count_from_front(draft, 1, rank_of(draft));
  const Tensor* axes = draft.constant(1);
  if (axes == nullptr) return;
  if (axes->count() == 0) {
    draft.set_input(1, nullptr);
  } else {
    draft.omit("noop_with_empty_axes");
  }
}

void unsqueeze(Draft& draft) { count_from_front(draft, 1, draft.node.output()->fact.rank()); }
void along_axis_input(Draft& draft) { count_from_front(draft, 1, rank_of(draft)); }

void slice(Draft& draft) {
  count_from_front(draft, 3, rank_of(draft));
  if (draft.opset < 10 && draft.constant(4) != nullptr && draft.constant(4)->uniform() == 1)
    draft.set_input(4, nullptr);
}

void pad(Draft& draft) {
  require_value_since(draft, "mode", "wrap", 19);
  if (text(draft, "mode") != "constant") draft.set_input(2, nullptr);
  if (draft.constant(1) == nullptr || draft.constant(3) == nullptr || rank_of(draft) <= 0) return;
  const std::vector<double> zeros(2 * rank_of(draft));
  draft.set_constant(1, over_all_axes(*draft.constant(1), draft.constant(3)->ints(), 2, zeros));
  draft.set_input(3, nullptr);
}

void split(Draft& draft) {
  if (draft.opset >= 18 && draft.input(1) == nullptr) return;
  draft.attributes.erase("num_outputs");
  const Node& node = draft.node;
  if (draft.input(1) != nullptr) return;
  // Before opset 18 the parts are equal; since then the last may be shorter.
  const auto& shape = draft.input(0)->fact.shape;
  const auto axis = node.attr<int64_t>("axis");
  const int64_t parts = std::ssize(node.outputs());
  const Expr size = shape && axis >= 0 && axis < shape->rank() ? (*shape)[axis] : Expr::fresh(Source::analysis);
  if (floor_mod(size, Expr(parts)) == 0) return;
  if (size.is_number()) {
    Dims sizes(parts, ceil_div(size.number(), parts));
    sizes.back() = size.number() - (parts - 1) * sizes.front();
    draft.set_constant(1, Tensor::list(sizes));
  } else if (node.origin == nullptr || node.origin->op != "Split" || node.origin->attributes.has("num_outputs")) {
    draft.refuse_before(18, "cannot make unequal parts of an open axis");
  }
}

void reshape(Draft& draft) {
  const auto& result = draft.node.output()->fact.shape;
  const bool has_no_zero =
      draft.constant(1) != nullptr
          ? !std::ranges::contains(draft.constant(1)->ints(), 0)
          : result && std::ranges::all_of(*result, [](const Expr& size) { return size.low() > 0; });
  // Many importers that refuse allowzero=1 take the same Reshape without it.
  if (has_no_zero && draft.node.attr<int64_t>("allowzero") != 0) draft.attributes.erase("allowzero");
}

void shape(Draft& draft) {
  if (rank_of(draft) >= 0 && draft.node.attr<int64_t>("end", -1) >= rank_of(draft)) draft.attributes.erase("end");
}

void spread_resize_axes(Draft& draft) {
  const auto& shape = draft.input(0)->fact.shape;
  if (!draft.attributes.has("axes") || rank_of(draft) <= 0 || text(draft, "keep_aspect_ratio_policy") != "stretch")
    return;
  for (size_t i = 1; i < draft.inputs.size(); ++i) {
    if (draft.input(i) != nullptr && draft.constant(i) == nullptr) return;
  }
  const Dims& axes = draft.node.attr<Dims>("axes");
  const int64_t rank = shape->rank();
  if (const Tensor* sizes = draft.constant(resize_sizes)) {
    std::vector<double> kept(rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (std::ranges::contains(axes, axis)) continue;
      if (!(*shape)[axis].is_number()) return;
      kept[axis] = static_cast<double>((*shape)[axis].number());
    }
    draft.set_constant(resize_sizes, over_all_axes(*sizes, axes, 1, kept));
  }
  if (const Tensor* scales = draft.constant(resize_scales)) {
    draft.set_constant(resize_scales, over_all_axes(*scales, axes, 1, std::vector<double>(rank, 1)));
  }
  if (const Tensor* roi = draft.constant(resize_roi)) {
    std::vector<double> everything(2 * rank, 1);
    std::fill_n(everything.begin(), rank, 0);
    draft.set_constant(resize_roi, over_all_axes(*roi, axes, 2, everything));
  }
  draft.attributes.erase("axes");
}

/// Replaces sizes by scales, if float scales give those sizes back.
void sizes_as_scales(Draft& draft) {
  const Fact& from = draft.input(0)->fact;
  const Fact& to = draft.node.output()->fact;
  if (draft.input(resize_sizes) == nullptr || !from.is_static() || !to.is_static() || draft.attributes.has("axes"))
    return;
  std::vector<double> scales;
  for (int64_t axis = 0; axis < from.rank(); ++axis) {
    const auto before = static_cast<float>((*from.shape)[axis].number());
    const auto after = static_cast<float>((*to.shape)[axis].number());
    const float scale = after / before;
    if (std::floor(before * scale) != after || std::floor(double{before} * scale) != after) return;
    scales.push_back(scale);
  }
  draft.set_constant(resize_scales, Tensor::from_doubles(Type::f32, {from.rank()}, scales));
  draft.set_input(resize_sizes, nullptr);
}

/// Resize-10 and Upsample: scales alone, asymmetric coordinates, and one way of rounding.
void old_resize(Draft& draft) {
  sizes_as_scales(draft);
  Value* scales = draft.input(resize_scales);
  if (scales == nullptr) return draft.refuse_before(11, "has no input 'sizes'");
  const Range range = scales->fact.range();
  const bool grows = range.low >= 1 || (draft.node.origin != nullptr && draft.node.origin->op == "Upsample");
  const std::string& rounding = text(draft, "nearest_mode");
  require_value_since(draft, "mode", "cubic", 11);
  if (text(draft, "coordinate_transformation_mode") != "asymmetric") {
    draft.refuse_before(11, "has only asymmetric coordinates");
  }
  if (text(draft, "mode") == "nearest" && rounding != nearest_by_scale && !(rounding == "floor" && grows) &&
      !(rounding == "ceil" && range.high <= 1)) {
    draft.refuse_before(11, fmt::format("has no nearest_mode '{}'", rounding));
  }
  if (draft.opset < 10 && !grows) draft.refuse_before(10, "cannot shrink");
  draft.attributes.erase("coordinate_transformation_mode");
  draft.attributes.erase("nearest_mode");
  if (draft.opset < 10) draft.op = "Upsample";
  // Upsample-7 has them as an attribute, which is made from the input in its newest position.
  if (draft.opset >= 9) draft.inputs = {draft.input(0), scales};
}

void resize(Draft& draft) {
  const std::string& mode = text(draft, "mode");
  const std::string& coordinates = text(draft, "coordinate_transformation_mode");
  if (mode != "nearest") draft.omit("nearest_mode");
  if (mode != "cubic") draft.omit("cubic_coeff_a");
  if (coordinates != "tf_crop_and_resize") {
    draft.omit("extrapolation_value");
    draft.set_input(resize_roi, nullptr);
  }
  if (draft.input(resize_sizes) == nullptr) draft.omit("keep_aspect_ratio_policy");
  spread_resize_axes(draft);
  require_value_since(draft, "coordinate_transformation_mode", "half_pixel_symmetric", 19);
  if (draft.opset < 11) return old_resize(draft);

  if (mode == "nearest" && text(draft, "nearest_mode") == nearest_by_scale) {
    draft.refuse_before(0, "cannot round by the scale of each axis");
  }
  if (draft.opset >= 13) return;
  for (const size_t position : {resize_roi, resize_scales}) {
    if (draft.input(position) == nullptr) draft.set_constant(position, Tensor::filled(Type::f32, {0}, 0));
  }
}

void grid_sample(Draft& draft) {
  if (draft.opset >= 20) return;
  if (text(draft, "mode") != "nearest") draft.attributes.set("mode", "bi" + text(draft, "mode"));
  if (rank_of(draft) >= 0 && rank_of(draft) != 4) draft.refuse_before(20, "takes only images of rank 4");
}

void roi_align(Draft& draft) {
  if (draft.opset >= 16) return;
  require_value_since(draft, "coordinate_transformation_mode", "half_pixel", 16);
  draft.attributes.erase("coordinate_transformation_mode");
}

void dft(Draft& draft) {
  if (draft.opset < 20 && draft.input(2) == nullptr) draft.set_constant(2, Tensor::filled(Type::i64, {}, -2));
  count_from_front(draft, 2, rank_of(draft));
}

void group_normalization(Draft& draft) {
  if (draft.opset < 21) draft.refuse_before(21, "has no scale for each channel");
}

void dropout(Draft& draft) {
  if (draft.opset < 10 && draft.node.is_used(1)) draft.refuse_before(10, "has no mask of type bool");
  const bool is_off = draft.input(2) == nullptr || (draft.constant(2) != nullptr && draft.constant(2)->uniform() == 0);
  if (draft.opset >= 12 || !is_off) return;
  draft.inputs.resize(1);
  draft.attributes.erase("seed");
}

void batch_normalization(Draft& draft) {
  if (draft.node.attr<int64_t>("training_mode") == 0) draft.omit("momentum");
  // Before opset 14, having all five outputs is what says "training".
  if (draft.opset < 14 && draft.output_count == 5) draft.attributes.erase("training_mode");
}

void gather(Draft& draft) {
  const auto axis = draft.node.attr<int64_t>("axis");
  if (draft.opset >= 11 || axis < 0 || axis >= rank_of(draft)) return;
  const Expr& size = (*draft.input(0)->fact.shape)[axis];
  if (size.is_number()) count_from_front(draft, 1, size.number());
}

void scatter(Draft& draft) {
  require_value_since(draft, "reduction", "max", 18);
  require_value_since(draft, "reduction", "min", 18);
  if (draft.op != "ScatterElements" || draft.opset < 9 || draft.opset >= 11) return;
  gather(draft);
  draft.op = "Scatter";
}

void gemm(Draft& draft) {
  if (draft.opset >= 11 || draft.input(2) != nullptr) return;
  const Fact& result = draft.node.output()->fact;
  if (!is_numeric(result.type)) return draft.refuse_before(11, "needs its input 'C'");
  const int64_t columns = result.rank() == 2 && result.shape->back().is_number() ? result.shape->back().number() : 1;
  draft.set_constant(2, Tensor::filled(result.type, {columns}, 0));
}

void top_k(Draft& draft) {
  if (draft.opset < 11) draft.attributes.erase("sorted");
}

void variadic_arithmetic(Draft& draft) {
  const auto differs = [&](const Value* input) {
    const auto& first = draft.input(0)->fact.shape;
    return input->fact.shape && first && !input->fact.shape->depends_on(Source::analysis) && input->fact.shape != first;
  };
  if (draft.opset < 8 && std::ranges::any_of(draft.inputs, differs)) {
    draft.refuse_before(8, "does not broadcast");
  }
}

void cast(Draft& draft) {
  const Type type = draft.node.output()->fact.type;
  if (type == Type::unknown) return;
  if (type != Type::f8e8m0) draft.omit("round_mode");
  if (!is_float(type) || bits_of(type) > 8) draft.omit("saturate");
}

void quantization(Draft& draft) {
  const Fact& scale = draft.input(1)->fact;
  const Type result = draft.node.output()->fact.type;
  const bool is_per_tensor = scale.shape && scale.shape->count() == 1 && draft.node.attr<int64_t>("block_size") == 0;
  if (is_per_tensor) draft.omit("axis");
  if (draft.opset < 13 && scale.shape && !is_per_tensor) draft.refuse_before(13, "has only one scale");
  if (draft.op == "DequantizeLinear") {
    if (result == scale.type) draft.attributes.erase("output_dtype");
    return;
  }
  cast(draft);
  if (draft.node.attr<int64_t>("precision") == number_of(scale.type)) draft.attributes.erase("precision");
  if (draft.opset < 21 && draft.input(2) == nullptr && result == Type::i8 && scale.is_static()) {
    draft.set_constant(2, Tensor::filled(result, scale.shape->dims(), 0));
  }
  if (draft.input(2) != nullptr || result == Type::u8) draft.attributes.erase("output_dtype");
}

void convolution(Draft& draft) {
  if (text(draft, "auto_pad") != "NOTSET") draft.attributes.erase("pads");
  if (draft.attributes.has("output_shape")) omit_if_all(draft, "pads", 0);
  omit_if_all(draft, "output_padding", 0);
}

void pool(Draft& draft) {
  convolution(draft);
  omit_if_all(draft, "dilations", 1);
  if (!draft.node.is_used(1)) draft.omit("storage_order");
}

}  // namespace

void spell_changes(Draft& draft) {
  using Change = void (*)(Draft&);
  static const auto changes = [] {
    std::unordered_map<std::string_view, Change> table;
    const auto add = [&table](Change change, std::initializer_list<std::string_view> ops) {
      for (const std::string_view op : ops) table.emplace(op, change);
    };
    add(softmax, {"Softmax", "LogSoftmax", "Hardmax"});
    add(reduction, {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin",
                    "ReduceProd", "ReduceSum", "ReduceSumSquare"});
    add(along_axis_input, {"Squeeze", "CumSum", "CumProd"});
    add(unsqueeze, {"Unsqueeze"});
    add(slice, {"Slice"});
    add(pad, {"Pad"});
    add(split, {"Split"});
    add(reshape, {"Reshape"});
    add(shape, {"Shape"});
    add(resize, {"Resize"});
    add(grid_sample, {"GridSample"});
    add(roi_align, {"RoiAlign"});
    add(dft, {"DFT"});
    add(group_normalization, {"GroupNormalization"});
    add(dropout, {"Dropout"});
    add(batch_normalization, {"BatchNormalization"});
    add(gather, {"Gather"});
    add(scatter, {"ScatterElements", "ScatterND"});
    add(gemm, {"Gemm"});
    add(top_k, {"TopK"});
    add(variadic_arithmetic, {"Max", "Mean", "Min", "Sum"});
    add(cast, {"Cast", "CastLike"});
    add(quantization, {"QuantizeLinear", "DequantizeLinear"});
    add(convolution, {"Conv", "ConvInteger", "ConvTranspose", "QLinearConv"});
    add(pool, {"AveragePool", "LpPool", "MaxPool"});
    return table;
  }();
  if (const auto found = changes.find(draft.op); found != changes.end()) found->second(draft);
}

}  // namespace onnxfit::history

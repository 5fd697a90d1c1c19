// How each operator resizes. One that is not listed has no constant that could repeat a size.
#include "passes/resize/operators.hpp"

#include "ops/traits.hpp"

namespace onnxfit::resizing {
namespace {

template <int operand>
Readings counts_in(const Site& site) {
  return count_readings(site, operand);
}

template <Pooling pooling>
Readings pools(const Site& site) {
  return pool_readings(site, pooling);
}

}  // namespace

Implementations<Resizable> Resizable::implementations() {
  return {
      {"AffineGrid", {.readings = counts_in<1>}},
      {"AveragePool", {.readings = pools<Pooling::average>}},
      {"CenterCropPad", {.readings = counts_in<1>}},
      {"Col2Im", {.readings = counts_in<1>}},
      {"Concat", {.readings = concat_readings, .track = &SizeTracker::track_join}},
      {"ConstantOfShape", {.readings = counts_in<0>}},
      {"ConvTranspose", {.readings = output_shape_readings}},
      {"DFT", {.readings = counts_in<1>}},
      {"Expand", {.readings = expand_readings, .size_operand = 1}},
      {"Flatten", {.track = &SizeTracker::track_merge}},
      {"GRU", {.readings = recurrent_readings}},
      {"Gather", {.readings = gather_readings}},
      {"GatherElements", {.readings = element_index_readings}},
      {"GatherND", {.readings = gather_nd_readings}},
      {"GridSample", {.readings = grid_sample_readings, .grid_operand = 1}},
      {"LSTM", {.readings = recurrent_readings}},
      {"Loop", {.readings = counts_in<0>}},
      {"LpPool", {.readings = pools<Pooling::norm>}},
      {"MatMul", {.readings = matmul_readings}},
      {"MaxPool", {.readings = pools<Pooling::max>}},
      {"MaxUnpool", {.readings = counts_in<2>}},
      {"OneHot", {.readings = counts_in<1>}},
      {"Pad", {.readings = pad_readings}},
      {"RNN", {.readings = recurrent_readings}},
      {"Range", {.readings = counts_in<1>}},
      {"Reshape", {.readings = reshape_readings, .size_operand = 1, .track = &SizeTracker::track_merge}},
      {"Resize", {.readings = resize_readings, .size_operand = 3}},
      {"ReverseSequence", {.readings = counts_in<1>}},
      {"ScatterElements", {.readings = element_index_readings}},
      {"ScatterND", {.readings = scatter_nd_readings}},
      {"Slice", {.readings = slice_readings, .size_operand = 2}},
      {"Split", {.readings = split_readings, .size_operand = 1}},
      {"Tile", {.readings = counts_in<1>}},
      {"TopK", {.readings = top_k_readings}},
      {"Trilu", {.readings = counts_in<1>}},
  };
}

const Resizable& resizable(const Node& node) {
  static const Resizable as_written, elementwise{elementwise_readings}, outputs{output_readings};
  if (node.is_terminator()) return outputs;
  if (const Resizable* own = definition_of(node).as<Resizable>()) return *own;
  return is_elementwise(node) ? elementwise : as_written;
}

}  // namespace onnxfit::resizing

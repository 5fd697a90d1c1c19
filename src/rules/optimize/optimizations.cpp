#include "rules/optimize/optimizations.hpp"

#include <cmath>

#include "ops/traits.hpp"
#include "rewrite/match.hpp"
#include "rewrite/materialization.hpp"
#include "rules/fuse/channel_map.hpp"
#include "rules/optimize/views.hpp"

namespace onnxfit {
namespace {

using namespace match;

// Transpose(Reshape(Transpose(x[1,C,H,W], [0,1,3,2]), [1,C,W*H]), [0,2,1])  ->  one Transpose of x[C,H,W]
ValueRefs moves_at_once(const Node& node, Builder& b) {
  if (!node.output()->fact.is_static()) return {};
  const View view = view_of(node.output());
  if (view.copies == 0 || (view.copies == 1 && view.runs.size() > 1 && !node.is("Gather"))) return {};
  return {view.build(b, b.result().dims())};
}

// A Conv of an image whose blocks of pixels were laid out as channels, as YOLO's Focus does, is a Conv of the image
// itself with a kernel and a stride that are a block larger:   Conv<3x3>(SpaceToDepth<2>(x))  ->  Conv<6x6, stride
// 2>(x)
ValueRefs conv_of_blocks(const Node& conv, Builder& b) {
  const auto [blocks, weights, bias] = b.inputs<3>();
  if (!blocks.is_static() || blocks.rank() != 4 || !weights.is_constant() || conv.attr<int64_t>("group") != 1)
    return {};
  const View view = view_of(blocks.value());
  const ValueRef image = b.ref(view.source);
  if (view.copies == 0 || view.offset != 0 || image.rank() != 4 || image.count() != blocks.count()) return {};
  only_if(conv.attr<std::string>("auto_pad") == "NOTSET" && conv.attr<Dims>("dilations") == Dims{1, 1});
  const int64_t channels = image.dim(1), height = image.dim(2), width = image.dim(3);
  const int64_t down = height / blocks.dim(2), across = width / blocks.dim(3);
  const auto axes = view.by_axis(blocks.dims());
  only_if(axes && down * across > 1 && down * blocks.dim(2) == height && across * blocks.dim(3) == width);
  const auto walks = [&](int64_t axis, int64_t stride) {
    return offsets_of((*axes)[axis]) == offsets_of({{blocks.dim(axis), stride}});
  };
  only_if(walks(0, channels * height * width) && walks(2, down * width) && walks(3, across));

  const Dims given = offsets_of((*axes)[1]);
  Dims order;
  for (const int64_t offset : offsets_of({{channels, height * width}, {down, width}, {across, 1}})) {
    only_if(std::ranges::contains(given, offset));
    order.push_back(std::ranges::find(given, offset) - given.begin());
  }
  const int64_t filters = weights.dim(0), rows = weights.dim(2), columns = weights.dim(3);
  const ValueRef taps = reshape(gather(weights, order, 1), {filters, channels, down, across, rows, columns});
  const ValueRef kernel =
      reshape(transpose(taps, {0, 1, 4, 2, 5, 3}), {filters, channels, rows * down, columns * across});
  const auto in_pixels = [&](std::string_view name) {
    Dims sizes = conv.attr<Dims>(name);
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] *= i % 2 == 0 ? down : across;
    return sizes;
  };
  return {b.op("Conv", {image, kernel, bias}, {{"strides", in_pixels("strides")}, {"pads", in_pixels("pads")}})};
}

// Transpose(MatMul(a, b) + c)  ->  MatMul(b', a') + c', which takes in the Transposes that a and b have.
ValueRefs transposed_product(const Node& node, Builder& b) {
  Value *left = nullptr, *right = nullptr, *bias = nullptr;
  const auto product = op("MatMul", left, right);
  if (!matches(node, op("Transpose", either(product, any_order("Add", product, constant(bias)))))) return {};
  const int64_t rank = b.result().rank();
  Dims swap = sequence(0, rank);
  only_if(left->fact.rank() >= 2 && right->fact.rank() >= 2);
  std::swap(swap[rank - 2], swap[rank - 1]);
  only_if(node.attr<Dims>("perm", {}) == swap);
  const ValueRef turned = matmul(swap_last_axes(b.ref(right)), swap_last_axes(b.ref(left)));
  return {bias != nullptr ? turned + swap_last_axes(with_rank(b.ref(bias), rank)) : turned};
}

// MatMul(q, k) * s  ->  MatMul(q * s, k), since attention has far more scores than queries. A factor above 1 could
// overflow there.
ValueRefs scale_the_operand(const Node& node, Builder& b) {
  const WithConstant operands = with_constant(&node);
  const Node* product = sole(operands.variable, "MatMul");
  const auto number = scalar_of(operands.constant);
  if (product == nullptr || !number || !is_ordinary_float(node.output())) return {};
  const double factor = node.is("Mul") ? *number : 1 / *number;
  only_if(!(node.is("Div") && operands.constant_is_first) && std::abs(factor) >= 0x1p-6 && std::abs(factor) < 1);
  only_if(b.result().shape() == b.ref(product->output()).shape());
  return {matmul(b.ref(product->input(0)) * factor, b.ref(product->input(1)))};
}

// MatMul(norm(x) * g + h, W) + c  ->  MatMul(norm(x), g W) + (h W + c).  Only after a norm is h sure not to cancel most
// of x.
ValueRefs affine_into_matmul(const Node& node, Builder& b) {
  Value *x = nullptr, *scale = nullptr, *shift = nullptr, *matrix = nullptr, *bias = nullptr;
  const auto affine = any_order("Add", any_order("Mul", x, constant(scale)), constant(shift));
  if (!matches(node, any_order("Add", op("MatMul", affine, constant(matrix)), constant(bias)))) return {};
  const Node* norm = behind_materializations(x)->producer();
  only_if(norm != nullptr && norm->is("InstanceNormalization") && x->fact.type == Type::f32 &&
          matrix->fact.rank() == 2);
  const ValueRef weights = b.ref(matrix);
  const int64_t rows = weights.dim(0), columns = weights.dim(1);
  only_if(b.ref(scale).dims() == Dims{rows} && b.ref(shift).dims() == Dims{rows} &&
          b.ref(bias).dims() == Dims{columns});
  only_if(b.ref(x).size(-1) == rows);
  const std::vector<double> shifts = b.ref(shift).constant().doubles();
  std::vector<double> sums = b.ref(bias).constant().doubles();
  for (int64_t i = 0; i < rows * columns; ++i)
    sums[i % columns] += shifts[i / columns] * weights.constant().double_at(i);
  return {matmul(b.ref(x), b.constant(scaled(weights.constant(), columns, b.ref(scale).constant().doubles()))) +
          b.constant(finite_tensor(Type::f32, {columns}, sums))};
}

}  // namespace

const Rules& optimization_rules() {
  using enum Exactness;
  static const Rules rules = {
      {"moves-at-once",
       {"Transpose", "Concat", "Slice", "Gather"},
       exact,
       "one Slice and one Transpose at most, for it and the moves before it",
       moves_at_once},
      {"conv-of-blocks",
       {"Conv"},
       rounding,
       "one with a larger kernel, on the image that its operand was cut from",
       conv_of_blocks},
      {"transposed-product", {"Transpose"}, rounding, "the MatMul of the transposed operands", transposed_product},
      {"scale-the-operand", {"Mul", "Div"}, rounding, "a scaling of the MatMul's operand", scale_the_operand},
      {"affine-into-matmul",
       {"Add"},
       rounding,
       "a dense layer that takes in the scale and shift before it",
       affine_into_matmul},
  };
  return rules;
}

}  // namespace onnxfit

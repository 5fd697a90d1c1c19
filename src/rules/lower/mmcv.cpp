// OpenMMLab's operators, which mmcv exports in the domain "mmcv" and mmdeploy in its own, as ONNX's.
#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

// The offsets and the mask have ONNX's layout. Only the order of the operands and the attributes' names differ.
ValueRefs mmcv_deform_conv(const Node& node, Builder& b) {
  const bool is_modulated = node.op == "MMCVModulatedDeformConv2d";
  const ValueRef mask = is_modulated ? b.input(2) : ValueRef(), bias = is_modulated ? b.input(4) : ValueRef();
  Dims pads = node.attr<Dims>("padding", {0, 0});
  pads.append_range(Dims(pads));
  return {b.op("DeformConv", {b.input(0), b.input(is_modulated ? 3 : 2), b.input(1), bias, mask},
               {{"strides", node.attr<Dims>("stride", {1, 1})},
                {"pads", pads},
                {"dilations", node.attr<Dims>("dilation", {1, 1})},
                {"group", node.attr<int64_t>("groups", 1)},
                {"offset_group", node.attr<int64_t>("deform_groups", 1)}})};
}

// Each row of its regions is the image's number and then the box.
ValueRefs mmcv_roi_align(const Node& node, Builder& b) {
  const auto [x, regions] = b.inputs<2>();
  require(node.attr<std::string>("mode", "avg") == "avg", "takes a maximum in another way than ONNX does");
  const bool is_aligned = node.attr<int64_t>("aligned", 1) != 0;
  return {b.op("RoiAlign", {x, slice(regions, 1, 1, 5), cast(pick(regions, 1, 0), Type::i64)},
               {{"output_height", node.attr<int64_t>("output_height")},
                {"output_width", node.attr<int64_t>("output_width")},
                {"spatial_scale", node.attr<float>("spatial_scale", 1)},
                {"sampling_ratio", std::max<int64_t>(node.attr<int64_t>("sampling_ratio", 0), 0)},
                {"coordinate_transformation_mode", is_aligned ? "half_pixel" : "output_half_pixel"}})};
}

// Its modes are numbered as PyTorch's are.
ValueRefs mmcv_grid_sampler(const Node& node, Builder& b) {
  const auto word = [&](std::string_view attribute, const std::array<const char*, 3>& words) {
    const auto number = node.attr<int64_t>(attribute, 0);
    require(number >= 0 && number < std::ssize(words), "has an unknown mode");
    return words[number];
  };
  return {b.op("GridSample", b.all_inputs(),
               {{"mode", word("interpolation_mode", {"linear", "nearest", "cubic"})},
                {"padding_mode", word("padding_mode", {"zeros", "border", "reflection"})},
                {"align_corners", node.attr<int64_t>("align_corners", 0)}})};
}

}  // namespace

Rules mmcv_rules() {
  using enum Exactness;
  return {
      {"mmcv-deform-conv",
       {"mmcv.MMCVDeformConv2d", "mmcv.MMCVModulatedDeformConv2d", "mmdeploy.MMCVDeformConv2d",
        "mmdeploy.MMCVModulatedDeformConv2d"},
       rounding,
       "ONNX's DeformConv",
       mmcv_deform_conv},
      {"mmcv-roi-align", {"mmcv.MMCVRoiAlign", "mmdeploy.MMCVRoiAlign"}, rounding, "ONNX's RoiAlign", mmcv_roi_align},
      {"mmcv-grid-sampler",
       {"mmcv.grid_sampler", "mmdeploy.grid_sampler"},
       rounding,
       "ONNX's GridSample",
       mmcv_grid_sampler},
  };
}

}  // namespace onnxfit

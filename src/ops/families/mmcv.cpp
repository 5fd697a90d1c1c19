// The operators that OpenMMLab's exporters write.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

/// The offsets have a pair for each position of the result.
template <size_t weights>
void deform_conv_shape(Inference& c) {
  c.set_shape(c.shape(1, 4).with(0, c.size(0, 0)).with(1, c.shape(weights, 4)[0]));
}

void roi_align_shape(Inference& c) {
  c.set_shape({c.shape(1, 2)[0], c.shape(0, 4)[1], c.positive_attr("output_height"), c.positive_attr("output_width")});
}

void grid_sampler_shape(Inference& c) {
  c.set_shape(joined(c.shape_from_rank(0, 3).part(0, 2), c.shape(1, c.rank(0)).part(1, c.rank(0) - 1)));
}

}  // namespace

Definitions mmcv_ops() {
  return {
      {.name = "mmcv.MMCVDeformConv2d mmdeploy.MMCVDeformConv2d",
       .traits = mixes_spatial_axes | has_weights,
       .shape = deform_conv_shape<2>},
      {.name = "mmcv.MMCVModulatedDeformConv2d mmdeploy.MMCVModulatedDeformConv2d",
       .traits = mixes_spatial_axes | has_weights,
       .shape = deform_conv_shape<3>},
      {.name = "mmcv.MMCVRoiAlign mmdeploy.MMCVRoiAlign", .traits = resamples, .shape = roi_align_shape},
      {.name = "mmcv.grid_sampler mmdeploy.grid_sampler", .traits = resamples, .shape = grid_sampler_shape},
  };
}

}  // namespace onnxfit::ops

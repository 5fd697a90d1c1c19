// The readings of each kind of operator. operators.cpp says which operator has which.
#pragma once

#include "passes/resize/site.hpp"

namespace onnxfit::resizing {

// reshapes.cpp: how axes are split and merged.
Readings reshape_readings(const Site& site);
/// For a Gather that takes all of an axis of this size in order, and so only regroups it.
Readings regrouping_readings(const Site& site, const Expr& size);

// positions.cpp: places along an axis.
Readings slice_readings(const Site& site);
Readings split_readings(const Site& site);
Readings gather_readings(const Site& site);
Readings element_index_readings(const Site& site);
Readings top_k_readings(const Site& site);
Readings pad_readings(const Site& site);

// extents.cpp: the size of a result or of a window.
Readings count_readings(const Site& site, int operand);
Readings expand_readings(const Site& site);
Readings resize_readings(const Site& site);
Readings output_shape_readings(const Site& site);
enum class Pooling : uint8_t { average, max, norm };
Readings pool_readings(const Site& site, Pooling pooling);

// factors.cpp: a size that was folded into arithmetic.
Readings factor_readings(const Site& site);

// constants.cpp: tensors that have to grow.
Readings elementwise_readings(const Site& site);
Readings concat_readings(const Site& site);
Readings matmul_readings(const Site& site);
Readings output_readings(const Site& site);
Readings recurrent_readings(const Site& site);
Readings grid_sample_readings(const Site& site);
Readings scatter_nd_readings(const Site& site);
Readings gather_nd_readings(const Site& site);

}  // namespace onnxfit::resizing

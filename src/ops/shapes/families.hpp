#pragma once

#include <array>

#include "ops/shapes/inference.hpp"

namespace onnxfit::shapes {

Steps elementwise_steps();
Steps layout_steps();
Steps indexing_steps();
Steps generator_steps();
Steps reduction_steps();
Steps window_steps();
Steps network_steps();
Steps contrib_steps();
Steps sequence_steps();
Steps control_flow_steps();
Steps padding_steps();
Steps contents_steps();
Steps arithmetic_range_steps();
Steps movement_range_steps();

/// Types and shapes come first, as contents and ranges build on them.
inline constexpr std::array families = {
    // clang-format off
    elementwise_steps,
    layout_steps,
    indexing_steps,
    generator_steps,
    reduction_steps,
    window_steps,
    network_steps,
    contrib_steps,
    sequence_steps,
    control_flow_steps,
    padding_steps,
    contents_steps,
    arithmetic_range_steps,
    movement_range_steps,
    // clang-format on
};

}  // namespace onnxfit::shapes

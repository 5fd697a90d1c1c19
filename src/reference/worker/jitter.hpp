// The kernel of the Jitter operator, which reference/protocol.hpp defines.
#pragma once

#include "reference/protocol.hpp"

struct OrtCustomOp;

namespace onnxfit {

const OrtCustomOp& jitter_operator();

/// Call before each run.
void start_jitter(const RunOptions& options);

}  // namespace onnxfit

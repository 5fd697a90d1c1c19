// The kernel of the Jitter operator, which runtime/protocol.hpp defines.
#pragma once

#include "runtime/protocol.hpp"

struct OrtCustomOp;

namespace onnxfit {

const OrtCustomOp& jitter_operator();

/// Call before each run.
void start_jitter(const RunOptions& options);

}  // namespace onnxfit

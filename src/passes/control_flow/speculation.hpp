#pragma once

#include "rewrite/builder.hpp"

namespace onnxfit {

/// For a node that is taken out of a branch or a loop: declines unless it runs on any data, once the operands that
/// have a harmless_value() are guarded, and at every size that reaches it.
void require_cannot_fail(const Node& node, const ValueRefs& operands, const ValueRefs& results);

}  // namespace onnxfit

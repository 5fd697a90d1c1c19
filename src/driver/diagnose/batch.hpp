// Starting a compiler costs more than a tiny graph does, so many go side by side in one model.
#pragma once

#include <functional>
#include <span>

#include "driver/diagnose/example.hpp"

namespace onnxfit {

/// Calls `report` with an example's position and the compiler's answer. A failure is always that of the example alone.
/// The examples have one opset. Those that `target` comes to refuse in the meantime are passed over.
void ask_in_batches(Compiler& compiler, const Target& target, std::span<const Example> examples,
                    const std::function<void(size_t position, const Confirmation& answer)>& report);

}  // namespace onnxfit

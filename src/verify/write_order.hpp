// ONNX does not say which of two writes to one place wins a scatter. ONNX Runtime takes the later; others run them in
// parallel.
#pragma once

#include <set>
#include <vector>

#include "runtime/session.hpp"

namespace onnxfit {

/// The positions of the `inputs` whose `results` change if each scatter writes in the opposite order.
std::set<size_t> depending_on_write_order(const Model& model, const std::vector<NamedTensors>& inputs,
                                          const std::vector<NamedTensors>& results);

}  // namespace onnxfit

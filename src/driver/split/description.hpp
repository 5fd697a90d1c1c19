// Ports as the public API describes them.
#pragma once

#include "ir/model.hpp"
#include "onnxfit/split.hpp"

namespace onnxfit {

TensorDescription described(const std::string& name, const Fact& fact);
std::vector<TensorDescription> described(const std::vector<Port>& ports);

}  // namespace onnxfit

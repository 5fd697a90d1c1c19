#pragma once

#include "onnxfit/info.hpp"
#include "target/target.hpp"

namespace onnxfit {

InfoResult::Tensor described(const std::string& name, const Value& value);

/// Inferred models that run one after the other, as one. With a target, work and bytes are what they take there. A node
/// that a rule has made counts for the operator of the file that it was made from.
InfoResult described(std::span<const Model* const> stages, const Target* target = nullptr);

}  // namespace onnxfit

#pragma once

#include <string>
#include <string_view>

#include "onnxfit/check.hpp"
#include "pipeline/fit.hpp"

namespace onnxfit {

/// What `check` reports, given what a fit made of the objections. `typed_target` is the target as the user wrote it.
CheckResult diagnosis(const Subject& subject, const Target& target, const std::string& typed_target,
                      const std::vector<Blocker>& objections, const Fit* fit);

/// "onnxfit split m.onnx -t npu -o m.npu", with the user's options carried over.
std::string command_line(std::string_view verb, const Subject& subject, const std::string& typed_target);

/// What to add to that for the inputs with open axes.
std::string shape_flags_of(const Subject& subject);

}  // namespace onnxfit

#pragma once

#include "target/entry.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// The IR version of the ONNX release that brought this opset, and no lower than 4, which freed weights from being
/// inputs.
int ir_version_of(int opset);

/// The file in today's format, whichever it was written in. Throws Error.
Entry parse_target_file(std::string_view toml, const std::string& label);

/// `base` with what the file says laid over it. The caller has dealt with `extends` and `include`.
Target overlay(Target base, const Entry& file);

}  // namespace onnxfit

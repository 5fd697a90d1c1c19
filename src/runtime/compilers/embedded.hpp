#pragma once

#include "target/embedded.hpp"

namespace onnxfit {

/// workers/*.py and vendor_errors.toml, as they were when the program was built.
std::span<const EmbeddedFile> compiler_files();

}  // namespace onnxfit

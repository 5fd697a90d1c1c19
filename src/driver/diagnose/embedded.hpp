#pragma once

#include "target/embedded.hpp"

namespace onnxfit {

/// probes.txt, as it was when the program was built.
std::span<const EmbeddedFile> diagnose_files();

}  // namespace onnxfit

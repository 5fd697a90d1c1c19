#pragma once

#include "target/embedded.hpp"

namespace onnxfit {

/// The files of templates/, as they were when the program was built.
std::span<const EmbeddedFile> report_templates();

}  // namespace onnxfit

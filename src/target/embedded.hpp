#pragma once

#include <span>
#include <string_view>

namespace onnxfit {

struct EmbeddedFile {
  std::string_view name, text;
};

/// runtime_kernels.txt, as it was when the program was built. embed.cmake writes the definition.
std::span<const EmbeddedFile> embedded_files();

}  // namespace onnxfit

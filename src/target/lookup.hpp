#pragma once

#include <string_view>

namespace onnxfit {

/// Whether find_target() takes this for the path of a file, and not for a name.
bool names_target_file(std::string_view typed);

}  // namespace onnxfit

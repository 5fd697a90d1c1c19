#pragma once

#include <string>
#include <string_view>

namespace onnxfit {

/// Whether find_target() takes this for the path of a file or a folder, and not for a name.
bool names_target_file(std::string_view typed);
/// For the names of files that are made for it: "acme" as it is, and "chip" for "my/chip.toml" or "my/chip/".
std::string short_name_of_target(const std::string& typed);

}  // namespace onnxfit

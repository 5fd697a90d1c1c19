#pragma once

#include <string>
#include <string_view>

namespace onnxfit {

/// The last part of a path of any system.
std::string_view file_name_of(std::string_view path);

/// `text` with each absolute path cut down to its last part. A node's name such as /decoder/Add is no path: a path
/// starts in a folder that this machine or most machines have, or ends in the name of a program's file.
std::string without_folders(std::string_view text);

}  // namespace onnxfit

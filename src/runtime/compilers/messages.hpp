// Making sense of what compilers print.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/process.hpp"

namespace onnxfit {

/// The last megabyte of a file that may not exist.
std::string read_log(const Path& path);

/// Without colours, line breaks, Python tracebacks, and places in the vendor's source.
std::string one_line(std::string_view text);

/// The lines of a log that speak of an error or, if none does, the last ones.
std::string complaint_in(std::string_view log);

std::string stall_message(Seconds limit);
std::string crash_message(std::string_view ending, std::string_view log);

}  // namespace onnxfit

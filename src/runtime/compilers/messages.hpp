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

/// An error that vendors' compilers are known to give, whatever the model.
struct KnownError {
  std::vector<std::string> says;
  std::string cause, next_step;
  /// The operators to suspect, if the log names no node.
  std::vector<std::string> ops;
  /// The kinds of cause that bring it about.
  std::vector<std::string> codes;
};

/// The entries of vendor_errors.toml, the more telling first.
const std::vector<KnownError>& known_errors();

}  // namespace onnxfit

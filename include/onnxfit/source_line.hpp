#pragma once

#include <string>

namespace onnxfit {

/// Where the exporter says that a node came from. Any part may be empty.
struct SourceLine {
  std::string file;
  int line = 0;
  std::string code;
  std::string module;
};

}  // namespace onnxfit

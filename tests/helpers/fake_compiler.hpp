#pragma once

#include <string>
#include <string_view>

#include "onnxfit/confirmation.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace onnxfit::test {

/// A shell script that stands for a compiler. It gets the model's path as $1, and `has WORD` says whether the file
/// holds that text.
class FakeCompiler {
 public:
  explicit FakeCompiler(std::string_view script) {
    write_file(folder_ / "compile.sh",
               "model=$1; has() { grep -aq \"$1\" \"$model\"; }\n" + std::string(script) + "\n");
  }

  CompilerChoice choice(std::string_view arguments = "{}") const {
    return {"sh " + shell_word((folder_ / "compile.sh").string()) + " " + std::string(arguments)};
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace onnxfit::test

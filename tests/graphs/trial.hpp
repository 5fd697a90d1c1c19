#pragma once

#include <string>

#include "graphs/program.hpp"
#include "target/target.hpp"

namespace onnxfit::fuzz {

struct Finding {
  enum class Kind : uint8_t {
    fitted,
    /// onnxfit said that it could not.
    declined,
    /// ONNX Runtime does not run the random model itself.
    unchecked,
    /// The fitted model computes something else, or does not load.
    wrong,
    /// The target objects to the file that was saved as fitting it.
    unfit,
    crashed,
  };
  Kind kind = Kind::fitted;
  std::string detail;
  /// The smallest part of the program that shows it, as ONNX text.
  std::string model;

  bool is_fault() const { return kind >= Kind::wrong; }
};
std::string_view name_of(Finding::Kind kind);

/// Fits the program to the target and compares the two in ONNX Runtime. Unlike `fix`, it makes no second attempt.
/// A finding of at least `shrink_from` is cut down to the first statement that shows it.
Finding run_trial(const Program& program, const Target& target, Finding::Kind shrink_from = Finding::Kind::wrong);

}  // namespace onnxfit::fuzz

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onnxfit {

/// Which real compiler to ask, and for how long.
struct CompilerChoice {
  /// Empty for the target's own, as `targets install` puts it. Else a Python, or the folder of an environment, that has
  /// the vendor's package; or a command with {} for the model's path and, if it writes a file, {out} for that.
  std::string compiler;
  /// A compile that takes longer has stalled.
  int64_t seconds = 300;
  /// "shaves=6": settings of the compiler, from among those that its recipe lists.
  std::vector<std::string> options;
};

/// What a real compiler made of a model.
struct Confirmation {
  enum class Verdict { accepted, refused, fallback, miscomputed, crashed, stalled };
  Verdict verdict = Verdict::accepted;
  std::string compiler;
  /// Its complaint, on one line.
  std::string message;
  /// All that it printed.
  std::string log;
  double seconds = 0;
  /// On how many input sets its results were compared with ONNX Runtime's. None where the target cannot run here.
  int input_sets = 0;
  /// What computed those results, if not the device: "its CPU plugin".
  std::string stand_in;
  /// The compiled file, if one was asked for and there is one.
  std::filesystem::path compiled;
  /// What the compiler says that the model costs, in units of its own, if it was asked. The first matters most.
  std::vector<std::pair<std::string, double>> figures;

  bool accepted() const { return verdict == Verdict::accepted; }
};

std::string_view name_of(Confirmation::Verdict verdict);

}  // namespace onnxfit

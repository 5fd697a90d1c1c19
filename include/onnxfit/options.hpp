#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace onnxfit {

/// What the user knows about a model's inputs, and what they allow. Texts are as on the command line.
struct ModelOptions {
  /// "image:1,3,224,224". A name in place of a number leaves the axis open.
  std::vector<std::string> shapes;
  /// "/view:2": which reading of a node's baked sizes to take, where the graph does not decide.
  std::vector<std::string> readings;
  /// "sample_rate=16000": the input becomes a constant.
  std::vector<std::string> constants;
  /// "token_ids:0..30521": the input's values stay within these bounds.
  std::vector<std::string> ranges;
  /// .npz files of sample data.
  std::vector<std::filesystem::path> samples;
  /// Keep at most this many rows of a selection whose size depends on the data.
  std::optional<int64_t> max_rows;
  bool allow_approximate = false;
  /// Print the graph to stderr after each of these passes.
  std::vector<std::string> dump_after;
  /// Print each pass's time to stderr.
  bool time_passes = false;
  /// Files of ONNX functions, each of which takes the place of the operator of its name.
  std::vector<std::filesystem::path> definitions;
};

}  // namespace onnxfit

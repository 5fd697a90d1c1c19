#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace onnxfit {

/// One line on stderr that says what is under way, and is wiped when it ends. Shown only after show_progress(true).
class Progress {
 public:
  /// With a `total`, the line has a bar.
  explicit Progress(std::string activity, size_t total = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(size_t steps = 1);

 private:
  void draw();

  std::string activity_;
  size_t total_, done_ = 0;
  std::chrono::steady_clock::time_point drawn_;
};

void show_progress(bool shown);

}  // namespace onnxfit

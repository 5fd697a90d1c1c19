#include "support/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "support/text.hpp"

namespace onnxfit {
namespace {

bool is_shown = false;
constexpr const char* wipe_line = "\r\x1b[K";

}  // namespace

void show_progress(bool shown) { is_shown = shown; }

Progress::Progress(std::string activity, size_t total) : activity_(std::move(activity)), total_(total) {
  if (is_shown) draw();
}

Progress::~Progress() {
  if (is_shown) std::fputs(wipe_line, stderr);
}

void Progress::advance(size_t steps) {
  done_ += steps;
  if (is_shown && std::chrono::steady_clock::now() - drawn_ > std::chrono::milliseconds(100)) draw();
}

void Progress::draw() {
  constexpr size_t width = 20;
  std::string line = printable(activity_.substr(0, 40));
  if (total_ > 0) {
    const size_t done = std::min(done_, total_);
    line += fmt::format(" [{:<{}}] {}/{}", std::string(width * done / total_, '#'), width, done, total_);
  } else {
    line += done_ > 0 ? fmt::format(" ({})", done_) : " ...";
  }
  std::fputs(fmt::format("{}{}", wipe_line, line).c_str(), stderr);
  drawn_ = std::chrono::steady_clock::now();
}

}  // namespace onnxfit

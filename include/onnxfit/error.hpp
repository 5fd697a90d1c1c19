#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace onnxfit {

/// Something that the user can put right: a broken file, a bad argument. The command line exits with 2.
class Error : public std::runtime_error {
 public:
  /// `cause` names the file and what is wrong with it; `next_step` says what to do.
  explicit Error(const std::string& cause, std::string next_step = {})
      : std::runtime_error(cause), next_step_(std::move(next_step)) {}

  const std::string& next_step() const { return next_step_; }

 private:
  std::string next_step_;
};

}  // namespace onnxfit

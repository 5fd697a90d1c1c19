// The target file that a survey writes. It is also the survey's whole state, so a run that is interrupted goes on from
// it.
#pragma once

#include <cstdint>
#include <string>

#include "target/target.hpp"

namespace onnxfit {

class SurveyFile {
 public:
  /// Opens the file of an earlier survey, or starts one that extends `base`. Throws Error if another file is there.
  SurveyFile(Path path, const std::string& base);

  /// With all that has been learned.
  Target target() const;
  /// Adds a [[refuses]] table or a comment.
  void append(const std::string& text) { text_ += "\n" + text; }
  /// Puts this [cost] table in place of an earlier one.
  void set_costs(const std::string& table);
  void save();

  int64_t graphs = 0, since_last_cause = 0;

 private:
  Path path_;
  /// What the user has edited between two runs stays as it is.
  std::string text_;
};

/// What `extends` has to say in a file in `folder`, for the target that the user has typed.
std::string reference_to_target(const std::string& typed, const Path& folder);

}  // namespace onnxfit

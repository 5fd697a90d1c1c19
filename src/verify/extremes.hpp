// Large values that are worth putting into an input. Like needs, they only propose inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

struct Extremes {
  /// The large constants that the input meets before it is mixed with other elements, and values just past them.
  std::vector<double> landmarks;
  /// It holds floats, and goes into no Conv or product of matrices, as pictures and sound would.
  bool may_be_masked = false;
};

/// For each input of an inferred model.
std::map<std::string, Extremes> extremes_of(const Model& model);

}  // namespace onnxfit

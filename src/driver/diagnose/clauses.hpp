// What a target file's conditions could say of a node.
#pragma once

#include <vector>

#include "driver/diagnose/forms.hpp"

namespace onnxfit {

struct Candidate {
  Clause clause;
  /// From 0 to 1: how likely a compiler is to mind this. The very shape tells any two nodes apart, and so says least.
  double worth = 1;
  /// It gives a type, a shape, an attribute or the like in full.
  bool is_exact = false;
};

/// Of a node of a loaded file, the wider ones first. Not all of them hold.
std::vector<Candidate> clauses_about(const Node& node, int opset);

}  // namespace onnxfit

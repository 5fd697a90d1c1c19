// From models that a compiler fails on, and ones that it takes, to a condition in a target file's language.
#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

/// One line of a condition: rank.min = 3.
struct Clause {
  std::string key, value;
  bool operator==(const Clause&) const = default;
};

/// A kind of node: the `op` and `when` of a constraint.
struct Form {
  std::vector<std::string> ops;
  std::vector<Clause> clauses;

  /// The nodes of a loaded file that are of this form.
  std::vector<const Node*> nodes_in(const Model& model) const;
  /// As lines of a [[refuses]] table.
  std::string text() const;
};

/// What a compiler has made of a few loaded files.
struct Observations {
  /// The nodes that it takes to fail, in order, and their file's opset. They are connected, or there is only one.
  std::vector<const Node*> culprits;
  int opset = 0;
  /// Each has nodes like those, and fails in that way.
  std::vector<const Model*> failing;
  /// Each is much like a failing one, and passes.
  std::vector<const Model*> near_misses;
  /// Nodes of any other files that pass, each with the opset of its file.
  std::vector<std::pair<const Node*, int>> taken;
};

/// A few clauses that hold in all failing models, and in as few others as they can.
Form widest_form(const Observations& seen);
/// That, and all else that can be said of the culprits' types, shapes and attributes.
Form narrowest_form(const Observations& seen, Form widest);

/// In quotes, escaped.
std::string toml_string(std::string_view text);

}  // namespace onnxfit

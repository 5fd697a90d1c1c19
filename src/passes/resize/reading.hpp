// A reading says, of each number in a graph that could be a baked size, whether it is one, and of what.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "ir/model.hpp"
#include "passes/resize/sites.hpp"

namespace onnxfit::resizing {

struct ReadingOptions {
  bool allow_approximate = false;
  /// By node: which of its equally good options to take, from 1.
  std::map<std::string, int64_t> chosen;
};

/// What was decided at one node.
struct Decision {
  /// The node's position in the graph.
  size_t position = 0;
  Option option;
  /// If several options were equally good and none was chosen: all of them.
  Options tied;
};

struct Reading {
  /// Every demand is met at the wanted sizes.
  bool works = false;
  std::vector<Decision> decisions;
  /// The nodes at which the user's choice settled a tie.
  std::set<std::string> settled;
  /// Over the moving axes, with the decisions applied. Their nodes are those of `traced`.
  Demands demands;
  /// What stopped a node, other than a demand.
  std::string fault;
  /// Over the moving axes; none where the rank is unknown.
  std::vector<std::optional<Shape>> outputs;
  /// The model, inferred at the traced sizes.
  std::shared_ptr<const Model> traced;
};

/// The best reading of a model whose inputs have the moving axes as symbols: the one that keeps the entries of a batch
/// apart and changes the fewest numbers. If none works, the one that gets furthest. Throws ShapeError if the model does
/// not run at the traced sizes.
Reading best_reading(const Model& model, const Move& move, const ReadingOptions& options = {});

/// Puts these sizes in place of the symbols of the model's inputs, and forgets what was inferred.
void bind_inputs(Model& model, const Binding& bind);
Binding binding_to(const Sizes& sizes);

}  // namespace onnxfit::resizing

// Finds the readings of a graph's nodes with which it runs at the new sizes, and where there are several.
#pragma once

#include <map>
#include <memory>

#include "ir/model.hpp"
#include "passes/resize/site.hpp"

namespace onnxfit::resizing {

struct SearchOptions {
  bool allow_approximate = false;
  /// By Question::key: the number of the reading to take, from 1.
  std::map<std::string, int64_t> answers;
};

/// A node at which the graph does not decide.
struct Question {
  /// What --reading calls it: the node's name, with "#2" for the second node of that name.
  std::string key;
  /// In Solution::traced.
  const Node* node = nullptr;
  struct Choice {
    Reading reading;
    std::optional<Shape> result;
  };
  /// With each of them, the rest of the graph can run. Without an answer, the solution goes on with the first.
  std::vector<Choice> choices;
};

struct Solution {
  /// Every demand is met at the wanted sizes.
  bool works = false;
  /// The readings that edit a node, by its position among steps_of() the graph.
  std::map<size_t, Reading> readings;
  std::vector<Question> questions;
  /// The first node that computes across the entries of the batch, if every solution has one.
  const Node* mixes_batch = nullptr;
  /// Over the changing axes, with the edits made. Their nodes are those of `traced`.
  Demands demands;
  /// What stopped a node, other than a demand.
  std::string fault;
  /// Over the changing axes; none where the rank is unknown.
  std::vector<std::optional<Shape>> outputs;
  /// The model, inferred at the traced sizes.
  std::shared_ptr<const Model> traced;
};

/// The inputs of `model` have the changing axes as symbols. If no solution works, this is the one that gets furthest.
/// Throws ShapeError if the model does not run at the traced sizes, and SizeRefusal if it has too many readings.
Solution solve(const Model& model, SizeChange change, const SearchOptions& options = {});

}  // namespace onnxfit::resizing

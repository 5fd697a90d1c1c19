#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// What the file says of an input or output of the model, beyond what its Value holds.
struct Port {
  std::string name;
  /// The type and shape as declared. An output's may be stale or missing.
  Fact declared;
  /// The encoded TypeProto of a sequence, optional or map.
  std::string encoded_type;
  TensorNotes notes;
};

/// Traits of the file that loading evens out and that a target may refuse.
struct FileTraits {
  bool has_external_data = false;
  bool has_local_functions = false;
  bool has_repeated_node_names = false;
  bool has_unnamed_nodes = false;
  bool has_unsorted_nodes = false;
  bool has_sparse_weights = false;
  std::vector<Path> external_files;
  /// The nodes of each operator, Constant among them, with functions inlined.
  std::map<std::string, int64_t> operator_counts;
  /// See ir/annotations.hpp.
  std::set<std::string> annotations;
};

struct Model {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  /// In step with graph->inputs() and graph->outputs().
  std::vector<Port> inputs, outputs;

  /// The opset of ONNX's own domain: the file's after loading, and the one that saving spells nodes in.
  int opset = 0;
  std::map<std::string, int> other_opsets;
  int ir_version = 0;
  Metadata metadata;
  /// Encoded fields of the ModelProto, and of its GraphProto, that onnxfit only passes on.
  std::string passed_on, graph_passed_on;

  Path path;
  FileTraits traits;

  /// Shares the weights.
  Model clone() const;
  Value* add_input(const std::string& name, const Fact& fact);
  void add_output(const std::string& name, Value* value);
  /// Replaces the entry with that key, or adds one.
  void set_metadata(const std::string& key, std::string text);
};

}  // namespace onnxfit

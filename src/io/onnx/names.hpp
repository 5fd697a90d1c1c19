#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/model.hpp"

namespace onnxfit::proto {

/// The names that a model's tensors and nodes are saved under. All differ, across subgraphs too, and no node has a
/// tensor's name: some importers keep both in one table. The ports come first, then the wishes of tensors, then those
/// of nodes; whatever is left gets a name made from its wish or its producer.
class SavedNames {
 public:
  /// The model must outlive this. Throws Error if two ports need one name.
  explicit SavedNames(const Model& model);

  std::string_view of(const Value& value);
  /// Call it once a node.
  std::string_view of(const Node& node);
  /// `wish`, or else `wish_1`, `wish_2`, ...
  std::string_view unique(std::string_view wish);

 private:
  bool claim(std::string_view name) { return next_suffix_.emplace(name, 1).second; }
  void grant(const Value& value, std::string_view wish);
  void grant_ports(const Model& model);
  void grant_wishes(const Graph& graph);

  /// Its keys are the names that are taken.
  std::unordered_map<std::string_view, int> next_suffix_;
  std::unordered_map<const Value*, std::string_view> values_;
  std::deque<std::string> made_up_;
};

}  // namespace onnxfit::proto

#pragma once

#include <unordered_map>

#include "ir/graph.hpp"

namespace onnxfit {

/// One stored value for each distinct constant of a graph.
class ConstantPool {
 public:
  /// Redirects the uses of the graph's repeated constants to the first of each.
  explicit ConstantPool(Graph& graph);
  Value* store(const Tensor& tensor, const std::string& name);
  /// The pool's equal of a stored constant, which becomes the pool's if it has none.
  Value* share(Value* constant);

 private:
  Value* find(const Tensor& tensor, size_t hash) const;

  Graph& graph_;
  std::unordered_multimap<size_t, Value*> by_hash_;
};

/// The nodes of a graph seen so far, by what they compute.
class NodePool {
 public:
  /// An earlier node that computes the same. If there is none, `node` joins the pool.
  Node* earlier_twin(Node& node);

 private:
  std::unordered_multimap<size_t, Node*> by_hash_;
};

}  // namespace onnxfit

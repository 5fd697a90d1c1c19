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

/// What went into the sequences of a graph seen so far, so that a read need not walk back along a chain of edits.
class MemberPool {
 public:
  /// The value that `node` gives, if it is a SequenceAt and that is known. An edit of a sequence joins the pool.
  Value* member_read_by(const Node& node);

 private:
  /// Each member is an operand of the node that put it in. That node is null where it is not known.
  std::unordered_map<const Value*, PersistentList<Use>> members_;
};

}  // namespace onnxfit

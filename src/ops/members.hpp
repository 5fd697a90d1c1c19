#pragma once

#include <unordered_map>

#include "ir/graph.hpp"

namespace onnxfit {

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

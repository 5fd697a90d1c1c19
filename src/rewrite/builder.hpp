#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "rewrite/patch.hpp"

namespace onnxfit {

/// Thrown when a rewrite does not apply. The reason completes "declined: ...", as in "needs constant indices".
struct Declined {
  std::string reason;
};
[[noreturn]] void decline(std::string_view reason);
inline void require(bool condition, std::string_view reason) {
  if (!condition) decline(reason);
}
/// Declines with no reason: the node is simply not of the form that the rule is for.
inline void only_if(bool condition) { require(condition, ""); }

/// How the reason begins where a constant is over the budget.
inline constexpr std::string_view too_large_a_constant = "would store a constant of";

/// All that a rewrite is told about where its result will run.
struct Latitude {
  /// The device holds floats as FP16: nothing new may pass 65504, nor a whole number 2048.
  bool half_floats = false;
  bool allow_approximate = false;
  /// Folding may not make a constant that is larger than both this and its inputs.
  int64_t fold_bytes = int64_t{1} << 20;
  /// No rewrite stores a constant larger than this.
  int64_t constant_bytes = int64_t{256} << 20;
  /// No rewrite makes more nodes than this.
  int64_t patch_nodes = 50'000;

  /// The whole numbers that `type` holds exactly on the device.
  Range exact_in(Type type) const;
};

class Builder;

/// A value, as a rule sees it. Asking for something that is not known declines the rule, with that as the reason.
/// Axes may be negative.
class Wire {
 public:
  /// An optional input or output that is left out.
  Wire() = default;
  Wire(Builder& builder, Value* value) : builder_(&builder), value_(value) {}
  explicit operator bool() const { return value_ != nullptr; }
  bool operator==(const Wire& other) const { return value_ == other.value_; }

  Builder& builder() const { return *builder_; }
  Value* value() const { return value_; }
  const Fact& fact() const;
  Type type() const;
  Range range() const { return fact().range(); }

  int64_t rank() const { return shape().rank(); }
  const Shape& shape() const;
  Expr size(int64_t axis) const;
  /// `axis` counted from the front.
  int64_t axis(int64_t axis) const;

  bool is_static() const { return fact().is_static(); }
  Dims dims() const;
  /// Needs only that axis to be static.
  int64_t dim(int64_t axis) const;
  int64_t count() const;

  bool is_constant() const { return fact().constant.has_value(); }
  const Tensor& constant() const;
  Dims ints() const { return constant().ints(); }
  /// The value of a constant whose elements are all the same.
  double number() const;

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
};
using Wires = std::vector<Wire>;

/// Makes nodes in the internal form. Each is inferred at once, and folded if its inputs are constant.
/// rewrite/idioms.hpp has the vocabulary that rules are written in.
class Builder {
 public:
  /// Drafts a patch for `anchor`, whose origin the new nodes share.
  Builder(Node& anchor, const Latitude& latitude, std::string_view rule_name);
  /// For passes over many nodes: adds straight to the graph, before the anchor. Nothing is undone on a decline.
  struct InPlace {};
  Builder(InPlace, Node& anchor, const Latitude& latitude, std::string_view pass_name);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// In a fusion, makes the rule's results stand in for those of `last`, the final node of the pattern.
  /// In a pass, moves on to another node, which may be a terminator.
  void move_to(Node& last) { anchor_ = &last; }
  Node& anchor() const { return *anchor_; }
  const Latitude& latitude() const { return latitude_; }
  void assume(Assumption assumption) { assumptions_.insert(assumption); }
  const std::set<Assumption>& assumptions() const { return assumptions_; }

  Wire wire(Value* value) { return {*this, value}; }
  /// In a pass, every value of the graph counts as its own.
  bool has_made(Wire x) const { return x.value()->graph() == &graph(); }
  /// Of the anchor; empty where it is left out.
  Wire input(size_t position) { return wire(anchor_->input(position)); }
  Wires all_inputs();
  template <size_t N>
  std::array<Wire, N> inputs() {
    std::array<Wire, N> wires;
    for (size_t i = 0; i < N; ++i) wires[i] = input(i);
    return wires;
  }
  /// An output of the anchor, to ask for its facts. It must not be wired in.
  Wire result(size_t position = 0) { return wire(anchor_->output(position)); }

  Wire op(std::string_view full_name, const Wires& operands, Attributes attributes = {});
  Wires op_with_outputs(size_t count, std::string_view full_name, const Wires& operands, Attributes attributes = {});
  /// The same operator as `node`, subgraphs and all, on other operands.
  Wires repeat(const Node& node, const Wires& operands);
  /// Copies the nodes of a subgraph or function body, with `arguments` for its inputs.
  Wires inline_graph(const Graph& body, const Wires& arguments);

  Wire constant(Tensor tensor);
  /// An int64 vector.
  Wire ints(const Dims& values) { return constant(Tensor::list(values)); }
  Wire scalar(Type type, double value) { return constant(Tensor::filled(type, {}, value)); }
  /// These two decline if a float type would round a whole number on the device.
  Wire table(Type type, Dims dims, const Dims& values);
  /// 0, 1, ..., count - 1.
  Wire iota(Type type, const Expr& count);
  Wire full(Type type, const Shape& shape, double value);
  /// An int64 vector of these sizes, read at run time from tensors in scope where they are not numbers.
  Wire sizes(const Shape& sizes);
  /// Call before making a table of this many elements, or this many nodes: declines if that is over the budget.
  void afford_constant(Type type, int64_t elements) const;
  void afford_nodes(int64_t count) const;

  /// Ends the draft. `results` stand in for the anchor's outputs.
  Patch finish(const Wires& results);

 private:
  Graph& graph() const { return draft_ ? *draft_ : *anchor_->graph(); }
  Wires settle(Node& node);

  Node* anchor_;
  Latitude latitude_;
  std::string_view made_by_;
  std::unique_ptr<Graph> draft_;
  std::set<Assumption> assumptions_;
};

}  // namespace onnxfit

// All that onnxfit knows of an operator. The definitions are in ops/families, one file for each family.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/graph.hpp"
#include "ops/needs.hpp"
#include "ops/schema.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace ops {
class AxisSheet;
class Inference;
struct Call;
struct Draft;
}  // namespace ops

/// The values of an operand on which a node neither fails nor gives NaN or infinity, and one of them.
struct Harmless {
  Range range;
  double value;
};

struct OperandDefinition {
  size_t position;
  OperandRole role = OperandRole::data;
  /// Its domain. `needs` is for one that depends on the node.
  Need need;
  Needs (*needs)(const Node& node) = nullptr;
  std::optional<Harmless> harmless;
};

/// An elementwise operator on each kind of number; null for a kind that it does not take. Integers wrap, and NaN
/// spreads. A formula of one operand ignores the second.
struct Formula {
  int64_t (*ints)(int64_t, int64_t) = nullptr;
  double (*reals)(double, double) = nullptr;
  Expr (*sizes)(const Expr&, const Expr&) = nullptr;
};

/// What `op` meant in these opsets, where no one node of the newest opset means that.
struct OldMeaning {
  std::string_view op;
  int first_opset, last_opset;
};

/// Every part is optional. What is left out is not known, and code that asks for it does without.
struct OpDefinition {
  /// As Node::full_name(). In a family's table, operators that are alike share an entry: "RNN GRU LSTM".
  std::string_view name;

  Trait traits = Trait::none;
  /// Those that depend on its attributes or operands.
  Trait (*traits_of_node)(const Node& node) = nullptr;
  Numerics numerics = Numerics::rounds;
  /// The operand whose elements it works on.
  size_t data = 0;
  /// Only those that are more than data of any value.
  std::vector<OperandDefinition> operands;

  // Inference, in this order. Each rule goes as far as the facts of the operands allow.
  using InferenceRule = void (*)(ops::Inference& c);
  /// Without it, every result has the type of input 0.
  InferenceRule type = nullptr;
  InferenceRule shape = nullptr;
  /// Conditions on sizes that the shape rule does not come across.
  InferenceRule demands = nullptr;
  /// The elements of a small result that is computed from sizes.
  InferenceRule contents = nullptr;
  InferenceRule range = nullptr;

  Formula formula;
  /// The kernel behind evaluate().
  std::vector<Tensor> (*fold)(const ops::Call& call) = nullptr;

  /// See axis_roles().
  void (*axes)(ops::AxisSheet& s) = nullptr;
  /// The rank that its axes count in, if not that of input 0.
  int64_t (*axis_rank)(const Node& node) = nullptr;
  /// The axes that it works on when its operand of axes is left out.
  std::optional<Dims> (*default_axes)(const Node& node) = nullptr;
  /// See needs_before().
  Needs (*needs_before)(const Node& node, size_t position, const Value& output, const Needs& result) = nullptr;
  double (*multiply_adds)(const Node& node) = nullptr;

  // Its history, as far as the schemas do not show it.
  /// Fills in what the internal form promises and only the operands tell.
  void (*normalize)(Node& node) = nullptr;
  void (*on_import)(Node& node, int opset, Origin& origin) = nullptr;
  void (*on_export)(ops::Draft& draft) = nullptr;
  /// Attributes that became an input under another name. The others kept theirs.
  std::vector<std::pair<std::string_view, std::string_view>> renamed_attributes;
  /// Set for an operator of the internal domain that is written as an old form of one of ONNX's.
  std::optional<OldMeaning> old_meaning;

  /// The version of ONNX's definition that the internal form follows; null for an operator of another domain.
  const Schema* schema = nullptr;

  /// Null for an operand that is plain data.
  const OperandDefinition* operand(size_t position) const;

  /// An interface that a higher layer has attached, or null. Its type lists the operators that have it:
  ///
  ///   struct Paddable {
  ///     static Implementations<Paddable> implementations();  // {{"Gather", {gather_rows}}, ...}
  ///     Paddeds (*translate)(const Node& node, ...);
  ///   };
  template <class Interface>
  const Interface* as() const;
};

template <class Interface>
using Implementations = std::vector<std::pair<std::string_view, Interface>>;

/// One with no name and no parts for an operator that onnxfit does not know.
const OpDefinition& definition_of(const Node& node);
/// The name must exist.
const OpDefinition& definition_named(std::string_view full_name);
std::span<const OpDefinition> all_definitions();

template <class Interface>
const Interface* OpDefinition::as() const {
  static const auto attached = [] {
    std::unordered_map<const OpDefinition*, Interface> all;
    for (const auto& [op, interface] : Interface::implementations()) all.emplace(&definition_named(op), interface);
    return all;
  }();
  const auto found = attached.find(this);
  return found == attached.end() ? nullptr : &found->second;
}

}  // namespace onnxfit

// What a target file says, in full. Most callers need only target.hpp.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/quantization.hpp"
#include "target/conditions.hpp"
#include "target/matcher.hpp"
#include "target/operator_set.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// One [[refuses]].
struct Constraint {
  /// As the file gives it, else "FILE:LINE".
  std::string id;
  Code code = Code::unsupported_op;
  /// Full names. None for every operator but `except`.
  std::vector<std::string> ops;
  OperatorSet except;
  /// At most one of the three is set. With none, every node of `ops` is refused.
  NodeCondition when;
  TensorCondition graph_input, graph_output;

  Effect effect = Effect::refused;
  Evidence evidence = Evidence::documented;
  /// Fragments of the compiler's error. In them and in `why`, "{op}" stands for the operator.
  std::vector<std::string> says;
  /// For a match whose condition gives no `why` of its own.
  std::string why;
  /// That one and those of its conditions, for a listing.
  std::vector<std::string> all_whys;
  /// The data on which it shows, if it does not show on all.
  std::string only_if;
  /// The same as a test of the node, whose operands are then constants. May be unset.
  NodeCondition shown_by;
  bool even_if_folded = false;
  /// ONNX text, with its header.
  std::string witness;
};

struct PortLimits {
  TypeSet types = TypeSet::of_tensors();
  /// Unset for any.
  Matcher rank;
};

struct Constraints {
  /// Of the limits below. Each constraint has its own.
  Evidence evidence = Evidence::documented;

  int newest_readable_opset = newest_opset;
  /// The keys of [model] that this target answers with "no": "local_functions", "repeated_names", ...
  std::set<std::string> unread_traits;
  bool unique_names = false;
  bool own_constants = false;
  bool folds_constants = false;
  bool data_dependent_shapes = true;
  OperatorSet data_dependent_except;
  /// The compiler's words by key of [model], and under "interface", "operators" and "in_shapes".
  std::map<std::string, std::vector<std::string>> says;

  PortLimits inputs, outputs;
  /// Empty unless it runs an operator between DequantizeLinear and QuantizeLinear as one, in integers.
  /// Of those that are not constant. 0 for any number.
  int most_nodes = 0;
  QuantizedTypes quantized;
  /// The chip has no arithmetic on floats.
  bool requires_quantizing = false;

  OperatorSet takes;
  Effect unlisted_effect = Effect::refused;
  bool unlisted_even_if_folded = false;
  std::optional<OperatorSet> in_shapes;

  std::vector<Constraint> refuses;
  /// Of constraints that are gone. Files that name them in `drop` still load.
  std::set<std::string> retired_ids;
  /// Positions in `refuses`, by operator. Those for every operator are under "".
  std::map<std::string, std::vector<size_t>, std::less<>> by_operator;
};

/// `text` with each "{op}" replaced.
std::string with_operator(std::string text, std::string_view op);

/// Whether ONNX Runtime, which verifies every fitted model, can run the node.
bool has_runtime_kernel(const ExportedNode& exported, int opset);

}  // namespace onnxfit

#pragma once

#include <expected>
#include <string_view>
#include <vector>

#include "rewrite/builder.hpp"

namespace onnxfit {

enum class Exactness : uint8_t {
  exact,        ///< The same bits.
  rounding,     ///< The same in real arithmetic, or a polynomial that is as close as float rounding.
  conditional,  ///< One of those, on a domain. It declines unless value ranges show that its operands are in it.
  approximate,  ///< Past verify's tolerance. Needs --allow-approximate.
};
std::string_view name_of(Exactness exactness);

/// "This node equals that." A rule knows nothing of targets. The search tries lowerings wherever a node is refused, and
/// canonicalize() applies clean-ups and fusions wherever they match.
struct Rule {
  /// "gather-elements-as-gather"
  std::string_view name;
  /// Full names of the operators that it is tried on; none for all.
  std::vector<std::string_view> ops;
  Exactness exactness;
  /// Completes "each becomes ...": "one Gather on the flattened data".
  std::string_view becomes;
  /// Gives a value for each output of the node, with its type and shape; unused ones may be empty or left off.
  /// Declines through require(), decline(), or by asking a ValueRef for something that is not known. A rule that has
  /// nothing to do with the node returns no values, and is not mentioned to the user.
  ValueRefs (*apply)(const Node& node, Builder& b);
  /// It repeats the same operator at another rank, so the search need not lower that operator again.
  bool changes_only_rank = false;
};
using Rules = std::vector<Rule>;

/// The weakest among them.
Exactness exactness_of(std::span<const Rule* const> rules);

/// Every rule is applied through this, which holds it to `options`.
std::expected<Patch, Declined> try_rule(const Rule& rule, Node& node, const RewriteOptions& options);

}  // namespace onnxfit

// What conditions can ask about the sizes that a node works with. Each gives nothing where a size is not known.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// For each axis, the size of output 0 over that of input 0.
std::optional<std::vector<double>> scale_factors_of(const Node& node);

/// Which operands of a MatMul are repeated along the batch: "none", "first", "second" or "both".
std::optional<std::string_view> batch_broadcast_of(const Node& node);

/// An Einsum equation without spaces, its letters renamed as they first appear: "bij, bjk->bik" is "abc,acd->abd".
std::string with_letters_in_order(std::string_view equation);

/// Which of "capital" and "diagonal" an Einsum equation has. A diagonal is a letter that one operand repeats.
std::vector<std::string> features_of_equation(std::string_view equation);

/// Whether the node is a Loop that gives a value back in another shape than it had at the start of the round.
bool state_changes_shape(const Node& node);

/// Whether the bodies of the node give some result in different ranks, or in sizes that cannot be equal.
bool branches_differ_in_shape(const Node& node);

}  // namespace onnxfit

// Models that differ from a given one in a single property. Which of them a compiler still fails on shows what the
// fault depends on.
#pragma once

#include <optional>
#include <vector>

#include "driver/diagnose/example.hpp"

namespace onnxfit {

/// Another size, rank, element type or attribute; an operand that is stored, computed or no longer shared; a result
/// that is read. There are at most `most`, spread over those kinds.
std::vector<Example> variants_of(const Example& example, size_t most);

/// With a plain node in place of the one at this position, which has to be the first or the last of a chain. None if
/// it is neither.
std::optional<Example> with_plain_neighbour(const Example& example, size_t position);
/// Whether one of these functions has put the node there.
bool is_plain_neighbour(const Node& node);

/// With each operator that is like that of `node` in its place: Sub and Mul for Add, ReduceMin for ReduceMax.
std::vector<std::pair<std::string, Example>> with_sibling_operators(const Example& example, const Node& node);

}  // namespace onnxfit

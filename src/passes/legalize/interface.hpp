// The last resort: an input or output gets another element type, or gains or loses axes of size 1.
#pragma once

#include <functional>

#include "rewrite/builder.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// Changes each port that the target refuses, and each next to a materialization that `is_refused`. Whether any
/// changed.
bool adapt_interface(Model& model, const Target& target, const RewriteOptions& rewrite_options,
                     std::span<const std::string> padded_outputs, const std::function<bool(const Node&)>& is_refused);

/// Gives an Identity to each output that is an input, another output or, in a subgraph, an outer value. Saving would
/// add it anyway, unseen by the target.
void give_outputs_their_own_nodes(Model& model);

/// The output has an input's name. The two are then one tensor, and no node can come between them.
bool is_input_listed_as_output(const Model& model, size_t output);

}  // namespace onnxfit

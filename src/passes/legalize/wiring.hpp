// What some importers demand of how a graph is wired, whatever its nodes compute.
#pragma once

#include "rewrite/builder.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// Where the target refuses an output for being constant, or an input for being unread, adds to that output (or to the
/// first) a zero that is computed from that input (or from the first). Whether it did.
bool tie_loose_ports(Model& model, const Target& target, const RewriteOptions& rewrite_options);

/// Gives each reader its own copy of a stored constant, if the target's file asks for that. Clean-up would share the
/// copies again, so this comes last.
void give_nodes_their_own_constants(Model& model, const Target& target);

}  // namespace onnxfit

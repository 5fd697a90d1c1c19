#pragma once

#include "rewrite/builder.hpp"

namespace onnxfit {

/// Finds connected nodes that would work in any order of the axes, and gives them the order that leaves fewer
/// Transposes around them. It leaves pairs of Transposes for a clean-up to cancel. Whether it has changed anything.
///
///   Conv -> Transpose -> Add -> Relu -> Transpose -> Conv     becomes     Conv -> Add -> Relu -> Conv
bool remove_transposes(Graph& graph, const RewriteOptions& options);

}  // namespace onnxfit

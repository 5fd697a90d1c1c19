// Fusions of several readers of one tensor. They replace many nodes at once, so they are passes and not clean-ups.
#pragma once

#include "rewrite/builder.hpp"

namespace onnxfit {

/// MatMul(x, Wq) + Bq, MatMul(x, Wk) + Bk, ...  ->  Split(MatMul(x, [Wq Wk ...]) + [Bq Bk ...])
void join_projections(Graph& graph, const RewriteOptions& rewrite_options);

/// x[0:2], x[2:5], x[5:]  ->  Split(x)
void slices_as_split(Graph& graph, const RewriteOptions& rewrite_options);

}  // namespace onnxfit

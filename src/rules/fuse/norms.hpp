// Layers that exporters write out as several nodes.
#pragma once

#include <optional>

#include "rewrite/builder.hpp"
#include "rewrite/match.hpp"

namespace onnxfit {

/// sqrt(mean(x * x) + epsilon), or the same with a sum, in which each step is read only by the next.
struct RootOfSquares {
  Value* x;
  Dims axes;
  double epsilon;
  Node *square, *reduction, *root;
};
/// The one of which `node` is the square, the reduction or the root.
std::optional<RootOfSquares> root_of_squares_at(Node& node);

/// x / sqrt(mean(x * x) + epsilon) over the last axes, where x may be `input` less its mean.
struct WrittenOutNorm {
  Value* input;
  bool is_centered;
  int64_t axis;
  double epsilon;
  Node* last;
};
std::optional<WrittenOutNorm> norm_ending_at(Node& last);
std::optional<WrittenOutNorm> norm_around(const RootOfSquares& root);
/// A LayerNormalization or RMSNormalization that computes what `norm.last` does.
ValueRef as_one_node(const WrittenOutNorm& norm, Builder& b);

}  // namespace onnxfit

// Reshapes, transposes and repeats.
#include <algorithm>

#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

ValueRefs as_plain_reshape(const Node& node, Builder& b) {
  const Shape& shape = b.result().shape();
  if (node.is("Reshape") && node.attr<int64_t>("allowzero") == 0) {
    only_if(shape.is_static() && (!b.input(1).is_constant() || b.input(1).ints() != shape.dims()));
  }
  return {reshape(b.input(0), shape)};
}

// Reshape(x[1,4,n], [4]) asks that n is 1. A Gather of the first four elements asks nothing of the sizes.
ValueRefs reshape_as_gather(const Node&, Builder& b) {
  const ValueRef x = b.input(0), result = b.result();
  require(!x.shape().is_static() && result.shape().is_static(), "needs an open size that the result fixes");
  return {gather(flatten(x), reshape(b.iota(Type::i64, result.count()), result.shape()))};
}

// Reshape(x[1,1], [])  ->  Squeeze(x, [0,1]), which needs no empty operand.
ValueRefs reshape_as_squeeze(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  only_if(b.result().rank() == 0 && x.rank() > 0);
  return {b.op("Squeeze", {x, b.ints(sequence(0, x.rank()))})};
}

ValueRefs identity_as_arithmetic(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  require(x.fact().container == Container::tensor && is_numeric(x.type()), "needs numbers");
  return {x.type() == Type::boolean ? b.op("And", {x, x}) : b.op("Mul", {x, b.scalar(x.type(), 1)})};
}

ValueRefs identity_as_reshape(const Node&, Builder& b) {
  return {b.op("Reshape", {b.input(0), b.sizes(b.input(0).shape())})};
}

// Each step brings one run of axes forward, as a swap of the middle axes of [done, passed, run, rest].
ValueRefs transpose_in_steps(const Node& node, Builder& b) {
  ValueRef x = b.input(0);
  const Shape original = x.shape();
  Dims wanted = node.attr<Dims>("perm"), order = sequence(0, x.rank());
  for (Dims* axes : {&wanted, &order}) std::erase_if(*axes, [&](int64_t axis) { return original[axis] == 1; });
  const auto count = [&](auto begin, auto end) {
    Expr product = 1;
    for (; begin != end; ++begin) product = product * original[*begin];
    return product;
  };
  while (order != wanted) {
    const auto [done, next] = std::ranges::mismatch(order, wanted);
    const auto run = std::ranges::find(order, *next), rest = std::mismatch(run, order.end(), next).first;
    Shape view{count(done, run), count(run, rest)};
    Dims swap{1, 0};
    if (done != order.begin()) {
      view.insert(view.begin(), count(order.begin(), done));
      swap = {0, 2, 1};
    }
    if (rest != order.end()) {
      swap.push_back(view.rank());
      view.push_back(count(rest, order.end()));
    }
    only_if(view != original || swap != node.attr<Dims>("perm"));
    x = transpose(reshape(x, view), swap);
    std::rotate(done, run, rest);
  }
  return {reshape(x, b.result().shape())};
}

ValueRefs depth_to_space_by_transpose(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const Expr block = node.attr<int64_t>("blocksize"), batch = x.size(0), channels = b.result().size(1);
  const ValueRef moved =
      node.attr<std::string>("mode") == "DCR"
          ? transpose(reshape(x, Shape{batch, block, block, channels, x.size(2), x.size(3)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, Shape{batch * channels, block, block, x.size(2), x.size(3)}), {0, 3, 1, 4, 2});
  return {reshape(moved, b.result().shape())};
}

ValueRefs space_to_depth_by_transpose(const Node& node, Builder& b) {
  const ValueRef x = b.input(0), result = b.result();
  const Expr block = node.attr<int64_t>("blocksize");
  const ValueRef blocks = reshape(x, Shape{x.size(0), x.size(1), result.size(2), block, result.size(3), block});
  return {reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}), result.shape())};
}

/// How often an Expand repeats each axis of its result.
Shape repeats_of(Builder& b) {
  const ValueRef x = with_rank(b.input(0), b.result().rank());
  Shape repeats;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    require(x.size(axis) == 1 || x.size(axis) == b.result().size(axis), "it is not known which axes it stretches");
    repeats.push_back(x.size(axis) == 1 ? b.result().size(axis) : 1);
  }
  return repeats;
}

ValueRefs expand_as_tile(const Node&, Builder& b) {
  const Shape repeats = repeats_of(b);
  const ValueRef x = with_rank(b.input(0), repeats.rank());
  return {repeats.count() == 1 ? x : b.op("Tile", {x, b.sizes(repeats)})};
}

ValueRefs expand_as_mul(const Node&, Builder& b) {
  const Shape repeats = repeats_of(b);
  const ValueRef x = with_rank(b.input(0), repeats.rank());
  require(repeats.is_static() && is_numeric(x.type()) && x.type() != Type::boolean, "needs numbers and static sizes");
  require(!x.is_constant(), "its data is constant");
  b.afford_constant(x.type(), repeats.count().number());
  return {b.op("Mul", {x, b.constant(Tensor::filled(x.type(), repeats.dims(), 1))})};
}

ValueRefs expand_with_full_shape(const Node&, Builder& b) {
  const auto [x, sizes] = b.inputs<2>();
  only_if(x.rank() != b.result().rank() || !sizes.is_constant() || sizes.ints() != b.result().dims());
  return {expand(with_rank(x, b.result().rank()), b.result().dims())};
}

/// Long repeats are built from shorter ones, so that no Concat has more than a few parts.
ValueRef repeated(ValueRef x, int64_t axis, int64_t count) {
  constexpr int64_t most = 8;
  if (count <= most) return concat(ValueRefs(count, x), axis);
  ValueRefs parts(most, repeated(x, axis, count / most));
  parts.insert(parts.end(), count % most, x);
  return concat(parts, axis);
}

ValueRefs tile_as_concat(const Node&, Builder& b) {
  ValueRef x = b.input(0);
  const Dims repeats = b.input(1).ints();
  require(!std::ranges::contains(repeats, 0), "its result is empty");
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) x = repeated(x, axis, repeats[axis]);
  return {x};
}

ValueRefs tile_as_expand(const Node&, Builder& b) {
  ValueRef x = b.input(0);
  const Fact& repeats = b.input(1).fact();
  const Shape counts =
      repeats.contents ? Shape(repeats.contents->begin(), repeats.contents->end()) : Shape(b.input(1).ints());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (counts[axis] == 1) continue;
    const Expr outer = x.shape().part(0, axis).count(), inner = x.shape().part(axis, x.rank()).count();
    x = reshape(expand(reshape(x, Shape{outer, 1, inner}), Shape{outer, counts[axis], inner}),
                x.shape().with(axis, x.size(axis) * counts[axis]));
  }
  return {x};
}

}  // namespace

Rules layout_rules() {
  return {
      {"as-plain-reshape",
       {"Reshape", "Flatten", "Squeeze", "Unsqueeze"},
       exact,
       "Reshape with its sizes listed",
       as_plain_reshape},
      {"reshape-as-squeeze", {"Reshape"}, exact, "Squeeze", reshape_as_squeeze},
      {"reshape-as-gather", {"Reshape", "Squeeze"}, exact, "a Gather of its elements", reshape_as_gather},
      {"identity-as-arithmetic", {"Identity"}, exact, "Mul by 1", identity_as_arithmetic},
      {"identity-as-reshape", {"Identity"}, exact, "Reshape to the same shape", identity_as_reshape},
      {"transpose-in-steps", {"Transpose"}, exact, "swaps of two axes, at rank 4 or less", transpose_in_steps},
      {"depth-to-space-by-transpose", {"DepthToSpace"}, exact, "Reshape and Transpose", depth_to_space_by_transpose},
      {"space-to-depth-by-transpose", {"SpaceToDepth"}, exact, "Reshape and Transpose", space_to_depth_by_transpose},
      {"expand-as-tile", {"Expand"}, exact, "Tile", expand_as_tile},
      {"expand-as-mul", {"Expand"}, exact, "Mul by ones", expand_as_mul},
      {"expand-with-full-shape",
       {"Expand"},
       exact,
       "Expand at one rank, with every size listed",
       expand_with_full_shape},
      {"tile-as-concat", {"Tile"}, exact, "Concat of copies", tile_as_concat},
      {"tile-as-expand", {"Tile"}, exact, "Expand along a new axis", tile_as_expand},
  };
}

}  // namespace onnxfit

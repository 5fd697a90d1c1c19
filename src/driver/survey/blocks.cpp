// The layers of real networks, as PyTorch's exporters write them. Compilers look for these patterns in order to fuse
// them, and go wrong on the ones that are nearly what they expect.
// Draws are separate statements or lie within braces, as the order of a call's arguments differs between compilers.
#include <algorithm>
#include <numbers>

#include "driver/survey/program.hpp"

namespace onnxfit {
namespace {

using enum Type;

Variable image(Program& p) { return p.pick({f32}, 4, 4); }
Variable tokens(Program& p) { return p.pick({f32}, 3, 3); }
Variable features(Program& p) { return p.pick({f32}, 2, 4); }
Variable number(Program& p, double value) { return p.scalar(f32, value); }
Variable with(Program& p, const std::string& op, const Variable& x, double value) {
  return p.add(op, {x, number(p, value)});
}
Variable either_order(Program& p, const std::string& op, const Variable& a, const Variable& b) {
  return p.add(op, p.rng.between(0, 2) > 0 ? std::vector{a, b} : std::vector{b, a});
}
Variable reshaped(Program& p, const Variable& x, const Dims& dims) { return p.add("Reshape", {x, p.ints(dims)}); }
Variable permuted(Program& p, const Variable& x, const Dims& order) {
  return p.add(call("Transpose", {{"perm", order}}), {x});
}
Variable sliced(Program& p, const Variable& x, int64_t axis, int64_t begin, int64_t end, int64_t step = 1) {
  return p.add("Slice", {x, p.ints({begin}), p.ints({end}), p.ints({axis}), p.ints({step})});
}
Variable joined(Program& p, const std::vector<Variable>& parts, int64_t axis) {
  return p.add(call("Concat", {{"axis", axis}}), parts);
}
Variable mean(Program& p, const Variable& x, const Dims& axes) { return p.add("ReduceMean", {x, p.ints(axes)}); }
int64_t divisor_of(Program& p, int64_t size) {
  const int64_t divisor = p.rng.one_of({2, 2, 4, 3, 1});
  return size % divisor == 0 ? divisor : 1;
}
/// One weight for each position along the axis, with as few axes as broadcasting allows, or with all.
Variable weights_along(Program& p, const Variable& x, int64_t axis) {
  Dims dims(x.rank(), 1);
  dims[axis] = x.dims[axis];
  return p.weights(f32, Dims(dims.begin() + (p.rng.between(0, 2) > 0 ? axis : 0), dims.end()));
}
Variable scaled_and_shifted(Program& p, const Variable& x, int64_t axis) {
  const Variable scaled = either_order(p, "Mul", x, weights_along(p, x, axis));
  return p.rng.between(0, 3) > 0 ? either_order(p, "Add", scaled, weights_along(p, x, axis)) : scaled;
}

Variable gelu(Program& p, const Variable& x) {
  const Variable inner =
      p.rng.flip()
          ? p.add("Erf", {with(p, "Div", x, std::numbers::sqrt2)})
          : p.add("Tanh",
                  {with(p, "Mul", p.add("Add", {x, with(p, "Mul", with(p, "Pow", x, 3), 0.044715)}), 0.79788456)});
  const Variable gate = with(p, "Add", inner, 1);
  switch (p.rng.between(0, 2)) {
    case 0: return with(p, "Mul", p.add("Mul", {x, gate}), 0.5);
    case 1: return p.add("Mul", {with(p, "Mul", x, 0.5), gate});
    default: return p.add("Mul", {x, with(p, "Mul", gate, 0.5)});
  }
}

Variable activated(Program& p, const Variable& x) {
  switch (p.rng.between(0, 9)) {
    case 0: return x;
    case 1: return gelu(p, x);
    case 2: return either_order(p, "Mul", x, p.add("Sigmoid", {p.rng.flip() ? x : with(p, "Mul", x, 1.702)}));
    case 3: return p.add("Clip", {x, number(p, 0), number(p, 6)});
    case 4: return either_order(p, "Mul", x, p.add("HardSigmoid <alpha = 0.16666667>", {x}));
    case 5: return p.add("PRelu", {x, weights_along(p, x, 1)});
    case 6: return p.add("Mul", {x, p.add("Tanh", {p.add("Softplus", {x})})});
    default: return p.add(p.rng.one_of({"Relu", "Relu", "LeakyRelu", "HardSwish", "Gelu", "Elu"}), {x});
  }
}

Variable convolved(Program& p, const Variable& x, int64_t channels, int64_t size, int64_t groups = 1) {
  const size_t axes = x.rank() - 2;
  const int64_t stride = p.rng.one_of({1, 1, 1, 2}), dilation = size > 1 ? p.rng.one_of({1, 1, 1, 2}) : 1;
  Dims kernel(axes, size), pads(2 * axes);
  if (p.rng.between(0, 5) == 0) kernel[p.rng.between(0, axes - 1)] = 1;
  const int64_t manner = p.rng.between(0, 5);
  for (size_t i = 0; i < axes && manner > 0; ++i) {
    const int64_t reach = (kernel[i] - 1) * dilation;
    pads[i] = manner == 1 ? reach : reach / 2;
    pads[axes + i] = reach - pads[i];
  }
  Dims dims{channels, x.dims[1] / groups};
  dims.append_range(kernel);
  std::vector operands{x, p.weights(f32, dims)};
  if (p.rng.flip()) operands.push_back(p.weights(f32, {channels}));
  return p.add(
      call("Conv",
           {{"strides", Dims(axes, stride)}, {"dilations", Dims(axes, dilation)}, {"pads", pads}, {"group", groups}}),
      operands);
}

void convolution(Program& p) {
  const Variable x = p.pick({f32}, p.rng.one_of({3, 4, 4}), 4);
  const int64_t groups = p.rng.one_of({int64_t{1}, int64_t{1}, x.dims[1], divisor_of(p, x.dims[1])});
  const int64_t channels = groups == x.dims[1] ? groups * p.rng.one_of({1, 1, 2}) : groups * p.rng.one_of({1, 3, 4, 8});
  Variable y = convolved(p, x, channels, p.rng.one_of({1, 1, 2, 3, 3, 5, 7}), groups);
  if (p.rng.between(0, 3) == 0) y = scaled_and_shifted(p, y, 1);
  if (y.dims == x.dims && p.rng.flip()) y = either_order(p, "Add", y, x);
  activated(p, y);
}

void squeeze_and_excite(Program& p) {
  const Variable x = image(p), pooled = p.rng.flip() ? p.add("GlobalAveragePool", {x}) : mean(p, x, {2, 3});
  const Variable logits = convolved(p, activated(p, convolved(p, pooled, 4, 1)), x.dims[1], 1);
  either_order(p, "Mul", x, p.add(p.rng.flip() ? "Sigmoid" : "HardSigmoid <alpha = 0.16666667>", {logits}));
}

Variable projected(Program& p, const Variable& x, int64_t width) {
  const Variable product = p.add("MatMul", {x, p.weights(f32, {x.dims.back(), width})});
  return p.rng.between(0, 2) > 0 ? either_order(p, "Add", product, p.weights(f32, {width})) : product;
}

void feed_forward(Program& p) {
  const Variable x = features(p), wide = projected(p, x, p.rng.one_of({2, 8, 16, 24}));
  Variable hidden = wide;
  if (p.rng.between(0, 2) == 0) {
    hidden = p.add("Split <axis = -1, num_outputs = 2>", {wide}, 2);
    const Variable gate = p.last_result(1);
    hidden = p.add("Mul", {hidden, activated(p, gate)});
  }
  const Variable y = projected(p, activated(p, hidden), x.dims.back());
  if (p.rng.flip())
    either_order(p, "Add", p.rng.flip() ? y : either_order(p, "Mul", y, weights_along(p, y, y.rank() - 1)), x);
}

void normalization(Program& p) {
  const Variable x = features(p);
  const int64_t axis = p.rng.between(0, 2) > 0 ? x.rank() - 1 : 1, form = p.rng.between(0, 5);
  const Variable centred = form <= 1 ? p.add("Sub", {x, mean(p, x, {axis})}) : x;
  Variable y;
  if (form <= 2) {
    const Variable square = p.rng.flip() ? with(p, "Pow", centred, 2) : p.add("Mul", {centred, centred});
    const Variable root = p.add("Sqrt", {with(p, "Add", mean(p, square, {axis}), 0.01)});
    y = p.rng.flip() ? p.add("Div", {centred, root}) : p.add("Mul", {centred, p.add("Div", {number(p, 1), root})});
  } else if (form == 3) {
    const Variable norm = p.add("Clip", {p.add("ReduceL2", {x, p.ints({axis})}), number(p, 0.01)});
    y = p.add("Div", {x, p.rng.flip() ? norm : p.add("Expand", {norm, p.ints(x.dims)})});
  } else if (form == 4) {
    const int64_t groups = divisor_of(p, x.dims[1]);
    const Variable rows = reshaped(p, x, {0, groups, -1});
    const Variable ones = p.constant(Tensor::filled(f32, {groups}, 1)),
                   zeros = p.constant(Tensor::filled(f32, {groups}, 0));
    y = reshaped(p, p.add("InstanceNormalization", {rows, ones, zeros}), x.dims);
  } else {
    y = p.add("LayerNormalization", {x, p.weights(f32, {x.dims.back()}), p.weights(f32, {x.dims.back()})});
  }
  if (form != 5) scaled_and_shifted(p, y, form == 4 ? 1 : axis);
}

/// Rotary position embedding, by halves or by pairs.
Variable rotated(Program& p, const Variable& x) {
  const int64_t width = x.dims[3];
  Variable turned;
  if (p.rng.flip()) {
    turned = joined(p, {p.add("Neg", {sliced(p, x, 3, width / 2, width)}), sliced(p, x, 3, 0, width / 2)}, -1);
  } else {
    const auto column = [&](const Variable& part) { return p.add("Unsqueeze", {part, p.ints({-1})}); };
    const Variable odd = column(p.add("Neg", {sliced(p, x, 3, 1, width, 2)}));
    turned = reshaped(p, joined(p, {odd, column(sliced(p, x, 3, 0, width, 2))}, -1), x.dims);
  }
  const Dims table = p.rng.flip() ? Dims{x.dims[2], width} : Dims{1, 1, x.dims[2], width};
  return p.add("Add", {p.add("Mul", {x, p.weights(f32, table)}), p.add("Mul", {turned, p.weights(f32, table)})});
}

void attention(Program& p) {
  const Variable x = tokens(p);
  const int64_t batch = x.dims[0], length = x.dims[1], heads = p.rng.one_of({1, 2, 4}), width = p.rng.one_of({2, 4, 8});
  const bool is_packed = p.rng.flip(), folds_heads = p.rng.between(0, 4) == 0;
  const Variable packed =
      is_packed ? permuted(p, reshaped(p, projected(p, x, 3 * heads * width), {batch, length, 3, heads, width}),
                           {2, 0, 3, 1, 4})
                : x;
  std::vector<Variable> qkv;
  for (int part = 0; part < 3; ++part) {
    qkv.push_back(is_packed ? p.add("Gather", {packed, p.scalar(i64, part)})
                            : permuted(p, reshaped(p, projected(p, x, heads * width), {batch, length, heads, width}),
                                       {0, 2, 1, 3}));
  }
  if (p.rng.between(0, 3) == 0) qkv = {rotated(p, qkv[0]), rotated(p, qkv[1]), qkv[2]};
  for (Variable& part : qkv) part = folds_heads ? reshaped(p, part, {-1, length, width}) : part;
  Variable queries = qkv[0], keys = permuted(p, qkv[1], folds_heads ? Dims{0, 2, 1} : Dims{0, 1, 3, 2});
  const int64_t scaling = p.rng.between(0, 4);
  if (scaling <= 1) queries = with(p, "Mul", queries, 0.5);
  if (scaling == 1) keys = with(p, "Mul", keys, 0.5);
  Variable scores = p.add("MatMul", {queries, keys});
  if (scaling == 2) scores = with(p, p.rng.one_of({"Mul", "Div"}), scores, 1.5);
  if (scaling == 3) scores = p.add("Mul", {scores, weights_along(p, scores, scores.rank() - 3)});
  Dims mask = scores.dims;
  for (size_t axis = 0; axis + 1 < mask.size(); ++axis) mask[axis] = p.rng.flip() ? 1 : mask[axis];
  const int64_t masking = p.rng.between(0, 3);
  if (masking <= 1) scores = either_order(p, "Add", scores, p.some(f32, mask));
  if (masking == 2) scores = p.add("Where", {p.some(boolean, mask), scores, number(p, -10000)});
  const Variable mixed = p.add("MatMul", {p.add("Softmax <axis = -1>", {scores}), qkv[2]});
  reshaped(p, permuted(p, reshaped(p, mixed, {batch, heads, length, width}), {0, 2, 1, 3}), {batch, length, -1});
}

void tokens_of_image(Program& p) {
  const Variable x = image(p), y = permuted(p, reshaped(p, x, {x.dims[0], x.dims[1], -1}), {0, 2, 1});
  const Dims one{x.dims[0], 1, x.dims[1]};
  const Variable all = p.rng.flip() ? y : joined(p, {p.weights(f32, one), y}, 1);
  if (p.rng.flip()) p.add("Add", {all, p.weights(f32, {1, all.dims[1], all.dims[2]})});
}

void from_tokens(Program& p) {
  const Variable x = tokens(p);
  switch (p.rng.between(0, 3)) {
    case 0: p.add("Gather <axis = 1>", {x, p.scalar(i64, p.rng.between(-1, 0))}); break;
    case 1: sliced(p, x, 1, 1, x.dims[1]); break;
    case 2: p.add("ReduceMean <keepdims = 0>", {x, p.ints({1})}); break;
    default: reshaped(p, permuted(p, x, {0, 2, 1}), {x.dims[0], x.dims[2], divisor_of(p, x.dims[1]), -1});
  }
}

/// Windows, pixel and channel shuffles, shifts, and channels last.
void rearranging(Program& p) {
  const Variable x = image(p);
  const auto [n, c, h, w] = std::tuple(x.dims[0], x.dims[1], x.dims[2], x.dims[3]);
  const int64_t part = divisor_of(p, c), axis = p.rng.between(1, 3);
  switch (p.rng.between(0, 6)) {
    case 0: reshaped(p, permuted(p, reshaped(p, x, {n, c / 2, 2, h / 2, 2, w}), {0, 1, 3, 2, 4, 5}), {-1, 4, w}); break;
    case 1: reshaped(p, permuted(p, reshaped(p, x, {n, part, -1, h, w}), {0, 2, 1, 3, 4}), x.dims); break;
    case 2:
      p.add(p.rng.one_of({"DepthToSpace <blocksize = 2, mode = \"CRD\">", "SpaceToDepth <blocksize = 2>"}), {x});
      break;
    case 3: joined(p, {sliced(p, x, axis, 1, 99), sliced(p, x, axis, 0, 1)}, axis); break;
    case 4:
      joined(p, {sliced(p, sliced(p, x, 2, 0, h, 2), 3, 0, w, 2), sliced(p, sliced(p, x, 2, 1, h, 2), 3, 1, w, 2)}, 1);
      break;
    case 5:
      reshaped(p, p.add("Expand", {p.add("Unsqueeze", {x, p.ints({2})}), p.ints({n, c, 2, h, w})}), {n, 2 * c, h, w});
      break;
    default: permuted(p, activated(p, projected(p, permuted(p, x, {0, 2, 3, 1}), c)), {0, 3, 1, 2});
  }
}

void pyramid(Program& p) {
  const Variable x = image(p);
  const Variable small = p.add(p.rng.one_of({"MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]>",
                                             "AveragePool <kernel_shape = [2,2], strides = [2,2], ceil_mode = 1>",
                                             "AveragePool <kernel_shape = [3,3], pads = [1,1,1,1]>"}),
                               {x});
  const Variable large =
      p.add(p.rng.one_of({"Resize <coordinate_transformation_mode = \"asymmetric\", nearest_mode = \"floor\">",
                          "Resize <mode = \"linear\">", "Resize <mode = \"cubic\">",
                          "Resize <mode = \"linear\", coordinate_transformation_mode = \"align_corners\">"}),
            {small, Variable{}, Variable{}, p.ints(x.dims)});
  p.rng.flip() ? joined(p, {large, x}, 1) : p.add("Add", {large, x});
}

void embedding(Program& p) {
  const int64_t length = p.rng.one_of({1, 5, 16}), width = p.rng.one_of({4, 16});
  const Variable words = p.add("Gather", {p.weights(f32, {20, width}), p.input(i64, {1, length})});
  const Variable mask = p.add("Cast <to = 1>", {p.add("Unsqueeze", {p.input(i64, {1, length}), p.ints({2})})});
  p.add("Mul",
        {p.add("Add", {words, p.weights(f32, words.dims)}), p.rng.flip() ? mask : p.add("Sub", {number(p, 1), mask})});
}

void recurrence(Program& p) {
  const Variable x = tokens(p);
  const bool is_lstm = p.rng.flip();
  const int64_t ways = p.rng.between(1, 2), hidden = p.rng.one_of({2, 8}), gates = (is_lstm ? 4 : 3) * hidden;
  std::vector operands{x, p.weights(f32, {ways, gates, x.dims[2]}), p.weights(f32, {ways, gates, hidden}),
                       p.weights(f32, {ways, 2 * gates})};
  if (x.dims[0] > 8) throw Misfit{};
  if (p.rng.flip()) operands.append_range(std::array{Variable{}, p.some(f32, {ways, x.dims[1], hidden})});
  if (is_lstm && operands.size() > 4) operands.push_back(p.some(f32, operands.back().dims));
  std::string op =
      call(is_lstm ? "LSTM" : "GRU", {{"hidden_size", hidden}, {"direction", ways == 1 ? "forward" : "bidirectional"}});
  if (!is_lstm) op.insert(op.size() - 1, ", linear_before_reset = 1");
  reshaped(p, permuted(p, p.add(op, operands, p.rng.between(1, is_lstm ? 3 : 2)), {0, 2, 1, 3}), {0, 0, -1});
}

void head(Program& p) {
  const Variable x = features(p);
  const int64_t last = x.rank() - 1, size = x.dims[last];
  switch (p.rng.between(0, 4)) {
    case 0:
      p.add("Gemm <transB = 1>",
            {p.add("Flatten", {x}), p.weights(f32, {5, element_count(x.dims) / x.dims[0]}), p.weights(f32, {5})});
      break;
    case 1:
      joined(p,
             {p.add("Sigmoid", {sliced(p, x, last, 0, 2)}),
              with(p, "Mul", p.add("Tanh", {sliced(p, x, last, 2, size)}), 8)},
             last);
      break;
    case 2: p.add("GridSample", {image(p), p.add("Tanh", {reshaped(p, x, {1, 1, -1, 2})})}); break;
    case 3: with(p, "Add", with(p, "Mul", p.add("Sigmoid", {p.add("ReduceMean <keepdims = 0>", {x})}), 4), 1); break;
    default:
      p.add(call("Einsum", {{"equation", p.rng.one_of({"bij,bkj->bik", "bij,bik->bjk", "bij,bij->bi"})}}),
            {tokens(p), tokens(p)});
  }
}

/// Positions and counts, as they are worked out between float layers.
void whole_numbers(Program& p) {
  const Variable x = features(p), scaled = p.add("Clip", {with(p, "Mul", x, 8), number(p, -20), number(p, 20)});
  const Type type = p.rng.flip() ? i32 : i64;
  Variable count = p.add(call("Cast", {{"to", number_of(type)}}), {scaled});
  for (int64_t steps = p.rng.between(1, 2); steps > 0; --steps) {
    switch (p.rng.between(0, 4)) {
      case 0: count = p.add(p.rng.one_of({"Abs", "Neg", "Sign"}), {count}); break;
      case 1: count = p.add(p.rng.one_of({"ReduceMax", "ReduceMean", "ReduceSum"}), {count, p.ints({-1})}); break;
      case 2: count = p.add("CumSum", {count, p.scalar(i64, -1)}); break;
      default: {
        const Variable operand = p.scalar(type, p.rng.one_of({2, 3, 8, 10}));
        count = p.add(p.rng.one_of({"Add", "Div", "Div", "Max", "Mod", "Mul"}), {count, operand});
      }
    }
  }
  p.add("Cast <to = 1>", {count});
}

}  // namespace

Step any_block(Rng& rng) {
  // clang-format off
  return rng.one_of({convolution, convolution, convolution, squeeze_and_excite, feed_forward, normalization,
                     normalization, attention, attention, tokens_of_image, from_tokens, rearranging, rearranging, pyramid,
                     embedding, recurrence, head, whole_numbers});
  // clang-format on
}

}  // namespace onnxfit

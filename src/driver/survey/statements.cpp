// The kinds of statement that a random program is made of. Floats may leave an operator's domain; integers do not.
// Draws are separate statements or lie within braces, as the order of a call's arguments differs between compilers.
#include <algorithm>

#include "driver/survey/program.hpp"

namespace onnxfit {
namespace {

using enum Type;

Variable real(Program& p, int64_t lowest_rank = 0, int64_t highest_rank = 5) {
  return p.pick({f32}, lowest_rank, highest_rank);
}
Variable number(Program& p, int64_t lowest_rank = 0) {
  return p.rng.between(0, 3) > 0 ? real(p, lowest_rank) : p.pick({i32, i64}, lowest_rank);
}
Variable anything(Program& p, int64_t lowest_rank = 0) {
  return p.rng.between(0, 7) > 0 ? number(p, lowest_rank) : p.pick({boolean}, lowest_rank);
}
int64_t any_axis(Program& p, const Variable& x) { return p.rng.between(0, x.rank() - 1); }
int64_t either_way(Program& p, int64_t axis, const Variable& x) { return p.rng.flip() ? axis : axis - x.rank(); }

std::string word(Program& p, std::initializer_list<const char*> choices) { return p.rng.one_of(choices); }

/// A value that broadcasts with `x`.
Variable partner(Program& p, const Variable& x, Type type) {
  if (p.rng.flip()) return p.some(type, x.dims);
  Dims dims(x.dims.begin() + p.rng.between(0, x.rank()), x.dims.end());
  for (int64_t& size : dims) size = p.rng.flip() ? size : size == 1 ? 3 : 1;
  return p.some(type, dims);
}

Variable positive(Program& p, const Variable& x) { return p.add("Add", {p.add("Abs", {x}), p.scalar(x.type, 1)}); }

Variable bounded(Program& p, const Variable& x, double low, double high) {
  return p.add("Clip", {x, p.scalar(x.type, low), p.scalar(x.type, high)});
}

/// Into an axis of `size`: stored, an input, or computed from a float.
Variable indices(Program& p, const Dims& dims, int64_t size) {
  switch (p.rng.between(0, 2)) {
    case 0: return p.constant(Tensor::from_ints(i64, dims, p.rng.ints(element_count(dims), -size, size - 1)));
    case 1: return p.input(i64, dims);
    default: return p.add("Cast <to = 7>", {bounded(p, p.some(f32, dims), -size, size - 1)});
  }
}

void activation(Program& p) {
  const Variable x = real(p);
  p.add(word(p, {"Relu",
                 "LeakyRelu",
                 "Elu",
                 "Selu",
                 "Celu <alpha = 2.0>",
                 "Sigmoid",
                 "Tanh",
                 "HardSigmoid",
                 "HardSwish",
                 "Mish",
                 "Softplus",
                 "Softsign",
                 "Gelu",
                 "Gelu <approximate = \"tanh\">",
                 "Erf",
                 "Shrink",
                 "ThresholdedRelu",
                 "Atan",
                 "Asinh",
                 "Floor",
                 "Ceil",
                 "Round",
                 "Sin",
                 "Cos",
                 "Identity"}),
        {x});
}

void function_on_its_domain(Program& p) {
  const bool needs_positive = p.rng.flip();
  const Variable x = needs_positive ? positive(p, real(p)) : bounded(p, real(p), -0.9, 0.9);
  p.add(needs_positive ? word(p, {"Log", "Sqrt", "Reciprocal", "Acosh"})
                       : word(p, {"Exp", "Asin", "Acos", "Atanh", "Tan", "Sinh", "Cosh"}),
        {x});
}

// The ways in which real models come by infinities, NaN and the lowest float.
void special_values(Program& p) {
  const Variable x = real(p);
  const double fill = p.rng.one_of<double>({-infinity, std::numeric_limits<float>::lowest(), -1e9});
  switch (p.rng.between(0, 4)) {
    case 0: p.add(word(p, {"Log", "Sqrt", "Reciprocal"}), {x}); break;
    case 1: p.add("Exp", {p.add("Mul", {x, p.scalar(f32, 40)})}); break;
    case 2: p.add("Div", {x, p.add("Relu", {partner(p, x, f32)})}); break;
    case 3: p.add("Where", {p.add(word(p, {"IsNaN", "IsInf"}), {x}), p.scalar(f32, 0), x}); break;
    default: p.add("Where", {partner(p, x, boolean), p.scalar(f32, fill), x});
  }
}

void arithmetic(Program& p) {
  const Variable x = number(p), y = partner(p, x, x.type);
  const std::string op = word(p, {"Add", "Sub", "Mul", "Add", "Mul", "Min", "Max"});
  p.add(op, p.rng.flip() ? std::vector{x, y} : std::vector{y, x});
}

void other_arithmetic(Program& p) {
  const Variable x = number(p);
  switch (p.rng.between(0, 4)) {
    case 0: p.add(word(p, {"Neg", "Abs", "Sign"}), {x}); break;
    case 1: bounded(p, x, -1, 3); break;
    case 2: p.add("Pow", {positive(p, real(p)), p.scalar(f32, p.rng.one_of({2.0, 3.0, 0.5, -1.0, 1.7}))}); break;
    case 3: p.add("Div", {x, positive(p, partner(p, x, x.type))}); break;
    default: {
      const Variable divisor = p.scalar(x.type, p.rng.one_of({2, 3, 7, -3}));
      p.add(call("Mod", {{"fmod", x.type == f32 ? 1 : p.rng.between(0, 1)}}), {x, divisor});
    }
  }
}

Variable comparison(Program& p, const Variable& x) {
  const Variable y = partner(p, x, x.type);
  return p.add(word(p, {"Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"}), {x, y});
}

void logic(Program& p) {
  const Variable first = p.rng.flip() ? comparison(p, number(p)) : p.pick({boolean}),
                 second = partner(p, first, boolean);
  const std::string op = word(p, {"And", "Or", "Xor", "Not"});
  p.add(op, op == "Not" ? std::vector{first} : std::vector{first, second});
}

void choice(Program& p) {
  const Variable x = number(p);
  p.add("Where", {p.rng.flip() ? comparison(p, x) : partner(p, x, boolean), x, partner(p, x, x.type)});
}

void cast(Program& p) {
  const Variable x = anything(p), source = x.type == f32 ? bounded(p, x, -100, 100) : x;
  p.add(call("Cast", {{"to", number_of(p.rng.one_of({f32, f32, i32, i64, boolean}))}}), {source});
}

void reduction(Program& p) {
  const Variable x = number(p, 1);
  Dims axes = p.rng.permutation(x.rank());
  axes.resize(p.rng.between(1, x.rank()));
  axes[0] = either_way(p, axes[0], x);
  const std::string op = x.type == f32 ? word(p, {"Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"})
                                       : word(p, {"Sum", "Max", "Min"});
  p.add(call("Reduce" + op, {{"keepdims", p.rng.between(0, 1)}}), {x, p.ints(axes)});
}

void along_an_axis(Program& p) {
  const Variable x = real(p, 1);
  const int64_t at = any_axis(p, x), axis = either_way(p, at, x), flag = p.rng.between(0, 1),
                other = p.rng.between(0, 1);
  switch (p.rng.between(0, 4)) {
    case 0: p.add(call(word(p, {"Softmax", "LogSoftmax", "Hardmax"}), {{"axis", axis}}), {x}); break;
    case 1:
      p.add(call(word(p, {"ArgMax", "ArgMin"}), {{"axis", axis}, {"keepdims", flag}, {"select_last_index", other}}),
            {x});
      break;
    case 2:
      p.add(call("TopK", {{"axis", axis}, {"largest", flag}}), {x, p.ints({p.rng.between(1, x.dims[at])})}, 2);
      break;
    case 3:
      p.add(call("CumSum", {{"exclusive", flag}, {"reverse", other}}), {number(p, at + 1), p.scalar(i64, at)});
      break;
    default:
      p.add(call("LayerNormalization", {{"axis", axis}}), {x, p.weights(f32, Dims(x.dims.begin() + at, x.dims.end()))});
  }
}

void reshaping(Program& p) {
  const Variable x = anything(p, 1);
  const int64_t at = any_axis(p, x);
  Dims sizes = x.dims;
  switch (p.rng.between(0, 4)) {
    case 0: p.add(call("Transpose", {{"perm", p.rng.permutation(x.rank())}}), {x}); break;
    case 1: p.add(call("Flatten", {{"axis", at}}), {x}); break;
    case 2: p.add(x.dims[at] == 1 ? "Squeeze" : "Unsqueeze", {x, p.ints({at})}); break;
    case 3:
      p.add("Reshape", {x, p.add("Concat <axis = 0>", {p.ints({-1}), p.add(call("Shape", {{"start", at}}), {x})})});
      break;
    default:
      std::ranges::rotate(sizes, sizes.begin() + at);
      sizes[0] = -1;
      p.add("Reshape", {x, p.ints(sizes)});
  }
}

void slicing(Program& p) {
  const Variable x = anything(p, 1);
  const int64_t at = any_axis(p, x), size = x.dims[at], axis = either_way(p, at, x),
                step = p.rng.one_of({1, 1, 1, 2, -1, -2});
  Dims dims = x.dims;
  dims[at] = p.rng.between(1, 3);
  switch (p.rng.between(0, 2)) {
    case 0: p.add(call("Concat", {{"axis", axis}}), {p.some(x.type, dims), x, p.some(x.type, x.dims)}); break;
    case 1: p.add(call("Split", {{"axis", axis}, {"num_outputs", 2}}), {x}, 2); break;
    default:
      p.add("Slice",
            {x, p.ints({p.rng.between(-size, size - 1)}),
             p.ints({step * p.rng.between(size, std::max<int64_t>(size, 99))}), p.ints({axis}), p.ints({step})});
  }
}

void growing(Program& p) {
  const Variable x = number(p, 1);
  Dims pads = p.rng.ints(2 * x.rank(), 0, 2), sizes = x.dims;
  for (size_t i = 0; i < pads.size(); ++i) pads[i] = std::min(pads[i], x.dims[i % x.rank()] - 1);
  sizes.insert(sizes.begin(), 2);
  std::ranges::replace(sizes, 1, 3);
  switch (p.rng.between(0, 4)) {
    case 0: p.add("Pad", {x, p.ints(p.rng.ints(2 * x.rank(), -1, 1)), p.scalar(x.type, p.rng.between(0, 2))}); break;
    case 1: p.add(call("Pad", {{"mode", word(p, {"edge", "reflect"})}}), {x, p.ints(pads)}); break;
    case 2: p.add("Tile", {x, p.ints(p.rng.ints(x.rank(), 1, 2))}); break;
    case 3: p.add("Expand", {x, p.ints(sizes)}); break;
    default: p.add(call("Trilu", {{"upper", p.rng.between(0, 1)}}), {real(p, 2), p.scalar(i64, p.rng.between(-1, 1))});
  }
}

void gathering(Program& p) {
  const Variable x = number(p, 1);
  const int64_t at = any_axis(p, x), axis = either_way(p, at, x), depth = p.rng.between(1, x.rank());
  Dims dims = x.dims;
  dims[at] = p.rng.between(1, 4);
  switch (p.rng.between(0, 3)) {
    case 0:
      p.add(call("Gather", {{"axis", axis}}), {x, indices(p, p.rng.ints(p.rng.between(0, 2), 1, 3), x.dims[at])});
      break;
    case 1: p.add(call("GatherElements", {{"axis", axis}}), {x, indices(p, dims, x.dims[at])}); break;
    case 2:
      p.add("GatherND", {x, indices(p, {dims[at], depth}, *std::min_element(x.dims.begin(), x.dims.begin() + depth))});
      break;
    default: p.add("OneHot", {indices(p, dims, 4), p.scalar(i64, 4), p.weights(f32, {2})});
  }
}

void scattering(Program& p) {
  const Variable x = number(p, 1);
  const int64_t at = any_axis(p, x), count = p.rng.between(1, 3);
  const std::string reduction = word(p, {"none", "none", "add", "mul", "max", "min"});
  Dims dims = x.dims;
  if (p.rng.flip()) {
    dims[at] = count;
    p.add(call("ScatterElements", {{"axis", at}, {"reduction", reduction}}),
          {x, indices(p, dims, x.dims[at]), p.some(x.type, dims)});
    return;
  }
  const int64_t size = *std::min_element(dims.begin(), dims.begin() + at + 1);
  dims.erase(dims.begin(), dims.begin() + at);
  dims[0] = count;
  p.add(call("ScatterND", {{"reduction", reduction}}), {x, indices(p, {count, at + 1}, size), p.some(x.type, dims)});
}

void product(Program& p) {
  const Variable x = real(p, 1);
  const int64_t columns = p.rng.between(1, 5);
  if (x.rank() == 2 && p.rng.flip()) {
    p.add("Gemm <transB = 1, alpha = 0.5>", {x, p.some(f32, {columns, x.dims[1]}), p.some(f32, {columns})});
  } else {
    p.add("MatMul", {x, p.some(f32, {x.dims.back(), columns})});
  }
}

void layer(Program& p) {
  const Variable x = real(p, 3, 4);
  const int64_t spatial = x.rank() - 2, channels = x.dims[1], flag = p.rng.between(0, 1);
  const Dims kernel = p.rng.ints(spatial, 2, 3), strides = p.rng.ints(spatial, 1, 2),
             pads = p.rng.ints(2 * spatial, 0, 1);
  for (int64_t i = 0; i < spatial; ++i) {
    if (kernel[i] > x.dims[i + 2]) throw Misfit{};
  }
  const auto filters = [&](int64_t first, int64_t second) {
    Dims dims{first, second};
    dims.insert(dims.end(), kernel.begin(), kernel.end());
    return p.weights(f32, dims);
  };
  std::vector<double> scales(x.rank(), 1);
  for (int64_t i = 2; i < x.rank(); ++i) scales[i] = p.rng.one_of({0.5, 1.5, 2.0});
  switch (p.rng.between(0, 7)) {
    case 0:
      p.add(call("Conv", {{"strides", strides}, {"pads", pads}}), {x, filters(3, channels), p.weights(f32, {3})});
      break;
    case 1: p.add(call("Conv", {{"group", channels}, {"pads", pads}}), {x, filters(channels, 1)}); break;
    case 2: p.add(call("ConvTranspose", {{"strides", strides}, {"pads", pads}}), {x, filters(channels, 2)}); break;
    case 3:
      p.add(call("MaxPool", {{"kernel_shape", kernel}, {"strides", strides}, {"pads", pads}, {"ceil_mode", flag}}),
            {x});
      break;
    case 4:
      p.add(call("AveragePool",
                 {{"kernel_shape", kernel}, {"strides", strides}, {"pads", pads}, {"count_include_pad", flag}}),
            {x});
      break;
    case 5: p.add(word(p, {"GlobalAveragePool", "GlobalMaxPool"}), {x}); break;
    case 6: p.add("InstanceNormalization", {x, p.weights(f32, {channels}), p.weights(f32, {channels})}); break;
    default: {
      const std::string resize =
          call("Resize", {{"mode", word(p, {"nearest", "linear"})},
                          {"coordinate_transformation_mode", word(p, {"half_pixel", "asymmetric", "align_corners"})}});
      p.add(resize, {x, Variable{}, p.constant(Tensor::from_doubles(f32, {x.rank()}, scales))});
    }
  }
}

/// x[mask]
Variable selected_rows(Program& p, const Variable& x) {
  const Variable scores = p.some(f32, {x.dims[0]});
  const Variable mask = p.add("Greater", {scores, p.scalar(f32, 0)});
  return p.rng.flip() ? p.add("Compress <axis = 0>", {x, mask})
                      : p.add("GatherND", {x, p.add("Transpose", {p.add("NonZero", {mask})})});
}

void selection(Program& p) {
  const Variable x = real(p, 1), rows = selected_rows(p, x);
  switch (p.rng.between(0, 3)) {
    case 0: p.add("ReduceSum", {p.add("Sigmoid", {rows}), p.ints({0})}); break;
    case 1: p.add("Concat <axis = 0>", {rows, x}); break;
    case 2: p.add("Slice", {rows, p.ints({0}), p.ints({2})}); break;
    default: p.add("Mul", {rows, rows});
  }
}

// Operators before which the rows that are left out have to become something that never wins.
void ranked_selection(Program& p) {
  const Variable rows = selected_rows(p, real(p, 1));
  switch (p.rng.between(0, 2)) {
    case 0: p.add(word(p, {"ReduceMax", "ReduceMin", "ReduceLogSumExp"}), {rows, p.ints({0})}); break;
    case 1: p.add(word(p, {"Softmax <axis = 0>", "ArgMax", "ArgMin"}), {rows}); break;
    default: p.add("TopK <axis = 0>", {rows, p.ints({1})}, 2);
  }
}

}  // namespace

Step any_statement(Rng& rng) {
  // clang-format off
  return rng.one_of({activation, function_on_its_domain, arithmetic, arithmetic, other_arithmetic, logic, choice, cast,
                     reduction, along_an_axis, along_an_axis, reshaping, reshaping, slicing, slicing, growing, gathering,
                     gathering, scattering, product, layer, layer, selection});
  // clang-format on
}

Step any_special_statement(Rng& rng) { return rng.one_of({special_values, special_values, ranked_selection}); }

}  // namespace onnxfit

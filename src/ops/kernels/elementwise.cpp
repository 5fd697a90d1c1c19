// Arithmetic, comparisons and logic. Integers are computed in int64 and floats in double; storing the result wraps or
// rounds it, which for + - * / and Sqrt gives the very bits of computing in the narrow type.
#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "ops/kernels/kernels.hpp"

namespace onnxfit::kernels {
namespace {

using Int = int64_t;
using Bits = uint64_t;

Int divide(Int a, Int b) {
  expect(b != 0 && (b != -1 || a != std::numeric_limits<Int>::min()));
  return a / b;
}

Int truncated_mod(Int a, Int b) { return a - divide(a, b) * b; }

Int floored_mod(Int a, Int b) {
  const Int rest = truncated_mod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// A formula of one operand ignores the second. Null where the operator does not take such operands.
const std::unordered_map<std::string_view, Combiner>& formulas() {
  // clang-format off
  static const std::unordered_map<std::string_view, Combiner> all{
      {"Add", {[](Int a, Int b) -> Int { return Bits(a) + Bits(b); }, [](double a, double b) { return a + b; }}},
      {"Sum", {nullptr, [](double a, double b) { return a + b; }}},
      {"Sub", {[](Int a, Int b) -> Int { return Bits(a) - Bits(b); }, [](double a, double b) { return a - b; }}},
      {"Mul", {[](Int a, Int b) -> Int { return Bits(a) * Bits(b); }, [](double a, double b) { return a * b; }}},
      {"Div", {divide, [](double a, double b) { return a / b; }}},
      {"Pow", {nullptr, [](double a, double b) { return std::pow(a, b); }}},
      {"Min", {[](Int a, Int b) { return std::min(a, b); }, [](double a, double b) { return a < b || std::isnan(a) ? a : b; }}},
      {"Max", {[](Int a, Int b) { return std::max(a, b); }, [](double a, double b) { return a > b || std::isnan(a) ? a : b; }}},
      {"Equal", {[](Int a, Int b) -> Int { return a == b; }, [](double a, double b) -> double { return a == b; }}},
      {"Less", {[](Int a, Int b) -> Int { return a < b; }, [](double a, double b) -> double { return a < b; }}},
      {"Greater", {[](Int a, Int b) -> Int { return a > b; }, [](double a, double b) -> double { return a > b; }}},
      {"LessOrEqual", {[](Int a, Int b) -> Int { return a <= b; }, [](double a, double b) -> double { return a <= b; }}},
      {"GreaterOrEqual", {[](Int a, Int b) -> Int { return a >= b; }, [](double a, double b) -> double { return a >= b; }}},
      {"And", {[](Int a, Int b) { return a & b; }, nullptr}},
      {"Or", {[](Int a, Int b) { return a | b; }, nullptr}},
      {"Xor", {[](Int a, Int b) { return a ^ b; }, nullptr}},
      {"BitwiseAnd", {[](Int a, Int b) { return a & b; }, nullptr}},
      {"BitwiseOr", {[](Int a, Int b) { return a | b; }, nullptr}},
      {"BitwiseXor", {[](Int a, Int b) { return a ^ b; }, nullptr}},
      {"Not", {[](Int x, Int) -> Int { return x == 0; }, nullptr}},
      {"BitwiseNot", {[](Int x, Int) { return ~x; }, nullptr}},
      {"Neg", {[](Int x, Int) -> Int { return -Bits(x); }, [](double x, double) { return -x; }}},
      {"Abs", {[](Int x, Int) -> Int { return x < 0 ? -Bits(x) : x; }, [](double x, double) { return std::abs(x); }}},
      {"Sign", {[](Int x, Int) -> Int { return (x > 0) - (x < 0); }, [](double x, double) { return x > 0 ? 1 : x < 0 ? -1 : x; }}},
      {"Relu", {[](Int x, Int) { return x < 0 ? 0 : x; }, [](double x, double) { return x < 0 ? 0 : x; }}},
      {"Floor", {nullptr, [](double x, double) { return std::floor(x); }}},
      {"Ceil", {nullptr, [](double x, double) { return std::ceil(x); }}},
      {"Round", {nullptr, [](double x, double) { return std::nearbyint(x); }}},
      {"Reciprocal", {nullptr, [](double x, double) { return 1 / x; }}},
      {"Sqrt", {nullptr, [](double x, double) { return std::sqrt(x); }}},
      {"Exp", {nullptr, [](double x, double) { return std::exp(x); }}},
      {"Log", {nullptr, [](double x, double) { return std::log(x); }}},
      {"Sin", {nullptr, [](double x, double) { return std::sin(x); }}},
      {"Cos", {nullptr, [](double x, double) { return std::cos(x); }}},
      {"Tanh", {nullptr, [](double x, double) { return std::tanh(x); }}},
      {"Erf", {nullptr, [](double x, double) { return std::erf(x); }}},
      {"Sigmoid", {nullptr, [](double x, double) { return 1 / (1 + std::exp(-x)); }}},
      {"IsNaN", {nullptr, [](double x, double) -> double { return std::isnan(x); }}},
  };
  // clang-format on
  return all;
}

/// Borrows elements `begin` to `begin + count - 1`.
Tensor part_of(const Tensor& x, int64_t begin, int64_t count) {
  const size_t size = element_size(x.type());
  return {x.type(), {count}, x.bytes().subspan(begin * size, count * size), nullptr};
}

Tensor apply_to_vectors(Combiner formula, const Tensor& a, const Tensor& b, Type type) {
  if (is_float(a.type())) {
    expect(formula.reals != nullptr);
    std::vector<double> values = a.doubles();
    std::ranges::transform(values, b.doubles(), values.begin(), formula.reals);
    return Tensor::from_doubles(type, a.dims(), values);
  }
  expect(formula.ints != nullptr && is_float(b.type()) == is_float(a.type()));
  Dims values = exact_ints(a);
  std::ranges::transform(values, exact_ints(b), values.begin(), formula.ints);
  return Tensor::from_ints(type, a.dims(), values);
}

/// Large weights go a piece at a time, so that they are never all held as doubles.
Tensor apply(Combiner formula, const Tensor& a, const Tensor& b, const Dims& dims, Type type) {
  constexpr int64_t piece = 1 << 14;
  expect(is_numeric(a.type()) && is_numeric(b.type()) && is_numeric(type));
  const Tensor left = broadcast_to(a, dims), right = broadcast_to(b, dims);
  const int64_t count = left.count();
  if (count <= piece) return apply_to_vectors(formula, left, right, type);
  std::vector<std::byte> bytes;
  bytes.reserve(count * element_size(type));
  for (int64_t begin = 0; begin < count; begin += piece) {
    const int64_t length = std::min(piece, count - begin);
    const Tensor done = apply_to_vectors(formula, part_of(left, begin, length), part_of(right, begin, length), type);
    bytes.insert(bytes.end(), done.bytes().begin(), done.bytes().end());
  }
  return {type, dims, std::move(bytes)};
}

Tensors apply_in_turn(const Call& call, Combiner formula) {
  const Dims dims = call.result_dims();
  if (!call.has(1))
    return {call.node.op == "Sum" ? call[0] : apply(formula, call[0], call[0], dims, call.result_type())};
  Tensor result = call[0];
  for (size_t i = 1; i < call.node.inputs().size(); ++i)
    result = apply(formula, result, call[i], dims, call.result_type());
  return {result};
}

Tensors by_formula(const Call& call) { return apply_in_turn(call, combiner_of(call.node.op)); }

Tensors mod(const Call& call) {
  if (call.attr("fmod") == 0) return apply_in_turn(call, {floored_mod, nullptr});
  return apply_in_turn(call, {truncated_mod, [](double a, double b) { return std::fmod(a, b); }});
}

Tensors bit_shift(const Call& call) {
  const Range amounts = call.numeric(1).range();
  expect(amounts.low >= 0 && amounts.high < bits_of(call[0].type()));
  if (call.node.attr<std::string>("direction") == "LEFT") {
    return apply_in_turn(call, {[](Int a, Int b) -> Int { return Bits(a) << b; }, nullptr});
  }
  return apply_in_turn(call, {[](Int a, Int b) { return a >> b; }, nullptr});
}

Tensors clip(const Call& call) {
  Tensor x = call[0];
  if (call.has(1)) x = apply(combiner_of("Max"), x, call[1], x.dims(), x.type());
  if (call.has(2)) x = apply(combiner_of("Min"), x, call[2], x.dims(), x.type());
  return {x};
}

/// A float that an integer type does not hold has no defined result.
Tensors cast(const Call& call) {
  const Type type = call.result_type();
  if (call[0].type() == type) return {call[0]};
  const Tensor& x = call.numeric(0);
  expect(is_numeric(type));
  if (is_float(x.type()) && is_integer(type)) {
    const double limit = std::ldexp(1, bits_of(type) - (is_signed(type) ? 1 : 0));
    for (const double value : x.doubles()) expect(value < limit && std::trunc(value) >= (is_signed(type) ? -limit : 0));
  }
  return {x.cast(type)};
}

/// Integers narrower than a byte are unpacked, low bits first.
Tensor quantized_as_floats(const Tensor& x) {
  if (bits_of(x.type()) >= 8 || is_float(x.type())) {
    expect(is_numeric(x.type()));
    return x.cast(Type::f32);
  }
  expect(is_integer(x.type()));
  const int bits = bits_of(x.type()), span = 1 << bits;
  const int first_negative = is_signed(x.type()) ? span / 2 : span;
  std::vector<std::byte> bytes(x.count());
  for (size_t i = 0; i < bytes.size(); ++i) {
    const int value = (std::to_integer<int>(x.bytes()[i * bits / 8]) >> (i * bits % 8)) & (span - 1);
    bytes[i] = static_cast<std::byte>(value < first_negative ? value : value - span);
  }
  return Tensor(Type::i8, x.dims(), std::move(bytes)).cast(Type::f32);
}

Tensors dequantize(const Call& call) {
  const Dims& dims = call[0].dims();
  const int64_t block = call.attr("block_size");
  const auto spread = [&](const Tensor& parameter) {
    if (parameter.count() == 1) return parameter.reshaped({});
    const int64_t axis = from_front(call.attr("axis", 1), std::ssize(dims));
    if (block == 0) {
      Dims along(dims.size(), 1);
      along[axis] = parameter.count();
      return parameter.reshaped(along);
    }
    expect(block > 0 && parameter.rank() == std::ssize(dims));
    Dims blocks = sequence(0, dims[axis]);
    for (int64_t& position : blocks) position /= block;
    return take_along(parameter, axis, blocks);
  };
  Tensor x = quantized_as_floats(call[0]);
  if (call.has(2)) x = apply(combiner_of("Sub"), x, spread(quantized_as_floats(call[2])), dims, Type::f32);
  return {apply(combiner_of("Mul"), x, spread(call.numeric(1)), dims, call.result_type())};
}

}  // namespace

Combiner combiner_of(std::string_view op) { return formulas().at(op); }

Dims exact_ints(const Tensor& x) {
  Dims values = x.ints();
  if (x.type() == Type::u64) expect(std::ranges::all_of(values, [](Int value) { return value >= 0; }));
  return values;
}

double rounded_to(Type type, double value) {
  if (type == Type::f32) return static_cast<float>(value);
  return type == Type::f64 ? value : Tensor::filled(type, {}, value).double_at(0);
}

Kernels elementwise_kernels() {
  Kernels kernels{{"Mod", mod},   {"BitShift", bit_shift}, {"Clip", clip},
                  {"Cast", cast}, {"CastLike", cast},      {"DequantizeLinear", dequantize}};
  for (const auto& [op, formula] : formulas()) kernels.push_back({op, by_formula});
  return kernels;
}

}  // namespace onnxfit::kernels

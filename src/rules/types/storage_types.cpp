#include <algorithm>
#include <unordered_set>

#include "ops/schema.hpp"
#include "ops/traits.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/materialization.hpp"
#include "rules/types/types.hpp"

namespace onnxfit {
namespace {

/// What an operator does with the numbers of its data operands.
enum class Handling : uint8_t {
  other,
  selects,     ///< Moves, picks or compares them. Any type that holds them will do.
  ring,        ///< Adds and multiplies. Any type that also holds the results will do.
  as_integer,  ///< Rounds or looks at bits, so another integer type will do.
};

Handling handling_of(const Node& node) {
  using Names = std::unordered_set<std::string_view>;
  // clang-format off
  static const Names selects = {
      "ArgMax", "ArgMin", "CenterCropPad", "Clip", "Compress", "Concat", "DepthToSpace", "Equal", "Expand", "Gather",
      "GatherElements", "GatherND", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Max", "MaxPool",
      "Min", "NonZero", "OneHot", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "ReverseSequence", "Shape", "Sign",
      "Size", "Slice", "SpaceToDepth", "Split", "Tile", "TopK", "Transpose", "Trilu", "Unique", "Where"};
  static const Names ring = {
      "Abs", "Add", "CumSum", "Einsum", "MatMul", "Mul", "Neg", "ReduceL1", "ReduceProd", "ReduceSum",
      "ReduceSumSquare", "Sub", "Sum"};
  // clang-format on
  static const Names as_integer = {"BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Mod", "Range"};
  if (node.op.starts_with("Scatter")) {
    return node.attr<std::string>("reduction", "none") == "none" ? Handling::selects : Handling::ring;
  }
  if (selects.contains(node.op)) return Handling::selects;
  if (ring.contains(node.op)) return Handling::ring;
  return as_integer.contains(node.op) ? Handling::as_integer : Handling::other;
}

size_t data_position(const Node& node) { return node.is("Where") ? 1 : node.is("OneHot") ? 2 : 0; }

/// The operands that have the type of the data by definition, and not by chance as int64 indices may.
std::vector<size_t> data_operands(const Node& node, const Schema& schema) {
  std::vector<size_t> positions;
  const std::string_view variable = schema.input(data_position(node))->type_variable;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.input(i) != nullptr && schema.input(i) != nullptr && schema.input(i)->type_variable == variable) {
      positions.push_back(i);
    }
  }
  return positions;
}

const Schema* plain_schema(const Node& node) {
  if (!node.domain.empty() || !node.subgraphs().empty() || node.input(data_position(node)) == nullptr) return nullptr;
  return node.input(data_position(node))->fact.container == Container::tensor ? newest_schema(node.op) : nullptr;
}

/// The result of the same operator in another type, back in the original's.
ValueRef restored(ValueRef result, const Fact& original, Handling handling) {
  if (result.type() == original.type) return result;
  const Range everything = Range::of(original.type);
  const Range exact = result.builder().options().exact_in(result.type());
  const bool is_bounded = original.range().low > everything.low || original.range().high < everything.high;
  if (handling == Handling::selects || is_bounded) {
    require(original.range().within(exact), "cannot show that the results fit the other type");
    return carry(promise(result, original.range()), original.type);
  }
  // The original may wrap around. A wider integer type agrees with it modulo its size.
  require(is_integer(result.type()) && bits_of(result.type()) > bits_of(original.type),
          "cannot show that the results fit the other type; bounds from --assume may");
  return cast(result, original.type);
}

/// A constant that only bounds or fills, such as Clip's INT64_MAX, need not fit: the data never reach it.
ValueRef carried_operand(const Node& node, size_t position, ValueRef operand, Type storage_type) {
  const bool is_bound = node.is("Clip") && position > 0 && operand.is_constant();
  if (!is_bound) return carry(operand, storage_type);
  const Range data = node.input(0)->fact.range();
  const double highest = node.input(1) != nullptr ? std::max(data.high, node.input(1)->fact.range().high) : data.high;
  const double bound = position == 1 ? std::max(operand.number(), data.low) : std::min(operand.number(), highest);
  return carry(operand.builder().scalar(operand.type(), bound), storage_type);
}

// Add<int64>(a, b)  ->  int64(Add<int32>(int32(a), int32(b))), where the ranges allow
template <Type storage_type>
ValueRefs whole_numbers_as(const Node& node, Builder& b) {
  const Schema* schema = plain_schema(node);
  const Handling handling = schema != nullptr ? handling_of(node) : Handling::other;
  if (handling == Handling::other) return {};
  const Type type = node.input(data_position(node))->fact.type;
  if (type == storage_type || !schema->input(data_position(node))->allows(storage_type)) return {};
  if (!is_integer(type) && !(type == Type::boolean && handling == Handling::selects)) return {};
  if (handling == Handling::as_integer && !is_integer(storage_type)) return {};

  ValueRefs operands = b.all_inputs();
  for (const size_t i : data_operands(node, *schema)) operands[i] = carried_operand(node, i, operands[i], storage_type);
  ValueRefs results = b.repeat(node, operands);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.is_used(i)) results[i] = restored(results[i], node.output(i)->fact, handling);
  }
  return results;
}

ValueRef as_float(ValueRef x) { return x.fact().shape ? materialize(x, Type::f32, x.shape()) : cast(x, Type::f32); }

// A double is rounded on its way in. A float16 is rounded on its way out, as the original would.
ValueRefs floats_as_float(const Node& node, Builder& b) {
  if (plain_schema(node) == nullptr || node.op.starts_with("Cast") || node.is("BitCast")) return {};
  const auto is_other_float = [](Type type) { return type == Type::f64 || type == Type::f16 || type == Type::bf16; };
  if (std::ranges::none_of(b.all_inputs(), [&](ValueRef x) { return x && is_other_float(x.fact().type); })) return {};

  ValueRefs operands = b.all_inputs();
  for (ValueRef& operand : operands) {
    if (!operand || !is_other_float(operand.fact().type)) continue;
    const Range range = operand.range();
    const bool holds_large_integers = range.whole && std::isfinite(range.magnitude()) && !operand.is_constant() &&
                                      !range.within(Range::exact_in(Type::f32));
    require(!holds_large_integers, "would round whole numbers that a double holds");
    operand = as_float(operand);
  }
  ValueRefs results = b.repeat(node, operands);
  for (size_t i = 0; i < results.size(); ++i) {
    const Type type = node.output(i)->fact.type;
    if (!node.is_used(i) || results[i].type() == type) continue;
    results[i] = results[i].fact().shape ? materialize(results[i], type, results[i].shape()) : cast(results[i], type);
  }
  return results;
}

// Cast<double>(x)  ->  double(Cast<float>(x)).   Cast<int64>(x)  ->  int64(Cast<int32>(x)), where the result fits.
ValueRefs cast_to_narrower(const Node& node, Builder& b) {
  const ValueRef x = b.input(0), y = b.result();
  if (node.is_materialization) return {};
  if (x.type() == Type::f64 && is_float(y.type())) return {cast(as_float(x), y.type())};
  if (x.type() == Type::f64) return {b.repeat(node, {as_float(x)})};
  if (y.type() == Type::f64) return {materialize(cast(x, Type::f32), Type::f64, y.shape())};
  if (!is_integer(y.type()) || y.type() == Type::i32 || x.type() == Type::i32) return {};
  const bool is_bounded = y.range().low > Range::of(y.type()).low || y.range().high < Range::of(y.type()).high;
  require(y.range().within(Range::of(Type::i32)) && (is_bounded || is_float(x.type())),
          "cannot show that the results fit int32; bounds from --assume may");
  return {carry(promise(cast(x, Type::i32), y.range()), y.type())};
}

// Cast<float>(x:int64)  ->  Cast<float>(int32(x)), or nothing at all where x is carried as a float already
ValueRefs cast_from_carrier(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  if (node.is_materialization || !is_integer(x.type())) return {};
  const Value* head = behind_materializations(x.value());
  if (is_float(head->fact.type) && is_float(b.result().type())) return {cast(carry(x, Type::f32), b.result().type())};
  return x.type() == Type::i32 ? ValueRefs() : b.repeat(node, {carry(x, Type::i32)});
}

// Gather(x, i:int64)  ->  Gather(x, int32(i)), and the other way round
ValueRefs indices_in_other_width(const Node& node, Builder& b) {
  ValueRefs operands = b.all_inputs();
  ValueRef& indices = operands[1];
  if (indices.type() == Type::i64) {
    indices = carry(valid_indices(indices, operands[0].size(node.attr<int64_t>("axis"))), Type::i32);
  } else {
    indices = carry(indices, Type::i64);
  }
  return b.repeat(node, operands);
}

}  // namespace

Rules storage_type_rules() {
  using enum Exactness;
  return {
      {"whole-numbers-as-int32", {}, exact, "the same operator on int32", whole_numbers_as<Type::i32>},
      {"whole-numbers-as-float", {}, exact, "the same operator on floats", whole_numbers_as<Type::f32>},
      {"whole-numbers-as-int64", {}, exact, "the same operator on int64", whole_numbers_as<Type::i64>},
      {"floats-as-float", {}, rounding, "the same operator on 32-bit floats", floats_as_float},
      {"cast-to-narrower", {"Cast"}, rounding, "a Cast by way of a 32-bit type", cast_to_narrower},
      {"cast-from-carrier", {"Cast"}, exact, "a Cast from a 32-bit type", cast_from_carrier},
      {"indices-in-other-width",
       {"Gather", "GatherElements", "ScatterElements"},
       exact,
       "the same operator with indices of the other integer type",
       indices_in_other_width},
  };
}

}  // namespace onnxfit

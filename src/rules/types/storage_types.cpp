#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/definition.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/materialization.hpp"
#include "rules/types/types.hpp"

namespace onnxfit {
namespace {

/// The type of the operand that it works on, for an operator of ONNX on plain tensors.
std::optional<Type> data_type_of(const Node& node) {
  const OpDefinition& definition = definition_of(node);
  const Value* data = node.input(definition.data);
  if (!node.domain.empty() || definition.schema == nullptr || !node.subgraphs().empty()) return std::nullopt;
  return data != nullptr && data->fact.container == Container::tensor ? std::optional(data->fact.type) : std::nullopt;
}

/// The result of the same operator in another type, back in the original's.
ValueRef restored(ValueRef result, const Fact& original, bool selects) {
  if (result.type() == original.type) return result;
  const Range everything = Range::of(original.type);
  const Range exact = result.builder().options().exact_in(result.type());
  const bool is_bounded = original.range().low > everything.low || original.range().high < everything.high;
  if (selects || is_bounded) {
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
  const auto type = data_type_of(node);
  if (!type || type == storage_type || !has_trait(node, Trait::selects | Trait::ring | Trait::integral)) return {};
  if (const OpDefinition& op = definition_of(node); !op.schema->input(op.data)->allows(storage_type)) return {};
  const bool selects = has_trait(node, Trait::selects);
  if (!is_integer(*type) && !(type == Type::boolean && selects)) return {};
  if (has_trait(node, Trait::integral) && !is_integer(storage_type)) return {};

  ValueRefs operands = b.all_inputs();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] && is_data_operand(node, i)) operands[i] = carried_operand(node, i, operands[i], storage_type);
  }
  ValueRefs results = b.repeat(node, operands);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.is_used(i)) results[i] = restored(results[i], node.output(i)->fact, selects);
  }
  return results;
}

ValueRef as_float(ValueRef x) { return x.fact().shape ? materialize(x, Type::f32, x.shape()) : cast(x, Type::f32); }

/// Whether it may take a double far past the largest float, or far below the least.
bool may_leave_range_of_float(const Node& node) {
  const bool is_power = node.is("Exp") || node.is("Pow") || node.is("Sinh") || node.is("Cosh") ||
                        node.is("ReduceProd") || node.is("ReduceSumSquare") || node.is("CumProd") ||
                        (node.is("Mul") && !node.input(0)->is_constant() && !node.input(1)->is_constant());
  const bool may_vanish =
      node.is("Exp") && node.input(0)->fact.range().low < std::log(std::numeric_limits<float>::min());
  return is_power && (may_vanish || node.output()->fact.range().magnitude() > largest_of(Type::f32));
}

bool may_bring_back(const Node& node) {
  return node.is("Log") || node.is("Sqrt") || node.is("Pow") || node.is("Reciprocal") ||
         (node.is("Div") && !node.input(1)->is_constant());
}

enum class Towards : uint8_t { producers, readers };

/// Whether a few steps through doubles lead from `node` to one that passes `test`.
bool leads_to(const Node& node, Towards way, bool (*test)(const Node&), int steps = 6) {
  const auto is_found = [&](const Node* next) {
    const bool gives_double = next != nullptr && !next->outputs().empty() && next->output()->fact.type == Type::f64;
    return gives_double && (test(*next) || (steps > 1 && leads_to(*next, way, test, steps - 1)));
  };
  if (way == Towards::readers) return std::ranges::any_of(node.output()->uses(), is_found, &Use::node);
  return std::ranges::any_of(node.inputs(), [&](const Value* x) { return x != nullptr && is_found(x->producer()); });
}

void require_range_of_float(const Node& node) {
  constexpr double least = std::numeric_limits<float>::min(), largest = std::numeric_limits<float>::max();
  for (const Value* operand : node.inputs()) {
    if (operand == nullptr || operand->fact.type != Type::f64 || !operand->is_constant()) continue;
    // Among weights a tiny one is as good as 0, and a bound that is too large still bounds.
    const Range range = operand->fact.constant->range();
    require(range.magnitude() == 0 || range.magnitude() >= least, "has a constant that is too small for a float");
    require(
        range.magnitude() <= largest || std::isinf(range.magnitude()) || (node.is("Clip") && operand != node.input(0)),
        "has a constant that is too large for a float");
  }
  // An overflow that stays one is the infinity that the last Cast to float would have made of it anyway.
  if (node.output()->fact.type != Type::f64) return;
  require(!(may_leave_range_of_float(node) && leads_to(node, Towards::readers, may_bring_back)) &&
              !(may_bring_back(node) && leads_to(node, Towards::producers, may_leave_range_of_float)),
          "its doubles may be beyond the range of a float on their way");
}

// A double is rounded on its way in. A float16 is rounded on its way out, as the original would.
ValueRefs floats_as_float_roughly(const Node& node, Builder& b) {
  if (!data_type_of(node) || has_trait(node, Trait::converts) || node.is("BitCast")) return {};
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

ValueRefs floats_as_float(const Node& node, Builder& b) {
  ValueRefs results = floats_as_float_roughly(node, b);
  if (!results.empty()) require_range_of_float(node);
  return results;
}

ValueRefs doubles_as_float_roughly(const Node& node, Builder& b) {
  const auto is_double = [](ValueRef x) { return x && x.fact().type == Type::f64; };
  return std::ranges::any_of(b.all_inputs(), is_double) ? floats_as_float_roughly(node, b) : ValueRefs();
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
      {"doubles-as-float-roughly",
       {},
       approximate,
       "the same operator on floats, which may overflow",
       doubles_as_float_roughly},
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

// Rules that keep an operator and change only how it sits in the graph, for compilers that stumble over that.
#include <ranges>

#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

// f(x)  ->  f(Identity(x)), where x is an input of the model
ValueRefs behind_identity(const Node& node, Builder& b) {
  if (!node.subgraphs().empty() || node.is("Identity") || node.is_materialization) return {};
  ValueRefs operands = b.all_inputs();
  const auto is_input = [](ValueRef x) {
    return x && x.value()->is_input() && x.fact().container == Container::tensor;
  };
  const auto input = std::ranges::find_if(operands, is_input);
  if (input == operands.end()) return {};
  *input = b.op("Identity", {*input});
  return b.repeat(node, operands);
}

// f(x)  ->  f(x + Clip(x, 0, 0)).   Compilers drop an Identity, or a product with 1, and then fuse what it stood
// between. They do not see through this sum. Where x is NaN, so is the sum.
ValueRefs behind_sum(const Node& node, Builder& b) {
  ValueRefs operands = b.all_inputs();
  // Of a Concat's parts it takes one that is given twice, and else the first.
  const auto twice = std::ranges::find_if(node.inputs(), [&](const Value* operand) {
    return node.is("Concat") && std::ranges::count(node.inputs(), operand) > 1;
  });
  const ValueRef x = twice == node.inputs().end() ? operands[0] : b.ref(*twice);
  if (x.is_constant() || x.fact().container != Container::tensor || !is_numeric(x.type()) ||
      x.type() == Type::boolean || node.is_materialization)
    return {};
  const Node* sum = x.value()->produced_by("Add");
  if (sum != nullptr && sum->input(1)->producer() != nullptr &&
      std::ranges::contains(sum->input(1)->producer()->inputs(), sum->input(0)))
    return {};
  const ValueRef zero = b.scalar(x.type(), 0);
  const ValueRef same = b.op("Add", {x, is_float(x.type()) ? b.op("Clip", {x, zero, zero}) : b.op("Sub", {x, x})});
  std::ranges::replace_if(operands, [&](ValueRef operand) { return operand && operand.value() == x.value(); }, same);
  return node.is("Identity") ? ValueRefs{same} : b.repeat(node, operands);
}

// y = f(x)  ->  y = Reshape(Max(v, v)), where v is f(x) as a vector and y is an output of the model. A converter that
// changes layouts has to restore the model's own for that, and drops no Max as it would an Identity.
ValueRefs output_through_vector(const Node& node, Builder& b) {
  const auto is_laid_out_output = [](const Value* result) { return result->is_output() && result->fact.rank() > 2; };
  if (!node.subgraphs().empty() || node.graph()->is_draft() || std::ranges::none_of(node.outputs(), is_laid_out_output))
    return {};
  ValueRefs results = b.repeat(node, b.all_inputs());
  for (auto [result, original] : std::views::zip(results, node.outputs())) {
    if (!is_laid_out_output(original)) continue;
    const ValueRef elements = flatten(result);
    result = reshape(b.op(result.type() == Type::boolean ? "Or" : "Max", {elements, elements}), result.shape());
  }
  return results;
}

// x * 0  ->  x - x, which is NaN for the same x.
ValueRefs product_with_zeros_as_sub(const Node&, Builder& b) {
  auto [x, zeros] = b.inputs<2>();
  if (x.is_constant()) std::swap(x, zeros);
  only_if(!x.is_constant() && zeros.is_constant() && zeros.constant().uniform() == 0);
  return {expand(b.op("Sub", {x, x}), b.result().shape())};
}

// A state that nothing reads is tied to a result that something does:  Y  ->  Y + (Y_h < Y_h), which is 0 for NaN too.
// One step of Y has the shape of a state, so an unread Y is tied in through that.
ValueRefs recurrent_with_all_results(const Node& node, Builder& b) {
  const size_t count = node.is("LSTM") ? 3 : 2;
  const Dims positions = sequence(0, count);
  const auto is_read = [&](int64_t position) { return node.is_used(position); };
  if (std::ranges::all_of(positions, is_read) || !node.is_used() || node.attr<int64_t>("layout") != 0) return {};

  ValueRefs results = b.op_with_outputs(count, node.op, b.all_inputs(), node.attributes);
  ValueRef& anchor = results[*std::ranges::find_if(positions, is_read)];
  for (const int64_t position : positions) {
    if (is_read(position)) continue;
    const ValueRef state = position == 0 ? pick(results[0], 0, 0) : results[position];
    anchor = anchor + cast(less(state, state), state.type());
  }
  results.resize(node.outputs().size());
  return results;
}

// LSTM(x)  ->  LSTM(Max(x, x)), where x has other readers. Each of several layers gets a Max of another length, so that
// no compiler merges their copies again.
ValueRefs recurrent_on_copy(const Node& node, Builder& b) {
  const auto& uses = node.input(0)->uses();
  only_if(uses.size() > 1);
  const auto layers =
      std::ranges::count_if(uses, [](const Use& use) { return use.node->attributes.has("hidden_size"); });
  ValueRefs operands = b.all_inputs();
  operands[0] = b.op("Max", ValueRefs(layers + 1, operands[0]));
  return b.repeat(node, operands);
}

// c / x  ->  (Clip(x, 0, 0) + c) / x.   Where x is NaN, so is the quotient either way.
ValueRefs dividend_from_divisor(const Node&, Builder& b) {
  const auto [dividend, divisor] = b.inputs<2>();
  if (!dividend.is_constant() || divisor.is_constant() || !is_float(divisor.type())) return {};
  const Range range = dividend.range();
  const bool is_one_number = range.low == range.high && dividend.count() == 1 && dividend.rank() <= divisor.rank();
  const ValueRef level = b.scalar(divisor.type(), is_one_number ? range.low : 0);
  const ValueRef flat = b.op("Clip", {divisor, level, level});
  return {b.op("Div", {is_one_number ? flat : flat + dividend, divisor})};
}

// x / (1 - flag)  ->  x * (1 + (2^100 flag)^2), which gets its infinity from an overflow and divides by no zero.
ValueRefs division_by_flag_as_mul(const Node& node, Builder& b) {
  const auto [dividend, divisor] = b.inputs<2>();
  const Node* difference = node.input(1)->produced_by("Sub");
  // One less a number is never -0, which would turn the sign.
  only_if(difference != nullptr && difference->input(0)->fact.range().low > 0);
  only_if(divisor.type() == Type::f32 && !b.options().half_floats && divisor.range().within({0, 1, true}));
  const ValueRef large = (1 - divisor) * 0x1p100;
  return {dividend * (large * large + 1)};
}

// x + c  ->  x + Max(Min(x, c), c), which no compiler can take for x + 0.   Where x is NaN, so is the sum either way.
ValueRefs addend_from_operand(const Node& node, Builder& b) {
  ValueRefs operands = b.all_inputs();
  only_if(is_float(operands[0].type()) && operands[0].is_constant() != operands[1].is_constant());
  const size_t stored = operands[0].is_constant() ? 0 : 1;
  only_if(operands[stored].range().low == operands[stored].range().high);
  operands[stored] = maximum(minimum(operands[1 - stored], operands[stored]), operands[stored]);
  return b.repeat(node, operands);
}

// Concat(a[2,1,8], b[2,5,8], axis 1)  ->  Concat(a[2,1,8], b[2,1,40], axis 2), in the shape [2,6,8]
ValueRefs concat_of_runs(const Node& node, Builder& b) {
  const int64_t axis = b.input(0).axis(node.attr<int64_t>("axis"));
  only_if(axis < 2 && b.result().shape().count().is_number());
  ValueRefs runs;
  for (const ValueRef part : b.all_inputs()) {
    const Shape& shape = part.shape();
    runs.push_back(reshape(part, {shape.part(0, axis).count(), 1, shape.part(axis, part.rank()).count()}));
  }
  return {reshape(concat(runs, 2), b.result().shape())};
}

// a[n] / b[n]  ->  the first row of [a, a] / [b, b], which no compiler can make a division of vectors again.
ValueRefs division_of_two_rows(const Node&, Builder& b) {
  const auto [dividend, divisor] = b.inputs<2>();
  only_if(dividend.shape() == divisor.shape() && std::ranges::contains(divisor.shape(), divisor.shape().count()));
  const auto twice = [](ValueRef x) { return stack({flatten(x), flatten(x)}, 0); };
  const ValueRef top = twice(dividend);
  return {reshape(slice(b.op("Div", {top, twice(divisor)}), 0, 0, 1), divisor.shape())};
}

// Gather(x, i[n])  ->  Gather(x, i[1,n]), less the new axis. A vector of data becomes a column.
ValueRefs gather_by_row(const Node& node, Builder& b) {
  const auto [x, indices] = b.inputs<2>();
  if (indices.is_constant() || (indices.rank() > 1 && x.rank() > 1)) return {};
  const ValueRef data = x.rank() == 1 ? unsqueeze(x, {1}) : x,
                 rows = indices.rank() > 1 ? indices : with_rank(indices, 2);
  return {reshape(gather(data, rows, node.attr<int64_t>("axis")), b.result().shape())};
}

// Gather<axis = 0>(table, i)  ->  Gather(table, i).   An embedding that a rule has made is saved without its axis.
ValueRefs gather_as_embedding(const Node& node, Builder& b) {
  only_if(node.made_by.empty() && b.input(0).is_constant() && node.attr<int64_t>("axis") == 0);
  return b.repeat(node, b.all_inputs());
}

// Transpose(x, [0,2,1,3])  ->  Transpose(x[1,...], [0,1,3,2,4]), less the new axis. A pass that takes a Transpose into
// an attention looks for one order of four axes.
ValueRefs transpose_with_unit_axis(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  only_if(x.rank() == 4);
  Dims order{0};
  for (const int64_t axis : node.attr<Dims>("perm")) order.push_back(axis + 1);
  return {reshape(b.op("Transpose", {with_rank(x, 5)}, {{"perm", order}}), b.result().shape())};
}

}  // namespace

Rules appearance_rules() {
  using enum Exactness;
  return {
      {"addend-from-operand", {"Add", "Sub"}, exact, "the same with its constant computed too", addend_from_operand},
      {"behind-identity", {}, exact, "the same operator after an Identity", behind_identity},
      {"behind-sum",
       {"Add", "Concat", "Div", "Gather", "Identity", "MatMul", "Mul", "Reshape", "Slice", "Softmax", "Split",
        "Transpose"},
       exact,
       "the same operator after a sum with computed zeros",
       behind_sum},
      {"concat-of-runs", {"Concat"}, exact, "a Concat along the last of three axes", concat_of_runs},
      {"dividend-from-divisor", {"Div"}, exact, "a Div whose dividend is computed too", dividend_from_divisor},
      {"division-by-flag-as-mul", {"Div"}, exact, "Mul by 1 or by infinity", division_by_flag_as_mul},
      {"division-of-two-rows", {"Div"}, exact, "a Div of two equal rows", division_of_two_rows},
      {"gather-as-embedding", {"Gather"}, exact, "the same with its default axis left out", gather_as_embedding},
      {"gather-by-row", {"Gather"}, exact, "a Gather whose operands have two axes", gather_by_row},
      {"output-through-vector", {}, exact, "the same operator, and a flat copy of its result", output_through_vector},
      {"recurrent-on-copy", {"LSTM", "GRU", "RNN"}, exact, "the same layer on a copy of its input", recurrent_on_copy},
      {"product-with-zeros-as-sub", {"Mul"}, exact, "the other operand less itself", product_with_zeros_as_sub},
      {"recurrent-with-all-results",
       {"LSTM", "GRU", "RNN"},
       exact,
       "the same layer with all of its results in use",
       recurrent_with_all_results},
      {"transpose-with-unit-axis", {"Transpose"}, exact, "the same with one more axis", transpose_with_unit_axis},
  };
}

}  // namespace onnxfit

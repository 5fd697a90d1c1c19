// Layer, RMS, group, instance, batch, Lp and local response normalization.
#include <cmath>

#include "ops/traits.hpp"
#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

/// Stands in for an epsilon of 0, so that a row of zeros gives zeros.
double least_epsilon(ValueRef x) { return x.builder().options().half_floats || x.type() == Type::f16 ? 1e-12 : 1e-36; }

/// 1 in place of 0, so that a row of zeros gives zeros.
ValueRef as_divisor(ValueRef norm) { return norm + cast(~greater(norm, 0), norm.type()); }

/// float16 data in float, which is how runtimes take its statistics.
ValueRef widened(ValueRef x) {
  const bool is_narrow = bits_of(x.type()) < 32 && !x.builder().options().half_floats;
  return is_narrow ? cast(x, Type::f32) : x;
}

/// x / deviation, which no element can exceed by more than the root of their number.
ValueRef divided(ValueRef x, ValueRef deviation, const Dims& axes) {
  const double bound = std::sqrt(static_cast<double>(count_along(x, axes).high())) * 1.01;
  return promise(x / deviation, {-bound, bound});
}

/// Whether a mask's fill, a stored number too large to have a fraction, is a few elementwise steps or moves away.
bool may_hold_fill(const Value* x, int steps = 6) {
  if (x == nullptr || !is_float(x->fact.type)) return false;
  if (x->is_constant()) return x->fact.range().is_finite() && x->fact.range().magnitude() >= 0x1p24;
  const Node* producer = steps > 0 ? producer_with(x, Trait::elementwise | Trait::moves_data) : nullptr;
  return producer != nullptr && std::ranges::any_of(producer->inputs(), [&](const Value* operand) {
           return may_hold_fill(operand, steps - 1);
         });
}

/// Each row less its first element, which a norm takes no notice of.
ValueRef less_first(ValueRef x, const Dims& axes) {
  ValueRef first = x;
  for (const int64_t axis : axes) first = slice(first, axis, 0, 1);
  return x - first;
}

/// A row that is filled throughout has to come out as 0, but one rounding in the mean of -1e9 is 64.
ValueRef with_even_rows_at_zero(ValueRef x, const Dims& axes) {
  return may_hold_fill(x.value()) ? less_first(x, axes) : x;
}

ValueRef standardized(ValueRef x, const Dims& axes, double epsilon) {
  const ValueRef wide = widened(x);
  const ValueRef centered = wide - reduce("ReduceMean", wide, axes, true);
  return cast(divided(centered, root_mean_square(centered, axes, epsilon), axes), x.type());
}

/// Standardizes each of `rows` equal runs of elements, with InstanceNormalization.
ValueRef standardized_as_instances(ValueRef x, const Expr& batch, const Expr& rows, const Shape& row, float epsilon) {
  Builder& b = x.builder();
  // The count of channels must be a number, as each has a scale.
  const Shape leading = rows.is_number() ? Shape{batch, rows} : Shape{batch * rows, 1};
  const ValueRefs operands{reshape(x, joined(leading, row)), b.full(x.type(), {leading[1]}, 1),
                           b.full(x.type(), {leading[1]}, 0)};
  return reshape(b.op("InstanceNormalization", operands, {{"epsilon", epsilon}}), x.shape());
}

ValueRef standardized_as_layer(ValueRef x, const Shape& rows, float epsilon) {
  Builder& b = x.builder();
  const ValueRefs operands{reshape(x, rows), b.full(x.type(), {rows.back()}, 1), b.full(x.type(), {rows.back()}, 0)};
  return reshape(b.op("LayerNormalization", operands, {{"epsilon", epsilon}}), x.shape());
}

Dims normalized_axes(const Node& node, ValueRef x) {
  return sequence(x.axis(node.attr<int64_t>("axis", -1)), x.rank());
}
float epsilon_of(const Node& node) { return node.attr<float>("epsilon", 1e-5F); }
void require_no_statistics(const Node& node) {
  require(!node.is_used(1) && !node.is_used(2), "its statistics are read");
}

ValueRefs layer_norm_as_arithmetic(const Node& node, Builder& b) {
  const auto [x, scale, bias] = b.inputs<3>();
  const Dims axes = normalized_axes(node, x);
  const ValueRef wide = widened(with_even_rows_at_zero(x, axes));
  const ValueRef centered = wide - reduce("ReduceMean", wide, axes, true);
  const ValueRef deviation = root_mean_square(centered, axes, epsilon_of(node));
  return {plus(times(cast(divided(centered, deviation, axes), x.type()), scale), bias),
          node.is_used(1) ? cast(reduce("ReduceMean", widened(x), axes, true), b.result(1).type()) : ValueRef(),
          node.is_used(2) ? cast(1 / deviation, b.result(2).type()) : ValueRef()};
}

// x[2,3,4] on axis 1 is 2 instances of 12 elements.
ValueRefs layer_norm_as_instance_norm(const Node& node, Builder& b) {
  const auto [x, scale, bias] = b.inputs<3>();
  require_no_statistics(node);
  const Dims axes = normalized_axes(node, x);
  const ValueRef values = standardized_as_instances(
      with_even_rows_at_zero(x, axes), 1, x.shape().part(0, axes[0]).count(), {count_along(x, axes)}, epsilon_of(node));
  return {plus(times(values, scale), bias)};
}

// The form that a transformer has, and so the one that compilers know: [batch, tokens, features], with stored vectors
// for the scale and the bias.
ValueRefs layer_norm_of_tokens(const Node& node, Builder& b) {
  const auto [x, scale, bias] = b.inputs<3>();
  require_no_statistics(node);
  const int64_t axis = normalized_axes(node, x).front();
  const Shape row = x.shape().part(axis, x.rank());
  const Shape tokens =
      joined(axis == 2 ? x.shape().part(0, 2) : Shape{1, x.shape().part(0, axis).count()}, {row.count()});
  const auto is_stored_row = [&](ValueRef operand) { return operand.is_constant() && operand.shape() == row; };
  if (!is_stored_row(scale) || (bias && !is_stored_row(bias))) {
    return {plus(times(standardized_as_layer(x, tokens, epsilon_of(node)), scale), bias)};
  }
  only_if(tokens != x.shape() || !bias || node.outputs().size() > 1);
  const ValueRefs operands{reshape(x, tokens), flatten(scale),
                           bias ? flatten(bias) : b.full(x.type(), {row.count()}, 0)};
  return {reshape(b.op("LayerNormalization", operands, {{"epsilon", epsilon_of(node)}}), x.shape())};
}

ValueRefs rms_norm_as_arithmetic(const Node& node, Builder& b) {
  const auto [x, scale] = b.inputs<2>();
  const Dims axes = normalized_axes(node, x);
  const ValueRef wide = widened(x);
  const ValueRef deviation = root_mean_square(wide, axes, epsilon_of(node));
  return {times(cast(divided(wide, deviation, axes), scale.type()), scale), 1 / deviation};
}

ValueRefs group_norm_as_instance_norm(const Node& node, Builder& b) {
  const auto [x, scale, bias] = b.inputs<3>();
  const auto groups = node.attr<int64_t>("num_groups");
  require(groups > 0, "needs a group");
  const Expr members = floor_div(x.size(1), Expr(groups));
  const Expr pixels = x.shape().part(2, x.rank()).count();
  if (node.op == "GroupNormalization18") {
    const ValueRef grouped = reshape(x, {x.size(0), groups, members * pixels});
    return {reshape(b.op("InstanceNormalization", {grouped, scale, bias}, {{"epsilon", epsilon_of(node)}}), x.shape())};
  }
  const ValueRef values = standardized_as_instances(x, x.size(0), groups, {members, pixels}, epsilon_of(node));
  return {plus(times(values, per_channel(scale, x)), per_channel(bias, x))};
}

ValueRefs instance_norm_as_arithmetic(const Node& node, Builder& b) {
  const auto [x, scale, bias] = b.inputs<3>();
  const ValueRef values = standardized(x, sequence(2, x.rank()), epsilon_of(node));
  return {plus(times(values, per_channel(scale, x)), per_channel(bias, x))};
}

ValueRefs instance_norm_as_layer_norm(const Node& node, Builder& b) {
  const auto [x, scale, bias] = b.inputs<3>();
  const Shape rows{x.size(0), x.size(1), x.shape().part(2, x.rank()).count()};
  // A LayerNormalization may take the variance as E[x^2] - E[x]^2, which needs a mean near 0.
  const ValueRef shifted = less_first(reshape(x, rows), {2});
  const ValueRef values = reshape(standardized_as_layer(shifted, rows, epsilon_of(node)), x.shape());
  return {plus(times(values, per_channel(scale, x)), per_channel(bias, x))};
}

template <int64_t rank>
ValueRefs instance_norm_at_rank(const Node& node, Builder& b) {
  const auto [x, scale, bias] = b.inputs<3>();
  only_if(x.rank() != rank);
  Shape shape{x.size(0), x.size(1), x.shape().part(2, x.rank()).count()};
  shape.resize(rank, 1);
  return {reshape(b.repeat(node, {reshape(x, shape), scale, bias}).front(), x.shape())};
}

ValueRefs instance_norm_of_one_sample(const Node& node, Builder& b) {
  const auto [x, scale, bias] = b.inputs<3>();
  only_if(x.dim(0) > 1);
  const auto for_all = [&](ValueRef vector) { return flatten(expand(vector, {x.size(0), x.size(1)})); };
  const ValueRef sample = reshape(x, x.shape().with(0, 1).with(1, x.size(0) * x.size(1)));
  return {reshape(b.repeat(node, {sample, for_all(scale), for_all(bias)}).front(), x.shape())};
}

ValueRefs batch_norm_as_arithmetic(const Node& node, Builder& b) {
  const auto [x, scale, bias, mean, variance] = b.inputs<5>();
  const auto laid_out = [&](ValueRef operand) {
    return cast(operand.rank() == 1 && x.rank() > 1 ? per_channel(operand, x) : operand, x.type());
  };
  if (!flag(node, "training_mode")) {
    const ValueRef factor = scale / unary("Sqrt", cast(variance, scale.type()) + epsilon_of(node));
    return {x * laid_out(factor) + laid_out(bias - cast(mean, scale.type()) * factor)};
  }
  require(!node.is_used(3) && !node.is_used(4), "its saved statistics are read");
  Dims axes = sequence(0, x.rank());
  std::erase(axes, 1);
  ValueRefs results{standardized(x, axes, epsilon_of(node)) * laid_out(scale) + laid_out(bias)};
  if (!node.is_used(1) && !node.is_used(2)) return results;
  const ValueRef center = reduce("ReduceMean", x, axes, true);
  const ValueRef centered = x - center;
  require(!square_may_overflow(centered), "its variance may overflow FP16");
  const double momentum = node.attr<float>("momentum");
  const auto running = [&](ValueRef old, ValueRef now) {
    return old * momentum + cast(now, old.type()) * (1 - momentum);
  };
  results.push_back(running(mean, flatten(center)));
  results.push_back(running(variance, reduce("ReduceMean", centered * centered, axes)));
  return results;
}

ValueRefs lp_norm_as_arithmetic(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const Dims axes{node.attr<int64_t>("axis")};
  const ValueRef count = size_like(x, x.size(axes[0]));
  if (node.attr<int64_t>("p") == 2) {
    return {divided(x, as_divisor(root_mean_square(x, axes, 0)), axes) * (1 / unary("Sqrt", count))};
  }
  require(node.attr<int64_t>("p") == 1, "needs p of 1 or 2");
  // The mean cannot overflow where the sum might.
  return {x * (1 / count) / as_divisor(reduce("ReduceMean", unary("Abs", x), axes, true))};
}

ValueRefs mean_variance_norm_as_arithmetic(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  return {standardized(x, node.attr<Dims>("axes"), std::max(least_epsilon(x), 1e-18))};
}

// The mean of the squares over neighbouring channels is a pool, once the channels lie along a spatial axis.
ValueRefs lrn_as_pool(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const auto size = node.attr<int64_t>("size");
  const double alpha = node.attr<float>("alpha");
  require(alpha >= 0 && size > 0, "needs a positive alpha and size");
  // Scaled before it is squared, a value overflows only if the operator's own sum does.
  const ValueRef scaled = reshape(x, {x.size(0), 1, x.size(1), x.shape().part(2, x.rank()).count()}) * std::sqrt(alpha);
  const ValueRef squares = pad_axis(scaled * scaled, 2, (size - 1) / 2, size / 2);
  const ValueRef base = b.op("AveragePool", {squares}, {{"kernel_shape", Dims{size, 1}}}) + node.attr<float>("bias");
  return {x / reshape(binary("Pow", base, node.attr<float>("beta")), x.shape())};
}

}  // namespace

Rules normalization_rules() {
  using enum Exactness;
  return {
      {"layer-norm-as-arithmetic", {"LayerNormalization"}, rounding, "means and arithmetic", layer_norm_as_arithmetic},
      {"layer-norm-as-instance-norm",
       {"LayerNormalization"},
       rounding,
       "an InstanceNormalization of its rows",
       layer_norm_as_instance_norm},
      {"layer-norm-of-tokens",
       {"LayerNormalization"},
       rounding,
       "one over the last of three axes",
       layer_norm_of_tokens},
      {"rms-norm-as-arithmetic",
       {"RMSNormalization", "SimplifiedLayerNormalization"},
       rounding,
       "a mean and arithmetic",
       rms_norm_as_arithmetic},
      {"group-norm-as-instance-norm",
       {"GroupNormalization", "onnxfit.GroupNormalization18"},
       rounding,
       "an InstanceNormalization of its groups",
       group_norm_as_instance_norm},
      {"instance-norm-as-arithmetic",
       {"InstanceNormalization"},
       rounding,
       "means and arithmetic",
       instance_norm_as_arithmetic},
      {"instance-norm-as-layer-norm",
       {"InstanceNormalization"},
       rounding,
       "a LayerNormalization of its channels",
       instance_norm_as_layer_norm},
      {"instance-norm-at-rank-3",
       {"InstanceNormalization"},
       rounding,
       "one over a single axis",
       instance_norm_at_rank<3>},
      {"instance-norm-at-rank-4", {"InstanceNormalization"}, rounding, "one over an image", instance_norm_at_rank<4>},
      {"instance-norm-of-one-sample",
       {"InstanceNormalization"},
       rounding,
       "one with the batch among the channels",
       instance_norm_of_one_sample},
      {"batch-norm-as-arithmetic", {"BatchNormalization"}, rounding, "Mul and Add", batch_norm_as_arithmetic},
      {"lp-norm-as-arithmetic", {"LpNormalization"}, rounding, "a mean and arithmetic", lp_norm_as_arithmetic},
      {"mean-variance-norm-as-arithmetic",
       {"MeanVarianceNormalization"},
       rounding,
       "means and arithmetic",
       mean_variance_norm_as_arithmetic},
      {"lrn-as-pool", {"LRN"}, rounding, "an AveragePool of squares, and Pow", lrn_as_pool},
  };
}

}  // namespace onnxfit

// Operators that run along axes: reductions, ArgMax and ArgMin, CumSum.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/kernels/kernels.hpp"

namespace onnxfit::kernels {
namespace {

/// `x` with the axes that are marked moved to the end, so that each group to reduce is one run of elements.
Tensor with_axes_last(const Tensor& x, const std::vector<bool>& marked) {
  const Dims own = strides_of(x.dims());
  Dims dims, strides;
  for (const bool wanted : {false, true}) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (marked[axis] != wanted) continue;
      dims.push_back(x.dims()[axis]);
      strides.push_back(own[axis]);
    }
  }
  return strided(x, dims, strides);
}

template <class T>
std::vector<T> fold_runs(const std::vector<T>& values, int64_t length, T (*step)(T, T), bool is_mean) {
  std::vector<T> results;
  for (auto run = values.begin(); run != values.end(); run += length) {
    const T total = std::accumulate(run + 1, run + length, *run, step);
    results.push_back(is_mean ? total / length : total);
  }
  return results;
}

Tensors reduce(const Call& call, std::string_view op) {
  const Tensor& x = call.numeric(0);
  const Dims axes = call.has(1) ? call.ints(1) : Dims(), dims = call.result_dims();
  std::vector<bool> marked(x.rank(), axes.empty() && call.attr("noop_with_empty_axes") == 0);
  for (const int64_t axis : axes) marked[from_front(axis, x.rank())] = true;
  expect(x.count() > 0 && x.count() % element_count(dims) == 0);

  const Tensor runs = with_axes_last(x, marked);
  const int64_t length = x.count() / element_count(dims);
  const bool is_mean = call.node.op == "ReduceMean";
  const Combiner step = combiner_of(op);
  if (!is_float(x.type()))
    return {Tensor::from_ints(x.type(), dims, fold_runs(exact_ints(runs), length, step.ints, is_mean))};
  return {Tensor::from_doubles(x.type(), dims, fold_runs(runs.doubles(), length, step.reals, is_mean))};
}

template <class T>
Dims best_of_runs(const std::vector<T>& values, int64_t length, bool largest, bool last) {
  Dims places;
  for (auto run = values.begin(); run != values.end(); run += length) {
    int64_t best = 0;
    for (int64_t i = 0; i < length; ++i) {
      expect(!std::isnan(run[i]));
      if (run[i] == run[best] ? last : (run[i] > run[best]) == largest) best = i;
    }
    places.push_back(best);
  }
  return places;
}

Tensors arg_extreme(const Call& call) {
  const Tensor& x = call.numeric(0);
  const int64_t length = x.dims()[call.axis()];
  expect(x.count() > 0 && x.count() / length == element_count(call.result_dims()));
  std::vector<bool> marked(x.rank());
  marked[call.axis()] = true;
  const Tensor runs = with_axes_last(x, marked);
  const bool largest = call.node.op == "ArgMax", last = call.attr("select_last_index") != 0;
  return {Tensor::from_ints(Type::i64, call.result_dims(),
                            is_float(x.type()) ? best_of_runs(runs.doubles(), length, largest, last)
                                               : best_of_runs(exact_ints(runs), length, largest, last))};
}

template <class T, class Add>
std::vector<T> running_sums(const Call& call, std::vector<T> values, Add add) {
  const Dims& dims = call[0].dims();
  expect(call[1].count() == 1);
  const int64_t axis = from_front(call.ints(1)[0], std::ssize(dims));
  const int64_t length = dims[axis], inner = count_between(dims, axis + 1, std::ssize(dims));
  const bool exclusive = call.attr("exclusive") != 0, reverse = call.attr("reverse") != 0;
  for (int64_t line = 0; line < std::ssize(values) / length; ++line) {
    T total = 0;
    for (int64_t i = 0; i < length; ++i) {
      T& element = values[(line / inner * length + (reverse ? length - 1 - i : i)) * inner + line % inner];
      const T before = total;
      total = add(total, element);
      element = exclusive ? before : total;
    }
  }
  return values;
}

Tensors cumulative_sum(const Call& call) {
  const Tensor& x = call.numeric(0);
  if (!is_float(x.type())) {
    return {Tensor::from_ints(x.type(), x.dims(), running_sums(call, exact_ints(x), combiner_of("Add").ints))};
  }
  const Type accumulator = x.type() == Type::f64 ? Type::f64 : Type::f32;
  const auto add = [&](double a, double b) { return rounded_to(accumulator, a + b); };
  return {Tensor::from_doubles(x.type(), x.dims(), running_sums(call, x.doubles(), add))};
}

}  // namespace

Kernels reduction_kernels() {
  return {{"ReduceSum", [](const Call& call) { return reduce(call, "Add"); }},
          {"ReduceMean", [](const Call& call) { return reduce(call, "Add"); }},
          {"ReduceProd", [](const Call& call) { return reduce(call, "Mul"); }},
          {"ReduceMin", [](const Call& call) { return reduce(call, "Min"); }},
          {"ReduceMax", [](const Call& call) { return reduce(call, "Max"); }},
          {"ArgMax", arg_extreme},
          {"ArgMin", arg_extreme},
          {"CumSum", cumulative_sum}};
}

}  // namespace onnxfit::kernels

#include "ops/evaluate.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/kernels/kernels.hpp"

namespace onnxfit {
namespace kernels {

const Tensor& Call::operator[](size_t position) const {
  expect(has(position));
  return *node.input(position)->fact.constant;
}

const Tensor& Call::numeric(size_t position) const {
  expect(is_numeric((*this)[position].type()));
  return (*this)[position];
}

int64_t Call::axis() const { return from_front(attr("axis"), (*this)[0].rank()); }

Dims Call::result_dims(size_t position) const {
  expect(node.output(position)->fact.is_static());
  return node.output(position)->fact.shape->dims();
}

int64_t from_front(int64_t index, int64_t size) {
  expect(-size <= index && index < size);
  return index < 0 ? index + size : index;
}

int64_t count_between(const Dims& dims, int64_t begin, int64_t end) {
  return element_count(std::span(dims).subspan(begin, end - begin));
}

namespace {

const Kernel* kernel_for(std::string_view op) {
  static const auto by_op = [] {
    std::unordered_map<std::string_view, Kernel> all;
    for (auto family : {layout_kernels, indexing_kernels, generator_kernels, elementwise_kernels, reduction_kernels}) {
      for (const Kernel& kernel : family()) all.emplace(kernel.op, kernel);
    }
    return all;
  }();
  const auto found = by_op.find(op);
  return found == by_op.end() ? nullptr : &found->second;
}

}  // namespace
}  // namespace kernels

std::optional<std::vector<Tensor>> evaluate(const Node& node) {
  const kernels::Kernel* kernel = node.domain.empty() ? kernels::kernel_for(node.op) : nullptr;
  const auto is_known = [](const Value* input) { return input == nullptr || input->is_constant(); };
  if (kernel == nullptr || node.outputs().empty() || !std::ranges::all_of(node.inputs(), is_known)) return std::nullopt;
  try {
    const kernels::Call call{node};
    const Dims dims = call.result_dims();
    if (node.outputs().size() == 1 && element_count(dims) == 0 && is_numeric(call.result_type())) {
      return std::vector{Tensor::filled(call.result_type(), dims, 0)};
    }
    std::vector<Tensor> results = kernel->run(call);
    kernels::expect(results.size() == node.outputs().size());
    for (size_t i = 0; i < results.size(); ++i) {
      kernels::expect(results[i].type() == node.output(i)->fact.type && results[i].dims() == call.result_dims(i));
    }
    return results;
  } catch (const kernels::NoResult&) {
    return std::nullopt;
  }
}

}  // namespace onnxfit

#include "driver/diagnose/example.hpp"

#include <algorithm>

#include "driver/diagnose/piece.hpp"
#include "driver/fit/blockers.hpp"
#include "driver/fit/verified_fit.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "verify/compare.hpp"
#include "verify/confirm.hpp"
#include "verify/emulate.hpp"

namespace onnxfit {
namespace {

constexpr int generated_sets = 2;

NamedTensors carried_over(const NamedTensors& sample, const Model& model) {
  NamedTensors kept;
  for (const Port& port : model.inputs) {
    const auto given = sample.find(port.name);
    if (given == sample.end() || !is_numeric(given->second.type()) || !is_numeric(port.declared.type)) continue;
    const Dims dims = port.declared.is_static() ? port.declared.shape->dims() : given->second.dims();
    kept[port.name] = refilled(given->second, dims).cast(port.declared.type);
  }
  return kept.size() == model.inputs.size() ? kept : completed(kept, model);
}

bool is_spoiled_by_half(const Example& example) try {
  Model rounded = example.model.clone();
  emulate_half(rounded);
  const Session exact = Session::of(example.model), rough = Session::of(rounded);
  return std::ranges::any_of(example.samples, [&](const NamedTensors& given) {
    const NamedTensors sample = rounded_to_half(given), expected = exact.run(sample), actual = rough.run(sample);
    // Half of the slack is left for the device's own arithmetic. Some NPUs have no infinity or NaN to give.
    return std::ranges::any_of(expected, [&](const auto& output) {
      return (is_float(output.second.type()) && !output.second.range().is_finite()) ||
             compare(output.second, actual.at(output.first), half_slack / 2).jumps();
    });
  });
} catch (const ReferenceError&) {
  return true;
}

}  // namespace

std::optional<Example> Example::of(Model model, const std::vector<NamedTensors>& samples) {
  try {
    forget(*model.graph);
    infer(*model.graph);
    if (model.inputs.empty() || !can_be_saved(model)) return std::nullopt;
    declare_ports_as_inferred(model);
    model.ir_version = std::max(model.ir_version, lowest_ir_version(model));
    const std::string bytes = encode_model(model);
    Example example{decode_model(bytes)};
    infer(*example.model.graph);
    const Session session = Session::of_encoded(bytes);
    for (const NamedTensors& sample : samples) {
      session.run(example.samples.emplace_back(carried_over(sample, example.model)));
    }
    if (samples.empty()) example.samples = accepted_inputs(example.model, session, {}, generated_sets);
    return example.samples.empty() ? std::nullopt : std::optional(std::move(example));
  } catch (const Error&) {
    return std::nullopt;
  } catch (const ReferenceError&) {
    return std::nullopt;
  }
}

Confirmation ask(Compiler& compiler, const Example& example, bool measures) {
  const TemporaryFolder folder;
  save_as_written(example.model, folder / "example.onnx");
  return confirm(compiler, folder / "example.onnx", {.samples = example.samples, .measures = measures});
}

bool is_foreseen(const Example& example, const Target& target) {
  return !causes_and_hazards_in(example.model, target).empty() || (target.half_floats && is_spoiled_by_half(example));
}

bool is_foreseen_as(Effect effect, const Example& example, const Target& target) {
  return std::ranges::contains(causes_and_hazards_in(example.model, target), effect, &TargetCause::effect) ||
         (effect == Effect::wrong && target.half_floats && is_spoiled_by_half(example));
}

Tensor refilled(const Tensor& tensor, const Dims& dims) {
  if (element_count(dims) == tensor.count()) return tensor.reshaped(dims);
  std::vector<double> elements(element_count(dims));
  for (int64_t i = 0; i < std::ssize(elements) && tensor.count() > 0; ++i)
    elements[i] = tensor.double_at(i % tensor.count());
  return Tensor::from_doubles(tensor.type(), dims, elements);
}

void store_input(Model& model, size_t position, const Tensor& value) {
  Value* input = model.graph->inputs()[position];
  input->replace_uses_with(model.graph->add_constant(value, input->name));
  model.graph->remove_input(input);
  model.inputs.erase(model.inputs.begin() + position);
}

void feed_constant(Model& model, const Value& constant, const std::string& name) {
  Value* input = model.add_input(name, Fact::of(constant.fact.type, *constant.fact.shape));
  for (const Use& use : std::vector(constant.uses())) use.node->set_input(use.position, input);
}

}  // namespace onnxfit

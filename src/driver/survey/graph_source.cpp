#include "driver/survey/graph_source.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "driver/diagnose/piece.hpp"
#include "driver/diagnose/witness.hpp"
#include "driver/fit/fit.hpp"
#include "driver/fit/premises.hpp"
#include "driver/survey/program.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "verify/inputs.hpp"

namespace onnxfit {
namespace {

constexpr int64_t largest_block = 12, most_elements = 1 << 16;

Model with_sizes_pinned(Model model) {
  const InputShapes sizes = size_choices(model)[0];
  for (Value* input : model.graph->inputs()) {
    if (sizes.contains(input->name)) input->fact.shape = sizes.at(input->name);
  }
  forget(*model.graph);
  infer_what_can_be(*model.graph);
  return model;
}

bool is_small(const Node& node) {
  const auto is_small_tensor = [](const Value* value) {
    return value == nullptr || (value->fact.is_static() && value->fact.shape->count().number() <= most_elements);
  };
  return std::ranges::all_of(node.inputs(), is_small_tensor) && std::ranges::all_of(node.outputs(), is_small_tensor);
}

std::optional<Example> generated(Rng& rng, bool is_open) {
  Program program(rng.between(0, std::numeric_limits<int32_t>::max()), Program::Sizes::lifelike);
  for (int64_t left = rng.between(2, 3); left > 0;) {
    if (program.attempt(rng.flip() ? any_block(rng) : any_statement(rng))) --left;
  }
  Model model = decode_model(encode_witness(text_header(Program::opset) + program.text(program.loose_ends(), is_open)));
  try {
    infer(*model.graph);
    InputShapes sizes = program.input_sizes();
    std::erase_if(sizes,
                  [&](const auto& input) { return !std::ranges::contains(model.inputs, input.first, &Port::name); });
    const InputGenerator generator(model, sizes);
    // The second set has negative indices.
    return Example::of(std::move(model), {generator.draw(styles()[0], 0), generator.draw(styles()[2], 1)});
  } catch (const ShapeError&) {
    return std::nullopt;
  }
}

}  // namespace

GraphSource::GraphSource(const std::vector<Path>& models) {
  for (const Path& path : models) {
    Model model = load_model(path);
    infer_what_can_be(*model.graph);
    if (!model.graph->nodes().empty()) models_.push_back(with_sizes_pinned(std::move(model)));
  }
}

std::optional<Example> GraphSource::draw(uint64_t seed, bool may_have_open_axes) const {
  Rng rng(seed);
  return !models_.empty() && rng.flip() ? cut_block(rng) : generated(rng, may_have_open_axes && rng.between(0, 3) == 0);
}

// A block grows from one node along the data, so that it holds what a compiler would fuse.
std::optional<Example> GraphSource::cut_block(Rng& rng) const {
  const Model& model = models_[rng.between(0, std::ssize(models_) - 1)];
  const auto& nodes = model.graph->nodes();
  std::vector<const Node*> reached{&*std::next(nodes.begin(), rng.between(0, std::ssize(nodes) - 1))};
  const size_t wanted = rng.between(2, largest_block);
  for (size_t next = 0; next < reached.size() && reached.size() < wanted; ++next) {
    for (const Use& use : reached[next]->output()->uses()) {
      const bool is_new = !use.node->is_terminator() && !std::ranges::contains(reached, use.node);
      if (is_new && use.node->graph() == model.graph.get()) reached.push_back(use.node);
    }
  }
  std::vector<const Node*> block;
  for (const Node& node : nodes) {
    if (std::ranges::contains(reached, &node) && is_small(node) && !node.output()->is_constant())
      block.push_back(&node);
  }
  auto piece = block.empty() ? std::nullopt : PieceCutter(model).cut(block);
  return piece ? Example::of(std::move(*piece)) : std::nullopt;
}

std::optional<Example> at_opset(const Example& graph, int opset) {
  Model model = graph.model.clone();
  model.opset = opset;
  model.ir_version = 0;
  return Example::of(std::move(model), graph.samples);
}

std::optional<Example> fitted(const Example& graph, const Target& target, int opset, bool optimizes) {
  Model model = graph.model.clone();
  canonicalize(model, canonicalization({.evaluator = &reference_evaluator}));
  const FitOptions options{.first_fit = true, .optimizes = optimizes, .opset = opset};
  std::optional<Fit> result = fit(model, target, {}, options);
  if (!result->is_whole()) result = fit_finite(model, target, {}, options, *result);
  return result ? Example::of(std::move(result->model), graph.samples) : std::nullopt;
}

}  // namespace onnxfit

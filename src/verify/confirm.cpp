#include "verify/confirm.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "io/onnx/onnx_io.hpp"
#include "ops/traits.hpp"
#include "runtime/interface.hpp"
#include "support/error.hpp"
#include "support/process.hpp"
#include "verify/emulate.hpp"
#include "verify/tally.hpp"
#include "verify/write_order.hpp"

namespace onnxfit {
namespace {

using Verdict = Confirmation::Verdict;

/// Inputs for a model, with ONNX Runtime's results where it has any.
struct Trials {
  std::vector<NamedTensors> inputs, expected;
  /// The positions of the inputs for which ONNX allows other results too.
  std::set<size_t> undefined;
  /// How many of the first inputs a user's data could be like.
  size_t ordinary = 0;
};

std::vector<NamedTensors> conformed_samples(const Model& model, const std::vector<NamedTensors>& samples) {
  std::vector<NamedTensors> feeds;
  for (const NamedTensors& sample : samples) {
    const bool is_whole =
        std::ranges::all_of(model.inputs, [&](const Port& port) { return sample.contains(port.name); });
    const auto feed = feed_for(is_whole ? sample : completed(sample, model), model.inputs);
    if (!feed) throw Error("the model for the compiler " + feed.error(), "give samples that it takes");
    feeds.push_back(*feed);
  }
  return feeds;
}

void add_searching_inputs(const Model& model, const Session& session, std::vector<NamedTensors>& inputs) {
  InputShapes sizes;
  for (const auto& [name, tensor] : inputs.front()) sizes[name] = tensor.dims();
  const InputGenerator generator(model, sizes);
  for (const Style& style : styles()) {
    if (!style.negative_indices && style.spread != Style::Spread::halves) continue;
    try {
      session.run(inputs.emplace_back(generator.draw(style, 0)));
    } catch (const ReferenceError&) {
      inputs.pop_back();
    }
  }
}

Trials trials_for(const Model& model, const Compiler& compiler, const ConfirmOptions& options) {
  Trials trials{conformed_samples(model, options.samples)};
  const auto may_shape_the_engine = [](const Port& port) {
    return !port.declared.is_static() || !is_float(port.declared.type);
  };
  if (!compiler.runs_models() && !(compiler.reads_inputs() && std::ranges::any_of(model.inputs, may_shape_the_engine)))
    return {};
  try {
    const Session session = Session::open(model.path);
    if (trials.inputs.empty()) {
      trials.inputs =
          accepted_inputs(model, session, options.shapes, compiler.runs_models() ? options.generated_sets : 1);
    }
    trials.ordinary = trials.inputs.size();
    if (options.is_searching && !trials.inputs.empty()) add_searching_inputs(model, session, trials.inputs);
    if (compiler.computes_in_half()) std::ranges::transform(trials.inputs, trials.inputs.begin(), rounded_to_half);
    const bool is_random = std::ranges::any_of(
        model.graph->all_nodes(), [](const Node* node) { return has_trait(*node, Trait::draws_at_random); });
    for (const NamedTensors& inputs : trials.inputs) {
      if (compiler.runs_models() && !is_random) trials.expected.push_back(session.run(inputs));
    }
    trials.undefined = depending_on_write_order(model, trials.inputs, trials.expected);
  } catch (const ReferenceError&) {
    trials.expected.clear();
  }
  if (trials.inputs.empty() && !compiler.runs_models()) {
    trials.inputs = {InputGenerator(model, size_choices(model, options.shapes)[0]).draw(styles()[0], 0)};
  }
  return trials;
}

/// Whether the results differ only as those of a sound device may. An NPU takes its functions from tables, whose error
/// near 0 does not shrink with the result. Any device may read subnormal weights as 0, and many of those add up.
bool is_near(const NamedTensors& expected, const NamedTensors& actual, bool is_half) {
  const auto is_small = [&](const Comparison::Gap& gap) { return is_half ? !gap.is_jump : gap.size < 1e-30; };
  return std::ranges::all_of(expected, [&](const auto& output) {
    if (!actual.contains(output.first)) return false;
    const Comparison found = compare(output.second, actual.at(output.first), is_half ? half_slack : runtime_slack);
    return found.other_form.empty() && std::ranges::all_of(found.gaps, is_small);
  });
}

/// A slow simulator may have results for only the first inputs.
void compare_results(const Model& model, const Trials& trials, const std::vector<NamedTensors>& outputs, bool is_half,
                     Confirmation& confirmation) {
  if (outputs.empty() || trials.expected.empty()) return;
  Oracle oracle(model, is_half ? half_slack : runtime_slack);
  Tally tally;
  for (size_t i = 0; i < outputs.size() && !tally.has_failed(); ++i) {
    if (trials.undefined.contains(i)) continue;
    tally.add(is_near(trials.expected[i], outputs[i], is_half)
                  ? Trial{Trial::Outcome::agreed}
                  : oracle.judge(trials.inputs[i], trials.expected[i], outputs[i]),
              !is_half && i < trials.ordinary, fmt::format("input {}", i + 1));
  }
  const Verification verdict = tally.verdict();
  confirmation.input_sets = verdict.input_sets;
  if (verdict.status != Verification::Status::different) return;
  confirmation.verdict = Verdict::miscomputed;
  confirmation.message = verdict.reason;
}

}  // namespace

std::vector<NamedTensors> inputs_to_confirm(const Model& model, const std::vector<NamedTensors>& samples) {
  if (!samples.empty()) return conformed_samples(model, samples);
  return accepted_inputs(model, Session::open(model.path), {}, ConfirmOptions().generated_sets);
}

NamedTensors rounded_to_half(NamedTensors tensors) {
  for (Tensor& tensor : tensors | std::views::values) {
    if (tensor.type() == Type::f32) tensor = tensor.cast(Type::f16).cast(Type::f32);
  }
  return tensors;
}

Confirmation confirm(Compiler& compiler, const Path& path, const ConfirmOptions& options) {
  const Model model = load_model(path);
  const Trials trials = trials_for(model, compiler, options);
  CompileJob job{.model = absolute(path), .inputs = trials.inputs, .measures = options.measures};
  for (const Port& port : model.outputs) job.outputs.push_back(port.name);
  for (const Port& port : model.inputs) job.input_names.push_back(port.name);
  const TemporaryFolder folder;
  const std::vector<std::string> extensions = compiler.extensions();
  if (!options.compiled.empty() && !extensions.empty()) job.compiled = folder / ("model" + extensions.front());

  const auto start = std::chrono::steady_clock::now();
  auto [confirmation, outputs] = compiler.compile(job);
  confirmation.seconds = Seconds(std::chrono::steady_clock::now() - start).count();
  confirmation.compiler = compiler.name();
  if (confirmation.accepted()) compare_results(model, trials, outputs, compiler.computes_in_half(), confirmation);
  if (confirmation.input_sets == 0) confirmation.stand_in.clear();
  const auto is_written = [&](const std::string& extension) { return is_regular_file(folder / ("model" + extension)); };
  if (confirmation.accepted() && !job.compiled.empty() && std::ranges::all_of(extensions, is_written)) {
    for (const std::string& extension : extensions) {
      write_file(Path(options.compiled) += extension,
                 as_text(MappedFile::open(folder / ("model" + extension))->bytes()));
    }
    confirmation.compiled = Path(options.compiled) += extensions.front();
  }
  return confirmation;
}

}  // namespace onnxfit

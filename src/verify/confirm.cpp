#include "verify/confirm.hpp"

#include <fmt/format.h>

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
};

Trials trials_for(const Model& model, const Compiler& compiler, const ConfirmOptions& options) {
  Trials trials;
  for (const NamedTensors& sample : options.samples) {
    const auto feed = feed_for(completed(sample, model), model.inputs);
    if (!feed) throw Error("the model for the compiler " + feed.error(), "give samples that it takes");
    trials.inputs.push_back(*feed);
  }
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

void compare_results(const Model& model, const Trials& trials, const std::vector<NamedTensors>& outputs,
                     Confirmation& confirmation) {
  if (outputs.size() != trials.expected.size()) return;
  Oracle oracle(model, runtime_slack);
  Tally tally;
  for (size_t i = 0; i < outputs.size() && !tally.has_failed(); ++i) {
    if (trials.undefined.contains(i)) continue;
    tally.add(oracle.judge(trials.inputs[i], trials.expected[i], outputs[i]), true, fmt::format("input {}", i + 1));
  }
  const Verification verdict = tally.verdict();
  confirmation.input_sets = verdict.input_sets;
  if (verdict.status != Verification::Status::different) return;
  confirmation.verdict = Verdict::miscomputed;
  confirmation.message = verdict.reason;
}

}  // namespace

Confirmation confirm(Compiler& compiler, const Path& path, const ConfirmOptions& options) {
  const Model model = load_model(path);
  const Trials trials = trials_for(model, compiler, options);
  CompileJob job{.model = absolute(path), .inputs = trials.inputs};
  for (const Port& port : model.outputs) job.outputs.push_back(port.name);
  const TemporaryFolder folder;
  if (!options.compiled.empty() && !compiler.extension().empty())
    job.compiled = folder / ("model" + compiler.extension());

  const auto start = std::chrono::steady_clock::now();
  auto [confirmation, outputs] = compiler.compile(job);
  confirmation.seconds = Seconds(std::chrono::steady_clock::now() - start).count();
  confirmation.compiler = compiler.name();
  if (confirmation.accepted()) compare_results(model, trials, outputs, confirmation);
  if (confirmation.input_sets == 0) confirmation.stand_in.clear();
  if (confirmation.accepted() && !job.compiled.empty() && is_regular_file(job.compiled)) {
    AtomicFile kept(options.compiled);
    kept.write(MappedFile::open(job.compiled)->bytes());
    kept.commit();
    confirmation.compiled = options.compiled;
  }
  return confirmation;
}

}  // namespace onnxfit

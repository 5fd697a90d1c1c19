#include "verify/model_pair.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "ops/quantized.hpp"
#include "ops/traits.hpp"
#include "runtime/record.hpp"
#include "verify/emulate.hpp"
#include "verify/observe.hpp"
#include "verify/pieces.hpp"
#include "verify/snr.hpp"

namespace onnxfit {
namespace {

using Outcome = Trial::Outcome;
using Status = Verification::Status;

/// Some inputs keep a loop going for ever.
constexpr std::chrono::seconds loop_limit(60);

/// For a smaller file, a second process takes longer to start than it saves.
constexpr uintmax_t bytes_worth_a_process = 256 << 10;

bool has_loops(const Model& model) {
  return std::ranges::any_of(model.graph->all_nodes(),
                             [](const Node* node) { return has_trait(*node, Trait::ends_by_condition); });
}

/// ONNX Runtime's refusal, if it has one.
std::optional<std::string> try_loading(Runnable& runnable, bool is_under_way = false) {
  try {
    is_under_way ? runnable.session->await_loading() : runnable.load();
    return std::nullopt;
  } catch (const ReferenceError& error) {
    return error.what();
  }
}

/// The computed tensors that an output depends on, in order.
std::vector<const Value*> ancestors_of(const Model& model, const std::string& output) {
  std::unordered_set<const Value*> needed;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    if (model.outputs[i].name == output) needed.insert(model.graph->outputs()[i]);
  }
  for (const Node& node : model.graph->nodes() | std::views::reverse) {
    if (std::ranges::none_of(node.outputs(), [&](const Value* result) { return needed.contains(result); })) continue;
    needed.insert_range(node.inputs());
    needed.insert_range(node.captures());
  }
  std::vector<const Value*> ancestors = computed_tensors(*model.graph);
  std::erase_if(ancestors, [&](const Value* value) { return !needed.contains(value) || value->name.empty(); });
  return ancestors;
}

bool depends_on_data(const Value& value) { return value.fact.shape && value.fact.shape->depends_on(Source::data); }

/// In dB. One tipped step tips others after it, so two sound forms of a quantized model are about as far from each
/// other as each is from the floats.
constexpr double least_snr = 22;

/// The step of a result that a DequantizeLinear gives, or 0.
double step_of(const Value& result) {
  const Node* maker = producer_with(&result, Trait::dequantizes);
  return maker != nullptr && maker->input(1)->is_constant() ? maker->input(1)->fact.constant->range().magnitude() : 0;
}

/// The trial, if each float result has little noise or is off by at most one step, and all others are equal.
std::optional<Trial> agreement_up_to_levels(const Model& original, const NamedTensors& expected,
                                            const NamedTensors& actual) {
  Trial trial{Outcome::agreed};
  if (expected.size() != actual.size()) return std::nullopt;
  for (const auto& [name, wanted] : expected) {
    const auto port = std::ranges::find(original.outputs, name, &Port::name);
    if (port == original.outputs.end() || !actual.contains(name)) return std::nullopt;
    const Comparison comparison = compare(wanted, actual.at(name));
    trial.largest_error = std::max(trial.largest_error, comparison.largest_error);
    if (comparison.agrees()) continue;
    if (!is_float(wanted.type()) || comparison.largest_error == infinity) return std::nullopt;
    const Value* output = original.graph->outputs()[port - original.outputs.begin()];
    Noise noise(output);
    noise.add(wanted, actual.at(name));
    const double largest_gap = std::ranges::max(comparison.gaps, {}, &Comparison::Gap::size).size;
    if (noise.snr() < least_snr && largest_gap > 1.5 * step_of(*output)) return std::nullopt;
    trial.snr = std::min(trial.snr.value_or(infinity), noise.snr());
  }
  return trial;
}

}  // namespace

ModelPair::ModelPair(const Path& original, Chain candidate, const VerifyOptions& options)
    : original_{load_model(original)},
      candidate_(std::move(candidate)),
      options_(options),
      slack_(options.half ? half_slack : 1) {}

std::optional<Verification> ModelPair::load_original() {
  const auto refusal = try_loading(original_);
  if (!refusal) return std::nullopt;
  is_aside_ = false;
  Verification nothing{.reason = "ONNX Runtime does not load the original: " + *refusal};
  const auto pieces = cut_around_unknown_nodes(original_, candidate_);
  original_.is_file = false;
  if (!pieces || try_loading(original_)) return nothing;
  has_gap_ = pieces->lacking.empty() || !pieces->cover_all;
  if (pieces->lacking.empty()) {
    substitute_ = fmt::format("ONNX Runtime does not load the original ({}), so it ran as onnxfit reads it", *refusal);
    for (Runnable& stage : candidate_.stages) stage.is_file = stage.is_file && !try_loading(stage);
  } else {
    substitute_ = fmt::format("ONNX Runtime lacks {}, so {}", pieces->lacking,
                              has_gap_ ? "only some pieces around it were compared"
                                       : "the pieces around it were compared; it is itself unchanged");
  }
  return std::nullopt;
}

std::optional<Verification> ModelPair::load() {
  std::vector<Model*> stages;
  for (Runnable& stage : candidate_.stages) stages.push_back(&stage.model);
  run_options_.afresh = seed_alike(original_.model, stages);
  if (has_loops(original_.model)) run_options_.limit = loop_limit;
  original_.is_file = !run_options_.afresh;
  // A loop might never end on an input that the original is about to refuse.
  const auto may_run_aside = [](const Runnable& stage) { return stage.is_file && !has_loops(stage.model); };
  is_aside_ = !options_.half && !run_options_.afresh && std::ranges::all_of(candidate_.stages, may_run_aside) &&
              (file_size(original_.model.path) >= bytes_worth_a_process || original_.model.traits.has_external_data);
  for (Runnable& stage : candidate_.stages) {
    if (is_aside_) stage.session = Session::open_aside(stage.model.path);
  }
  infer_what_can_be(*original_.model.graph);
  has_levels_ = options_.allow_other_levels && is_statically_quantized(*original_.model.graph);
  if (auto verdict = load_original()) return verdict;
  oracle_.emplace(original_.model, slack_, run_options_);

  for (Runnable& stage : candidate_.stages) {
    const bool is_emulated = options_.half && stage.on_target;
    stage.is_file = stage.is_file && !is_emulated && !run_options_.afresh;
    infer_what_can_be(*stage.model.graph);
    if (is_emulated) emulate_half(stage.model);
    if (const auto refusal = try_loading(stage, is_aside_)) {
      return Verification{.status = Status::different,
                          .reason = "ONNX Runtime loads the original but not the second model: " + *refusal};
    }
  }
  // The original may be a fitted model itself, and what it calls X_shape is an output like any other.
  const PortSteps shared = recorded_or_own_interface(original_.model).steps;
  Interface& interface = candidate_.interface;
  interface.outputs = original_.model.outputs;
  std::erase_if(interface.steps, [&](const PortStep& step) {
    const auto* crop = step.as<step::Crop>();
    return std::ranges::contains(shared, step) ||
           (crop != nullptr && std::ranges::contains(interface.outputs, crop->sizes, &Port::name));
  });
  return std::nullopt;
}

void ModelPair::release(const BucketSizes& variant) {
  for (Runnable& stage : candidate_.stages) {
    if (is_aside_ && stage.sizes == variant) stage.session = Session::open_aside(stage.model.path);
  }
}

void ModelPair::qualify(Verification& verdict) const {
  if (substitute_.empty()) return;
  if (has_gap_ && verdict.status == Status::equal) {
    verdict.status = Status::unverified;
    verdict.reason = substitute_;
  } else {
    verdict.notes.push_back(substitute_);
  }
}

std::pair<NamedTensors, std::future<NamedTensors>> ModelPair::run_both(const NamedTensors& inputs) const {
  auto expected = original_.session->start(inputs, run_options_);
  auto actual = std::async(std::launch::deferred, [&] { return candidate_.run(inputs, run_options_); });
  if (is_aside_) actual.wait();
  return {expected.get(), std::move(actual)};
}

Trial ModelPair::compare_on(const NamedTensors& inputs, const NamedTensors& expected,
                            std::future<NamedTensors> candidate) {
  NamedTensors results;
  try {
    results = candidate.get();
  } catch (const ReferenceExhausted&) {
    throw;
  } catch (const ReferenceError& error) {
    return {Outcome::differed, fmt::format("the second model fails where the original runs: {}", error.what())};
  }
  if (has_overflowed(results, candidate_.interface)) return {Outcome::overflowed};
  const auto actual = outputs_among(results, candidate_.interface);
  if (!actual) return {Outcome::differed, "the second model " + actual.error()};
  NamedTensors wanted = expected;
  for (const std::string& name : options_.removed_outputs) wanted.erase(name);
  const auto close = has_levels_ ? agreement_up_to_levels(original_.model, wanted, *actual) : std::nullopt;
  return close ? *close : oracle_->judge(inputs, wanted, *actual);
}

std::string ModelPair::first_differing(const NamedTensors& inputs, const std::string& output) {
  try {
    NamedTensors known = candidate_.run(inputs, run_options_);
    known.insert_range(inputs);
    for (const auto& batch : in_batches(ancestors_of(original_.model, output))) {
      const Observed ours = observe(original_.model, batch, inputs);
      std::map<std::string_view, const Value*> by_name;
      for (const Value* value : batch) by_name[value->name] = value;
      NamedTensors theirs;
      for (const Runnable& stage : candidate_.stages) {
        std::vector<const Value*> shared = computed_tensors(*stage.model.graph);
        // Inside a padded region a name goes on, but its rows are not the same rows.
        std::erase_if(shared, [&](const Value* value) {
          return !by_name.contains(value->name) || depends_on_data(*by_name[value->name]) != depends_on_data(*value);
        });
        const NamedTensors feed = feed_for(known, stage.model.inputs).value_or(NamedTensors());
        for (const auto& [value, tensor] : observe(stage.model, shared, feed)) theirs[value->name] = tensor;
      }
      for (const Value* value : batch) {
        if (!ours.contains(value) || !theirs.contains(value->name)) continue;
        const Tensor &want = ours.at(value), &got = theirs[value->name];
        // Between the inputs and the outputs, a rewrite may merge axes.
        const bool same_count = want.count() == got.count() && !value->is_output();
        if (compare(want, same_count ? got.reshaped(want.dims()) : got, slack_).jumps()) return value->name;
      }
    }
  } catch (const ReferenceError&) {
    return output;
  }
  return output;
}

}  // namespace onnxfit

#include "passes/resize/checks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ops/traits.hpp"
#include "passes/resize/explain.hpp"
#include "support/progress.hpp"
#include "verify/inputs.hpp"
#include "verify/oracle.hpp"

namespace onnxfit::resizing {
namespace {

using Outcome = SeparateRuns::Outcome;

/// Axes that the file leaves open stay so, and get sizes that are quick to run.
Model model_at(const Plan& plan, Sizes sizes) {
  for (const std::string& name : plan.change.always_open) sizes.erase(name);
  return apply(plan, binding_to(sizes));
}

bool is_random(const Model& model) {
  return std::ranges::any_of(model.graph->all_nodes(),
                             [](const Node* node) { return node->domain.empty() && is_unpredictable(*node); });
}

/// One of the `count` entries along `axis`, repeated.
Tensor entry_of(const Tensor& tensor, int64_t axis, int64_t entry, int64_t count, int64_t repeats) {
  Dims dims = tensor.dims();
  const int64_t width = dims[axis] / count, each = byte_count(tensor.type(), strides_of(dims)[axis] * width);
  std::vector<std::byte> bytes;
  for (int64_t start = 0; start < std::ssize(tensor.bytes()); start += each * count) {
    for (int64_t i = 0; i < repeats; ++i) bytes.append_range(tensor.bytes().subspan(start + entry * each, each));
  }
  dims[axis] = width * repeats;
  return {tensor.type(), std::move(dims), std::move(bytes)};
}

/// Where the entries of the batch lie in each input and output.
class BatchLayout {
 public:
  explicit BatchLayout(const Plan& plan) : batch_(Expr::symbol(plan.change.batch)) {
    for (size_t i = 0; i < plan.model.inputs.size(); ++i)
      place(plan.model.inputs[i].name, plan.model.graph->inputs()[i]->fact.shape, true);
    // A result without the batch may be any one entry's, and only a trace at 1 shows whose it should be.
    const bool may_share = plan.change.from.at(plan.change.batch) == 1;
    for (size_t i = 0; i < plan.model.outputs.size(); ++i)
      place(plan.model.outputs[i].name, plan.solution.outputs[i], may_share);
  }

  /// Leaves out the tensors that cannot be taken apart.
  NamedTensors select(const NamedTensors& tensors, int64_t entry, int64_t count, int64_t repeats) const {
    NamedTensors selected;
    for (const auto& [name, tensor] : tensors) {
      const auto axis = axes_.find(name);
      if (axis == axes_.end() || !is_numeric(tensor.type())) continue;
      selected[name] = axis->second ? entry_of(tensor, *axis->second, entry, count, repeats) : tensor;
    }
    return selected;
  }

 private:
  void place(const std::string& name, const std::optional<Shape>& shape, bool may_share) {
    if (!shape || shape->depends_on(Source::data) || shape->depends_on(Source::analysis)) return;
    const auto follows = [&](const Expr& size) { return share_a_symbol(size, batch_); };
    const auto axis = std::ranges::find_if(*shape, follows);
    if (axis == shape->end()) {
      if (may_share) axes_[name] = std::nullopt;
    } else if (std::ranges::count_if(*shape, follows) == 1 && !follows(floor_div(*axis, batch_))) {
      axes_[name] = axis - shape->begin();
    }
  }

  Expr batch_;
  /// None where the tensor is the same for all entries.
  std::map<std::string, std::optional<int64_t>> axes_;
};

/// Fills a whole traced batch with copies of one entry, so that an original that mixes its entries shows it too.
SeparateRuns compare_entries(const Plan& plan) {
  constexpr int64_t most_runs = 8;
  const SizeChange& change = plan.change;
  const int64_t traced = change.from.at(change.batch), wanted = change.to.at(change.batch);
  Sizes with_old_batch = change.to;
  with_old_batch[change.batch] = traced;
  const Model original = model_at(plan, with_old_batch), resized = model_at(plan, change.to);
  const Session reference = Session::of(original), candidate = Session::of(resized);
  const auto samples = accepted_inputs(resized, candidate);
  if (samples.empty()) return {Outcome::unknown, "the model refuses the generated inputs"};
  const NamedTensors results = candidate.run(samples[0]);

  const BatchLayout layout(plan);
  const int64_t runs = std::min(wanted, most_runs);
  Oracle oracle(original);
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t entry = run + 1 == runs ? wanted - 1 : run;
    const NamedTensors inputs = layout.select(samples[0], entry, wanted, traced);
    const Trial trial = oracle.judge(inputs, layout.select(reference.run(inputs), 0, traced, traced),
                                     layout.select(results, entry, wanted, traced));
    if (trial.outcome == Trial::Outcome::differed) return {Outcome::differ, trial.detail};
  }
  if (layout.select(results, 0, wanted, 1).size() < results.size())
    return {Outcome::unknown, "the shape of an output does not show which entry each row belongs to"};
  return {Outcome::agree, fmt::format("a batch of {} equals separate runs at {}{}", wanted, traced,
                                      runs < wanted ? fmt::format(", in {} of its entries", runs) : "")};
}

/// The edits are formulas over the changing axes. At the traced sizes they must give the original back.
void check_at_traced_sizes(const Plan& plan, const Model& original, const Session& reference,
                           const NamedTensors& inputs, Resizing& report) {
  if (plan.solution.readings.empty() || is_random(original)) return;
  try {
    const Session general = Session::of(apply(plan, std::identity()));
    const Trial trial = Oracle(original).judge(inputs, reference.run(inputs), general.run(inputs));
    if (trial.outcome == Trial::Outcome::differed)
      throw cannot_resize(plan, "with the repairs, at the old size, " + trial.detail);
    report.checked.emplace_back("with the changed axes open, the repaired graph equals the original at the old size");
  } catch (const Declined& declined) {
    report.notes.push_back("the repairs could not be checked at the old size: " + declined.reason);
  } catch (const ReferenceError& error) {
    report.notes.push_back(fmt::format("the repairs could not be checked at the old size: {}", error.what()));
  }
}

void check_that_it_runs(const Plan& plan, const Model& result, Resizing& report) {
  Sizes opened;
  for (const std::string& name : plan.change.opened) opened[plan.wanted.at(name).text()] = plan.change.to.at(name);
  Model pinned = result.clone();
  bind_inputs(pinned, binding_to(opened));
  infer(*pinned.graph);
  try {
    if (accepted_inputs(pinned, Session::of(result)).empty())
      throw cannot_resize(plan, "ONNX Runtime does not run the repaired graph");
  } catch (const ReferenceExhausted&) {
    throw;
  } catch (const ReferenceError& error) {
    throw cannot_resize(plan, fmt::format("ONNX Runtime does not load the repaired graph: {}", error.what()));
  }
  report.checked.emplace_back(opened.empty() ? "it runs at the new size" : "it runs at a second size");
}

}  // namespace

SeparateRuns compare_with_separate_runs(const Plan& plan) {
  if (const Node* node = plan.solution.mixes_batch)
    return {Outcome::differ, fmt::format("{} '{}' computes across the entries", node->op, node->label())};
  if (is_random(plan.model)) return {Outcome::unknown, "the model draws random numbers"};
  const Progress progress("comparing the new batch with separate runs");
  try {
    return compare_entries(plan);
  } catch (const Declined& declined) {
    return {Outcome::unknown, declined.reason};
  } catch (const ShapeError& error) {
    return {Outcome::unknown, error.what()};
  } catch (const ReferenceError& error) {
    return {Outcome::unknown, error.what()};
  }
}

void check_result(const Plan& plan, const Model& result, Resizing& report) {
  const Progress progress("checking the new sizes");
  try {
    const Model original = model_at(plan, plan.change.from);
    const Session reference = Session::of(original);
    const auto samples = accepted_inputs(original, reference);
    if (samples.empty()) return report.notes.push_back("nothing was run: the original refuses the generated inputs");
    check_at_traced_sizes(plan, original, reference, samples[0], report);
    check_that_it_runs(plan, result, report);
  } catch (const ReferenceError& error) {
    report.notes.push_back(fmt::format("the new sizes are unverified: {}", error.what()));
  }
}

}  // namespace onnxfit::resizing

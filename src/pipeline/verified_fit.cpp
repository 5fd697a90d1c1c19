#include "pipeline/verified_fit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "onnx_io/onnx_io.hpp"
#include "pipeline/interface_record.hpp"
#include "support/progress.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_suspects = 6;

/// The rules behind the first tensor that differs, the nearest first. The tensors before it agree, so the search stops
/// at those that the original has too.
std::vector<std::string> suspects(const Fit& fit, const Verification& verdict) {
  const std::string& name = verdict.first_tensor.empty() ? verdict.output : verdict.first_tensor;
  std::deque<const Node*> queue;
  for (const Node* node : fit.model.graph->all_nodes()) {
    if (name.empty() || std::ranges::contains(node->outputs(), name, &Value::name)) queue.push_back(node);
  }
  std::vector<std::string> names;
  std::unordered_set<const Node*> seen(queue.begin(), queue.end());
  for (; !queue.empty() && names.size() < most_suspects; queue.pop_front()) {
    const Node& node = *queue.front();
    if (const auto found = fit.legalization.rewrites.find(node.origin.get());
        found != fit.legalization.rewrites.end()) {
      for (const Rule* rule : found->second.rules) {
        if (!std::ranges::contains(names, rule->name)) names.emplace_back(rule->name);
      }
    }
    for (const Value* input : node.inputs()) {
      if (input == nullptr || input->producer() == nullptr || (!input->name.empty() && !verdict.first_tensor.empty()))
        continue;
      if (seen.insert(input->producer()).second) queue.push_back(input->producer());
    }
  }
  names.resize(std::min(names.size(), most_suspects));
  return names;
}

}  // namespace

bool can_be_saved(const Model& model) {
  return std::ranges::all_of(model.graph->all_nodes(),
                             [&](const Node* node) { return spell(*node, model.opset).has_value(); });
}

void save_fitted(const Model& model, const Path& path) {
  save_model(model, path, {.external_data = model.traits.has_external_data});
}

Verification verify_against_file(const Subject& subject, const Path& candidate, const VerifyOptions& options) {
  const Progress progress("verifying");
  Verification verdict = verify_files(subject.reference_file(), candidate, options);
  if (subject.resizing() && verdict.status == Verification::Status::equal) {
    verdict.status = Verification::Status::unverified;
    verdict.reason = "the original does not run at the new sizes, so the result was compared with a resized copy of it";
  }
  return verdict;
}

Verification verify_fit(const Subject& subject, Fit& fit) {
  const TemporaryFolder folder;
  record_interface(subject, fit);
  save_fitted(fit.model, folder / "fitted.onnx");
  return verify_against_file(subject, folder / "fitted.onnx", subject.verify_options());
}

Verification verify_and_mend(const Subject& subject, const Target& target, Fit& fit, std::vector<std::string>& notes) {
  Verification verdict = verify_fit(subject, fit);
  if (verdict.status != Verification::Status::different) return verdict;
  for (const std::string& rule : suspects(fit, verdict)) {
    Fit other = onnxfit::fit(subject, target, {.banned_rules = {rule}});
    if (!other.is_whole()) continue;
    Verification second = verify_fit(subject, other);
    if (!second.passes()) continue;
    notes.push_back(
        fmt::format("the rule {} changed the results ({}), so the model was fitted without it; please report this",
                    rule, verdict.reason));
    fit = std::move(other);
    return second;
  }
  const auto names = suspects(fit, verdict);
  if (!names.empty())
    notes.push_back(fmt::format("the difference starts in what the rule {} made; please report this", names.front()));
  return verdict;
}

}  // namespace onnxfit

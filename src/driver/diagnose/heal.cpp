#include "driver/diagnose/heal.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "driver/diagnose/forms.hpp"
#include "driver/diagnose/probe_models.hpp"
#include "driver/diagnose/reduce.hpp"
#include "driver/fit/verified_fit.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "support/progress.hpp"
#include "verify/confirm.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_lessons = 8, longest_chain = 6;
/// Of the model's own nodes, and as many again of the probe's.
constexpr size_t most_contrasts = 3;

ConfirmOptions confirm_options(const SourceModel& source, const Path& compiled = {}) {
  return {.samples = source.verify_options().samples, .compiled = compiled};
}

/// Forms of the same operator that the compiler does take, so that the constraint forbids no more than it must.
std::vector<Form> passing_forms(const Model& model, const Node& culprit, const Target& target, Reducer& reducer) {
  std::vector<Form> tried{form_of(culprit, model.opset)}, passing;
  const auto contrast = [&](const Model& piece) {
    const Form form = form_of(piece.graph->nodes().back(), piece.opset);
    if (std::ranges::contains(tried, form)) return;
    tried.push_back(form);
    if (reducer.ask(piece).accepted()) passing.push_back(form);
  };
  PieceCutter cutter(model);
  for (const Node& node : model.graph->nodes()) {
    if (tried.size() > most_contrasts || !node.is(culprit.full_name())) continue;
    if (const auto piece = cutter.cut({&node})) contrast(*piece);
  }
  const size_t own = tried.size();
  for (const ProbeModel& probe : generated_probes(target, {culprit.op})) {
    if (tried.size() < own + most_contrasts) contrast(inferred(probe));
  }
  return passing;
}

/// Constraints that would keep the piece from coming back: the likeliest, then one for its very form.
std::vector<std::string> lessons_from(const Model& model, const FailingPiece& piece, const Target& target,
                                      Reducer& reducer) {
  const Node& last = *piece.nodes.back();
  const Form own = form_of(last, model.opset);
  Form broad, narrow = own;
  if (piece.nodes.size() == 1) {
    broad = distinguishing(own, passing_forms(model, last, target, reducer));
  } else {
    if (piece.nodes.size() <= longest_chain) broad = chain_form(piece.nodes, model.opset);
    if (broad.empty()) return {};
    narrow.insert(narrow.end(), broad.begin(), broad.end());
    std::ranges::copy_if(own, std::back_inserter(broad), [](const Trait& trait) { return trait.key == "rank"; });
  }
  const OnnxNode onnx_node = as_written(last, model.opset);
  const std::string op = onnx_node.domain.empty() ? onnx_node.op : last.full_name();
  const std::string says = reducer.symptom().fragment_of(piece.answer.message);
  return {constraint_text(op, broad, piece.answer.verdict, says),
          constraint_text(op, narrow, piece.answer.verdict, says)};
}

/// Learns one constraint from the file that the compiler failed on. Returns why not, or nothing.
std::string learn(const SourceModel& source, Target& target, Fit& fitted, Compiler& compiler, const Path& file,
                  Healing& healing) {
  Model model = load_model(file);
  infer(*model.graph);
  Reducer reducer(model, compiler, healing.confirmation);
  const auto piece = reducer.reduce(nodes_named_in(healing.confirmation.message, *model.graph));
  if (!piece) return "no part of the model fails in the same way on its own";

  const std::vector<std::string> lessons = lessons_from(model, *piece, target, reducer);
  if (lessons.empty()) return fmt::format("the fault takes {} nodes, too many for a constraint", piece->nodes.size());
  for (const std::string& lesson : lessons) {
    if (std::ranges::contains(healing.learned, lesson)) continue;
    Target wiser = extend_target(target, lesson, fmt::format("learned-{}", healing.learned.size() + 1));
    Fit other = fit(source, wiser);
    if (!other.is_whole() && lesson != lessons.back()) continue;
    healing.learned.push_back(lesson);
    target = std::move(wiser);
    fitted = std::move(other);
    return fitted.is_whole() ? "" : "no rewrite avoids the form that the compiler fails on";
  }
  return "the form that the compiler fails on came back after it was forbidden";
}

}  // namespace

Healing confirm_and_heal(const SourceModel& source, Target& target, Fit& fit, Compiler& compiler,
                         const Path& compiled) {
  Healing healing;
  while (healing.dead_end.empty()) {
    const TemporaryFolder folder;
    save_fitted(fit.model, folder / "fitted.onnx");
    {
      const Progress progress("compiling with " + compiler.name());
      healing.confirmation = confirm(compiler, folder / "fitted.onnx", confirm_options(source, compiled));
    }
    if (healing.confirmation.accepted()) break;
    healing.dead_end = healing.learned.size() == most_lessons
                           ? fmt::format("the compiler still fails after {} new constraints", most_lessons)
                           : learn(source, target, fit, compiler, folder / "fitted.onnx", healing);
  }
  return healing;
}

Confirmation confirm_original(const SourceModel& source, Compiler& compiler) {
  const Progress progress("compiling with " + compiler.name());
  if (source.options().shapes.empty() && source.options().constants.empty()) {
    return confirm(compiler, source.original().path, confirm_options(source));
  }
  const TemporaryFolder folder;
  save_as_written(source.original(), folder / "pinned.onnx");
  return confirm(compiler, folder / "pinned.onnx", confirm_options(source));
}

}  // namespace onnxfit

// What the tests of padding share.
#pragma once

#include <fmt/format.h>

#include "helpers/testing.hpp"
#include "passes/control_flow/control_flow.hpp"
#include "passes/pad/regions.hpp"
#include "rules/canonical/canonical.hpp"
#include "rules/catalogue.hpp"

namespace onnxfit::test {

using RuleNames = std::vector<std::string_view>;

struct Outcome {
  Model model;
  PaddingReport report;
};

/// What the pipeline does before it legalizes.
inline Outcome made_static(std::string_view text, const PaddingOptions& options = {}) {
  Outcome outcome{model_of(text), {}};
  Rules cleanups = basic_cleanups();
  cleanups.append_range(control_flow_cleanups());
  CanonicalizeOptions canonicalization{.rewrite_options = options.rewrite_options, .rules = cleanups};
  canonicalization.rewrite_options.evaluator = &reference_evaluator;
  canonicalize(outcome.model, canonicalization);
  PaddingReport flattened;
  flatten_control_flow(outcome.model, options, flattened);
  outcome.report = pad_dynamic_shapes(outcome.model, options);
  outcome.report.sources.append_range(flattened.sources);
  canonicalize(outcome.model, canonicalization);
  return outcome;
}

/// Lowers each internal operator by the first rule that takes it, of `preferred` and then of the usual ones.
inline void lower(Model& model, RuleNames preferred = {}, const RewriteOptions& rewrite_options = {}) {
  preferred.append_range(RuleNames{"live-positions-by-scatter", "masked-scatter-by-owners",
                                   "masked-scatter-with-spare-row", "compare-rows-in-pairs", "compare-rows-by-sorting",
                                   "nms-greedy-by-rows"});
  for (bool changed = true; std::exchange(changed, false);) {
    for (const std::string_view name : preferred) {
      const Rule& rule = rule_named(name);
      for (Node* node : model.graph->all_nodes()) {
        if (node->is_erased() || !node->is(rule.ops[0])) continue;
        if (auto patch = try_rule(rule, *node, rewrite_options)) patch->commit(), changed = true;
      }
      if (changed) break;
    }
  }
}

/// Those of the samples on which the model runs.
inline std::vector<NamedTensors> accepted(std::string_view text, std::vector<NamedTensors> samples) {
  const Session session = Session::of(model_of(text));
  std::erase_if(samples, [&](const NamedTensors& sample) {
    try {
      return session.run(sample).empty();
    } catch (const ReferenceError&) {
      return true;
    }
  });
  return samples;
}

/// The model comes out with no branch, loop or data-dependent size, and computes the same.
inline AssertionResult becomes_static(std::string_view text, const std::vector<NamedTensors>& samples = {},
                                      const RuleNames& rules = {}, const PaddingOptions& options = {}) {
  auto [model, report] = made_static(text, options);
  for (const DynamicSource& source : report.sources) {
    if (!source.padded) return ::testing::AssertionFailure() << source.remedy_or_reason << "\n" << text;
  }
  for (const Node& node : model.graph->nodes()) {
    if (touches_dynamic_sizes(node) || !node.subgraphs().empty()) {
      return ::testing::AssertionFailure() << node.op << " is left in\n" << text_of(*model.graph);
    }
  }
  lower(model, rules, options.rewrite_options);
  return computes_the_same(text, model, samples);
}

/// Why the first source stayed.
inline std::string reason_for_staying(std::string_view text, const PaddingOptions& options = {}) {
  for (const DynamicSource& source : made_static(text, options).report.sources) {
    if (!source.padded) return source.remedy_or_reason;
  }
  return "";
}

}  // namespace onnxfit::test

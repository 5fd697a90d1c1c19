#include "passes/control_flow/control_flow.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ops/infer.hpp"
#include "passes/control_flow/loops.hpp"
#include "passes/control_flow/sequences.hpp"
#include "passes/pad/regions.hpp"
#include "passes/pad/translator.hpp"
#include "rules/canonical/canonical.hpp"

namespace onnxfit {
namespace {

// A branch that cannot run on these sizes is never taken by a run that ends. Left in, it would keep the model from
// loading, since runtimes infer the shapes of both branches.
ValueRefs take_known_branch(const Node& node, Builder& b) {
  Graph &yes = *node.subgraph("then_branch"), &no = *node.subgraph("else_branch");
  const Range condition = b.input(0).range();
  if (condition.low == condition.high) return b.inline_graph(condition.low != 0 ? yes : no, {});
  const bool yes_runs = can_run(yes);
  return yes_runs == can_run(no) ? ValueRefs() : b.inline_graph(yes_runs ? yes : no, {});
}

bool is_loop(const Node& node) { return node.is("Loop") || node.is("Scan") || node.is("onnxfit.BatchedScan"); }

class Flattener {
 public:
  Flattener(const PaddingOptions& options, PaddingReport& report) : options_(options), report_(report) {}

  /// Outer nodes first, since unrolling a loop may settle the conditions in it. Whether any was flattened.
  bool round(Graph& graph) {
    std::vector<Node*> nodes;
    for (Node& node : graph.nodes()) {
      if (!node.subgraphs().empty()) nodes.push_back(&node);
    }
    bool changed = false;
    for (Node* node : nodes) {
      if (node->is_erased()) continue;
      if (must_go(*node) && flatten(*node)) {
        changed = true;
        continue;
      }
      for (const Subgraph& subgraph : node->subgraphs()) changed |= round(*subgraph.graph);
    }
    return changed;
  }

 private:
  /// A loop also has to go if a selection or a sequence in it does.
  bool must_go(const Node& node) const {
    if (!node.is("If") && !is_loop(node)) return false;
    return options_.refuses(node) ||
           (is_loop(node) && std::ranges::any_of(node.subgraph("body")->all_nodes(), [&](const Node* inner) {
              return (is_selection(*inner) || inner->op.contains("Sequence")) && !inner->is("ReverseSequence") &&
                     options_.refuses(*inner);
            }));
  }

  bool flatten(Node& node) {
    std::string reason;
    if (is_loop(node)) {
      static const Rule unrolling{"unroll", {"Loop", "Scan"}, Exactness::exact, "its body, once for each trip", unroll};
      auto patch = try_rule(unrolling, node, options_.rewrite_options);
      if (patch) {
        note(node, true, "unroll it");
        report_.assumptions.insert_range(patch->assumptions);
        patch->commit();
        return true;
      }
      reason = patch.error().reason;
    }
    // Padding takes it up, together with the nodes that such sizes reach.
    if ((node.is("If") || node.is("Loop")) && touches_dynamic_sizes(node)) return false;
    if (node.is("If") || node.is("Loop")) {
      try {
        speculate(node);
        return true;
      } catch (const Declined& declined) {
        reason = declined.reason;
      }
    }
    note(node, false, reason);
    return false;
  }

  void speculate(Node& node) {
    Builder b(Builder::InPlace{}, node, options_.rewrite_options, "flatten-control-flow");
    Translator translator(b, std::nullopt);
    translator.translate(node);
    require(std::ranges::all_of(node.outputs(), [&](Value* output) { return translator[output].is_plain(); }),
            "its results have sizes that depend on the course that it takes; pin the inputs with --shape");
    note(node, true, describe_flattening(node));
    report_.assumptions.insert_range(b.assumptions());
    translator.replace_plain_results(node);
    erase_if_unused(node);
  }

  /// One entry for each node of the user's file, however often it was copied or tried.
  void note(const Node& node, bool flattened, std::string text) {
    DynamicSource source{node.origin, "", 0, flattened, std::move(text)};
    for (const Subgraph& subgraph : node.subgraphs())
      source.downstream_nodes += std::ssize(subgraph.graph->all_nodes());
    const auto earlier = std::ranges::find(report_.sources, node.origin, &DynamicSource::origin);
    if (earlier == report_.sources.end()) {
      report_.sources.push_back(std::move(source));
    } else {
      *earlier = std::move(source);
    }
  }

  const PaddingOptions& options_;
  PaddingReport& report_;
};

}  // namespace

const Rules& control_flow_cleanups() {
  static const Rules all = [] {
    Rules cleanups = sequence_cleanups();
    cleanups.push_back({"take-known-branch", {"If"}, Exactness::exact, "the branch that is taken", take_known_branch});
    cleanups.push_back({"counting-loop-as-range", {"Loop"}, Exactness::rounding, "a Range", counting_loop_as_range});
    return cleanups;
  }();
  return all;
}

void flatten_control_flow(Model& model, const PaddingOptions& options, PaddingReport& report) {
  Rules cleanups = basic_cleanups();
  cleanups.append_range(control_flow_cleanups());
  Flattener flattener(options, report);
  while (flattener.round(*model.graph))
    canonicalize(model, {.rewrite_options = options.rewrite_options, .rules = cleanups});
  remove_dead_code(*model.graph);

  // A node that failed may since have gone with its branch, or been settled by its neighbours.
  const std::vector<Node*> nodes = report.sources.empty() ? std::vector<Node*>{} : model.graph->all_nodes();
  std::erase_if(report.sources, [&](const DynamicSource& source) {
    const auto remains = [&](const Node* node) { return node->origin == source.origin && !node->subgraphs().empty(); };
    return !source.padded && std::ranges::none_of(nodes, remains);
  });
}

}  // namespace onnxfit

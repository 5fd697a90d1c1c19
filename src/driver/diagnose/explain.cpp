#include "driver/diagnose/explain.hpp"

#include <algorithm>

#include "driver/diagnose/pasted_log.hpp"
#include "driver/diagnose/symptom.hpp"
#include "driver/fit/blockers.hpp"
#include "runtime/compilers/messages.hpp"
#include "support/text.hpp"
#include "target/constraints.hpp"
#include "target/known_errors.hpp"

namespace onnxfit {
namespace {

/// How directly a text points at a cause.
enum class Pointing : uint8_t { wording, operator_name, node_name };

struct Lead {
  Cause cause;
  Pointing pointing = Pointing::wording;
  /// Among the nodes that the text names.
  size_t place = 0;
};

/// What is left of a text however it is wrapped, indented or quoted.
std::string gist_of(std::string_view text) {
  std::string gist = lowercase(text);
  std::erase(gist, ' ');
  std::ranges::replace(gist, '\'', '"');
  return gist;
}

/// A name that only the unwrapped text has was cut by a line break, and its pieces may be other nodes' names.
std::vector<const Node*> nodes_named_in_either(std::string_view lines, std::string_view joined, const Graph& graph) {
  const std::vector<const Node*> uncut = nodes_named_in(lines, graph);
  std::vector<const Node*> named = nodes_named_in(joined, graph);
  std::erase_if(named, [&](const Node* node) { return std::ranges::contains(uncut, node); });
  named.append_range(uncut);
  return named;
}

class Reader {
 public:
  Reader(std::string_view log, const Model& model, const Target& target)
      : lines_(one_line(log)),
        joined_(unwrapped(log)),
        gist_(gist_of(lines_ + '\n' + joined_)),
        tokens_(tokens_of(lines_)),
        named_(nodes_named_in_either(lines_, joined_, *model.graph)),
        model_(model),
        limits_(*target.constraints) {
    tokens_.append_range(tokens_of(joined_));
  }

  /// The longest of the fragments that is in the text.
  std::string found_among(const std::vector<std::string>& fragments, std::string_view op = {}) const {
    std::string longest;
    for (const std::string& pattern : fragments) {
      const std::string fragment = with_operator(pattern, op);
      if (fragment.size() > longest.size() && gist_.contains(gist_of(one_line(unescaped(fragment)))))
        longest = fragment;
    }
    return longest;
  }

  /// What the target file expects the compiler to print for this cause. A stall or a crash has only its circumstances.
  std::vector<std::string> fragments_for(const Cause& cause) const {
    std::vector<std::string> fragments{cause.compiler_says};
    const auto constraint = std::ranges::find(limits_.refuses, cause.constraint, &Constraint::id);
    if (constraint != limits_.refuses.end()) fragments.insert_range(fragments.end(), constraint->says);
    for (const auto& [key, says] : limits_.says) {
      const auto is_its_own = [&](const std::string& pattern) {
        return with_operator(pattern, cause.op) == cause.compiler_says;
      };
      if (constraint == limits_.refuses.end() && std::ranges::any_of(says, is_its_own))
        fragments.insert_range(fragments.end(), says);
    }
    if (cause.effect == name_of(Effect::stalls))
      fragments.insert(fragments.end(), {"no answer", "timeout", "timed out", "stall", "hung"});
    if (cause.effect == name_of(Effect::crashes))
      fragments.insert(fragments.end(), {"segmentation fault", "core dumped", "signal", "abort", "crash"});
    if (cause.effect == name_of(Effect::wrong))
      fragments.insert(fragments.end(), {"differ", "mismatch", "miscomputed"});
    return fragments;
  }

  Lead lead_for(Cause cause, const std::string& fragment) const {
    cause.compiler_says = fragment;
    for (size_t place = 0; place < named_.size(); ++place) {
      const auto own = std::ranges::find(cause.nodes, named_[place]->label());
      if (own == cause.nodes.end()) continue;
      std::rotate(cause.nodes.begin(), own, own + 1);
      if (named_[place]->origin) cause.source = source_of(*named_[place]->origin);
      return {std::move(cause), Pointing::node_name, place};
    }
    const bool names_operator = mentions(cause.op);
    return {std::move(cause), names_operator ? Pointing::operator_name : Pointing::wording};
  }

  /// For an error that no constraint accounts for: the nodes that the text names, or else the usual suspects.
  Cause cause_for(const KnownError& known, const std::string& fragment) const {
    Cause cause{.code = std::string(vendor_error_code),
                .summary = known.cause,
                .effect = "refused",
                .compiler_says = fragment,
                .evidence = "documented",
                .remedy = known.next_step};
    std::vector<const Node*> nodes = named_;
    if (nodes.empty()) {
      std::ranges::copy_if(model_.graph->all_nodes(), std::back_inserter(nodes), [&](const Node* node) {
        return std::ranges::contains(known.ops, node->op) || (known.ops.empty() && mentions(node->op));
      });
    }
    for (const Node* node : nodes) cause.nodes.push_back(node->label());
    if (!nodes.empty()) cause.op = nodes[0]->op;
    if (!nodes.empty() && nodes[0]->origin) cause.source = source_of(*nodes[0]->origin);
    if (cause.remedy.empty())
      cause.remedy = "the target file does not know of it; `fix --confirm` asks the compiler and works around it";
    return cause;
  }

  bool names_a_node() const { return !named_.empty(); }

 private:
  /// Also with a domain in front: "com.microsoft.Gelu", "v3::NonZero".
  bool mentions(std::string_view op) const {
    return !op.empty() && std::ranges::any_of(tokens_, [&](std::string_view token) {
      return token.substr(token.find_last_of(".:") + 1) == op;
    });
  }

  std::string lines_, joined_, gist_;
  std::vector<std::string_view> tokens_;
  std::vector<const Node*> named_;
  const Model& model_;
  const Constraints& limits_;
};

/// Causes that share only their wording with the text give way to any that it points at.
std::vector<Cause> likeliest(std::vector<Lead> leads) {
  std::ranges::stable_sort(leads, {}, [](const Lead& lead) {
    return std::tuple(-static_cast<int>(lead.pointing), lead.place, -std::ssize(lead.cause.compiler_says));
  });
  std::vector<Cause> causes;
  for (Lead& lead : leads) {
    if (lead.pointing != Pointing::wording || leads[0].pointing == Pointing::wording)
      causes.push_back(std::move(lead.cause));
  }
  return causes;
}

}  // namespace

std::vector<Cause> causes_behind(std::string_view log, const Model& model, const Target& target,
                                 std::vector<Cause> causes) {
  const Reader reader(unescaped(log), model, target);
  std::vector<Lead> leads;
  for (const Cause& cause : causes) {
    const std::string fragment = reader.found_among(reader.fragments_for(cause), cause.op);
    if (!fragment.empty()) leads.push_back(reader.lead_for(cause, fragment));
  }
  if (!leads.empty()) return likeliest(std::move(leads));

  const std::vector<KnownError> errors = known_errors(target);
  const auto known =
      std::ranges::find_if(errors, [&](const KnownError& error) { return !reader.found_among(error.says).empty(); });
  const bool is_known = known != errors.end();
  const std::string fragment = is_known ? reader.found_among(known->says) : "";
  for (Cause& cause : causes) {
    const bool is_of_its_kind = is_known && std::ranges::contains(known->codes, cause.code);
    Lead lead = reader.lead_for(std::move(cause), fragment);
    if (is_of_its_kind || lead.pointing != Pointing::wording) leads.push_back(std::move(lead));
  }
  if (!leads.empty()) return likeliest(std::move(leads));
  if (is_known) return {reader.cause_for(*known, fragment)};
  if (reader.names_a_node())
    return {reader.cause_for({.cause = "onnxfit does not know this message, but it names a node"}, "")};
  return {};
}

std::vector<const Node*> suspects_in(std::string_view log, const Model& model, const Target& target) {
  std::vector<Cause> causes;
  for (const Blocker& blocker : blockers_in(model, target)) {
    if (blocker.node == nullptr) continue;
    causes.push_back({.code = std::string(name_of(blocker.cause.code)),
                      .constraint = blocker.cause.id,
                      .op = blocker.node->op,
                      .nodes = {blocker.node->label()},
                      .effect = std::string(name_of(blocker.cause.effect)),
                      .compiler_says = blocker.cause.says});
  }
  std::unordered_map<std::string, const Node*> by_label;
  for (const Node* node : model.graph->all_nodes()) by_label.emplace(node->label(), node);
  const std::vector<Cause> behind = causes_behind(log, model, target, causes);
  std::vector<const Node*> suspects;
  for (const Cause& cause : behind.empty() ? causes : behind) {
    for (const std::string& label : cause.nodes) suspects.push_back(by_label.at(label));
  }
  return suspects;
}

}  // namespace onnxfit

#include "driver/diagnose/forms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "driver/diagnose/clauses.hpp"
#include "support/error.hpp"
#include "support/text.hpp"
#include "target/conditions.hpp"

namespace onnxfit {
namespace {

/// A near miss differs in one property, so it says more than a node that a compiler may have folded or fused away.
constexpr double near_miss_weight = 20;
constexpr size_t most_clauses = 5, most_taken = 300;

struct Subject {
  ExportedNode node;
  Setting setting;
  double weight = 1;

  static std::optional<Subject> of(const Node& node, int opset, double weight = 1) {
    const Setting setting{.opset = opset, .as_written = true};
    auto exported = ExportedNode::of(node, setting);
    return exported ? std::optional(Subject{std::move(*exported), setting, weight}) : std::nullopt;
  }

  bool meets(const NodeCondition& condition) const {
    Match match{setting, &node.node};
    return condition(node, match);
  }
};
using Subjects = std::vector<Subject>;

/// Null if the clauses do not go together, as `rank = 2` and `rank.min = 2` do not in TOML.
NodeCondition condition_of(const Form& form) {
  std::string toml = fmt::format("op = [{}]\n", fmt::join(form.ops | std::views::transform(toml_string), ", "));
  for (const auto& [key, value] : form.clauses) toml += fmt::format("{} = {}\n", key, value);
  try {
    return parse_node_condition(Entry::parse(toml, "a learned condition"));
  } catch (const Error&) {
    return nullptr;
  }
}

Subjects subjects_in(const Model& model, const NodeCondition& condition, double weight = 1) {
  Subjects subjects;
  for (const Node* node : model.graph->all_nodes()) {
    auto subject = Subject::of(*node, model.opset, weight);
    if (subject && subject->meets(condition)) subjects.push_back(std::move(*subject));
  }
  return subjects;
}

/// Writes the culprits as a pattern. A tensor that only one of them touches goes without a name.
class PatternWriter {
 public:
  explicit PatternWriter(const Observations& seen) : seen_(seen) {
    for (const Node* node : seen.culprits) {
      const ExportedNode exported = Subject::of(*node, seen.opset)->node;
      std::vector<std::string> inputs, outputs;
      for (const Value* input : exported.onnx_node.inputs) inputs.push_back(is_link(input) ? name_of(input) : "_");
      for (const Value* output : exported.outputs())
        outputs.push_back(outputs.empty() || is_link(output) ? name_of(output) : "_");
      for (auto* names : {&inputs, &outputs}) {
        while (names->size() > 1 && names->back() == "_") names->pop_back();
      }
      lines_.push_back(
          fmt::format("{} = {}({})", fmt::join(outputs, ", "), exported.full_name, fmt::join(inputs, ", ")));
    }
  }

  std::string text() const {
    return lines_.size() <= 3 ? fmt::format("\"{}\"", fmt::join(lines_, "  "))
                              : fmt::format("\"\"\"\n  {}\"\"\"", fmt::join(lines_, "\n  "));
  }

  /// What goes before the key of a clause on this node. The last is the subject, unless another could be.
  std::string path_to(const Node* node) {
    const bool is_subject =
        node == seen_.culprits.back() && std::ranges::count(seen_.culprits, node->op, &Node::op) == 1;
    return is_subject ? "" : fmt::format("where.{}.producer.", name_of(node->output()));
  }

 private:
  bool is_link(const Value* value) const {
    const auto touches = [&](const Node* node) {
      return value->producer() == node || std::ranges::contains(node->inputs(), value);
    };
    return value != nullptr && std::ranges::count_if(seen_.culprits, touches) > 1;
  }

  std::string name_of(const Value* value) {
    if (!std::ranges::contains(named_, value)) named_.push_back(value);
    return fmt::format("t{}", std::ranges::find(named_, value) - named_.begin());
  }

  const Observations& seen_;
  std::vector<const Value*> named_;
  std::vector<std::string> lines_;
};

std::vector<Candidate> candidates_for(const Observations& seen) {
  PatternWriter pattern(seen);
  std::vector<Candidate> all;
  for (const Node* node : seen.culprits | std::views::reverse) {
    for (Candidate& candidate : clauses_about(*node, seen.opset)) {
      candidate.clause.key.insert(0, pattern.path_to(node));
      all.push_back(std::move(candidate));
    }
  }
  return all;
}

Form with(Form form, const Clause& clause) {
  form.clauses.push_back(clause);
  return form;
}

class Separator {
 public:
  Separator(const Observations& seen, const Form& start) {
    const NodeCondition condition = condition_of(start);
    for (const Model* model : seen.failing) {
      if (Subjects found = subjects_in(*model, condition); !found.empty()) failing_.push_back(std::move(found));
    }
    for (const Model* model : seen.near_misses)
      std::ranges::move(subjects_in(*model, condition, near_miss_weight), std::back_inserter(passing_));
    for (const auto& [node, opset] : seen.taken) {
      if (node->op != seen.culprits.back()->op || passing_.size() >= most_taken) continue;
      if (auto subject = Subject::of(*node, opset); subject && subject->meets(condition))
        passing_.push_back(std::move(*subject));
    }
  }

  bool covers_failures(const Form& form) const {
    const NodeCondition condition = condition_of(form);
    return condition && std::ranges::all_of(failing_, [&](const Subjects& nodes) {
             return std::ranges::any_of(nodes, [&](const Subject& node) { return node.meets(condition); });
           });
  }

  /// The weight of the passing nodes that the form takes in.
  double excess_of(const Form& form) const {
    const NodeCondition condition = condition_of(form);
    double excess = 0;
    for (const Subject& node : passing_) excess += node.meets(condition) ? node.weight : 0;
    return excess;
  }

 private:
  std::vector<Subjects> failing_;
  Subjects passing_;
};

}  // namespace

std::vector<const Node*> Form::nodes_in(const Model& model) const {
  return subjects_in(model, condition_of(*this)) |
         std::views::transform([](const Subject& subject) { return &subject.node.node; }) |
         std::ranges::to<std::vector>();
}

std::string Form::text() const {
  const auto quoted = ops | std::views::transform(toml_string);
  std::string text = fmt::format(fmt::runtime(ops.size() == 1 ? "op = {}\n" : "op = [{}]\n"), fmt::join(quoted, ", "));
  for (const auto& [key, value] : clauses) text += fmt::format("when.{} = {}\n", key, value);
  return text;
}

// Greedy set cover: each round adds the clause that clears the most passing nodes, for what it is worth.
Form widest_form(const Observations& seen) {
  Form form{{Subject::of(*seen.culprits.back(), seen.opset)->node.full_name}};
  if (seen.culprits.size() > 1) form.clauses.push_back({"pattern", PatternWriter(seen).text()});
  const size_t given = form.clauses.size();
  const Separator separator(seen, form);
  std::vector<Candidate> candidates = candidates_for(seen);
  for (double excess = separator.excess_of(form); excess > 0 && form.clauses.size() < given + most_clauses;) {
    std::erase_if(candidates,
                  [&](const Candidate& each) { return !separator.covers_failures(with(form, each.clause)); });
    const auto gain = [&](const Candidate& each) {
      return (excess - separator.excess_of(with(form, each.clause))) * each.worth;
    };
    const std::vector<double> gains = candidates | std::views::transform(gain) | std::ranges::to<std::vector>();
    const auto best = std::ranges::max_element(gains);
    if (best == gains.end() || *best <= 0) break;
    form = with(form, candidates[best - gains.begin()].clause);
    excess = separator.excess_of(form);
  }
  for (size_t position = form.clauses.size(); position-- > given;) {
    Form shorter = form;
    shorter.clauses.erase(shorter.clauses.begin() + position);
    if (separator.excess_of(shorter) == separator.excess_of(form)) form = std::move(shorter);
  }
  return form;
}

Form narrowest_form(const Observations& seen, Form widest) {
  const Separator separator({.culprits = seen.culprits, .failing = {seen.failing.front()}}, widest);
  for (const Candidate& each : candidates_for(seen)) {
    if (each.is_exact && separator.covers_failures(with(widest, each.clause))) widest = with(widest, each.clause);
  }
  return widest;
}

std::string toml_string(std::string_view text) {
  const std::string safe = printable(text);
  if (safe.contains('"') && !safe.contains('\'')) return "'" + safe + "'";
  std::string quoted = "\"";
  for (const char letter : safe)
    quoted += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  return quoted + '"';
}

}  // namespace onnxfit

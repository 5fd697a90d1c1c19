#include "passes/pad/regions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace onnxfit {
namespace {

bool has_dynamic_shape(const Value* value) {
  return value && value->fact.shape && value->fact.shape->depends_on(Source::data);
}

bool is_dynamic(const Value* value) {
  const auto from_data = [](const Expr& size) { return size.depends_on(Source::data); };
  return has_dynamic_shape(value) ||
         (value && value->fact.contents && std::ranges::any_of(*value->fact.contents, from_data));
}

/// Inference has lost track of its size, which may therefore depend on the data if its operands' sizes do.
bool is_untraced(const Value* value) { return !value->fact.shape || value->fact.shape->depends_on(Source::analysis); }

bool gives_dynamic_shape(const Node& node) {
  return std::ranges::any_of(node.outputs(),
                             [](const Value* output) { return !output->uses().empty() && has_dynamic_shape(output); });
}

std::vector<Value*> operands_of(const Node& node) {
  std::vector<Value*> operands = node.subgraphs().empty() ? std::vector<Value*>{} : node.captures();
  std::ranges::copy_if(node.inputs(), std::back_inserter(operands),
                       [](const Value* input) { return input != nullptr; });
  return operands;
}

void add_sources(const Node& node, std::vector<const Node*>& sources) {
  const size_t before = sources.size();
  for (const Subgraph& subgraph : node.subgraphs()) {
    for (const Node& inner : subgraph.graph->nodes()) add_sources(inner, sources);
  }
  if (!gives_dynamic_shape(node)) return;
  if (is_selection(node) || (sources.size() == before && std::ranges::none_of(operands_of(node), is_dynamic))) {
    sources.push_back(&node);
  }
}

class DisjointSets {
 public:
  size_t add() {
    parents_.push_back(parents_.size());
    return parents_.back();
  }
  size_t find(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  /// The earlier member names the set.
  void unite(size_t a, size_t b) {
    a = find(a), b = find(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace

bool touches_dynamic_sizes(const Node& node) {
  if (std::ranges::any_of(operands_of(node), is_dynamic) || gives_dynamic_shape(node)) return true;
  return std::ranges::any_of(node.subgraphs(), [](const Subgraph& subgraph) {
    return std::ranges::any_of(subgraph.graph->nodes(), touches_dynamic_sizes);
  });
}

std::vector<Region> dynamic_regions(Graph& graph) {
  DisjointSets sets;
  std::vector<Node*> members;
  std::unordered_map<const Value*, size_t> links;
  for (Node& node : graph.nodes()) {
    std::vector<size_t> linked;
    if (!links.empty()) {
      for (const Value* operand : operands_of(node)) {
        if (const auto found = links.find(operand); found != links.end()) linked.push_back(found->second);
      }
    }
    if (linked.empty() && !gives_dynamic_shape(node) && (node.subgraphs().empty() || !touches_dynamic_sizes(node))) {
      continue;
    }
    const size_t member = sets.add();
    members.push_back(&node);
    for (const size_t other : linked) sets.unite(member, other);
    for (const Value* output : node.outputs()) {
      if (is_dynamic(output) || is_untraced(output)) links.emplace(output, member);
    }
  }

  std::map<size_t, Region> by_set;
  for (size_t member = 0; member < members.size(); ++member) {
    Region& region = by_set[sets.find(member)];
    region.nodes.push_back(members[member]);
    add_sources(*members[member], region.sources);
  }
  std::vector<Region> regions;
  for (auto& [set, region] : by_set) regions.push_back(std::move(region));
  return regions;
}

int64_t count_downstream(const Node& source) {
  std::unordered_set<const Node*> reached;
  for (const Subgraph& subgraph : source.subgraphs()) reached.insert_range(subgraph.graph->all_nodes());
  for (std::vector<const Node*> pending{&source}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Value* output : node->outputs()) {
      if (!is_dynamic(output)) continue;
      for (const Use& use : output->uses()) {
        const Node* user = use.node->is_terminator() ? use.node->graph()->parent() : use.node;
        if (user && reached.insert(user).second) pending.push_back(user);
      }
    }
  }
  return std::ssize(reached);
}

std::string describe_result(const Node& source) {
  const auto found = std::ranges::find_if(source.outputs(), has_dynamic_shape);
  if (found == source.outputs().end()) return {};
  std::vector<std::string> sizes;
  for (const Expr& size : *(*found)->fact.shape) {
    const std::optional<Expr> bound = size.bound();
    sizes.push_back(!size.depends_on(Source::data) ? size.text() : bound ? "0.." + bound->text() : "any");
  }
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

}  // namespace onnxfit

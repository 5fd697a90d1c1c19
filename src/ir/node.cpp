#include <algorithm>
#include <unordered_set>

#include "ir/graph.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

Graph* enclosing(const Graph* graph) { return graph->parent() != nullptr ? graph->parent()->graph() : nullptr; }

const Graph* draft_around(const Graph* graph) {
  while (graph != nullptr && !graph->is_draft()) graph = enclosing(graph);
  return graph;
}

bool is_inside(const Value& value, const Node& owner) {
  for (const Graph* graph = value.graph(); graph != nullptr; graph = enclosing(graph)) {
    if (graph->parent() == &owner) return true;
  }
  return false;
}

/// The longer list stays in place, so that passing one along a chain of replacements takes linear time.
template <class T>
void move_all(std::vector<T>& from, std::vector<T>& to) {
  if (from.size() > to.size()) std::swap(from, to);
  std::ranges::move(from, std::back_inserter(to));
  from.clear();
}

}  // namespace

Node* Value::produced_by(std::string_view op) const {
  return producer_ != nullptr && producer_->is(op) ? producer_ : nullptr;
}

Node* Value::only_user() const {
  if (uses_.empty()) return nullptr;
  Node* first = uses_.front().node;
  return std::ranges::all_of(uses_, [&](const Use& use) { return use.node == first; }) ? first : nullptr;
}

Graph* Value::graph() const { return producer_ != nullptr ? producer_->graph() : graph_; }

bool Value::is_output() const {
  return std::ranges::any_of(uses_, [](const Use& use) { return use.node->is_terminator(); });
}

void Value::replace_uses_with(Value* other) {
  if (other == this) return;
  move_all(notes, other->notes);
  while (!uses_.empty()) uses_.back().node->set_input(uses_.back().position, other);
}

Node::Node() = default;

Node::~Node() {
  for (const Value* output : outputs_) delete output;
}

bool Node::is(std::string_view full_name) const {
  if (domain.empty()) return op == full_name;
  return full_name.size() == domain.size() + 1 + op.size() && full_name.starts_with(domain) && full_name.ends_with(op);
}

std::string Node::full_name() const { return domain.empty() ? op : domain + "." + op; }

std::string Node::label() const {
  if (origin && !origin->name.empty()) return origin->name;
  if (!name.empty()) return name;
  return outputs_.empty() || outputs_[0]->name.empty() ? op : outputs_[0]->name;
}

void Node::succeed(Node& other) {
  move_all(other.fused, fused);
  if (other.origin != nullptr && other.origin != origin) fused.push_back(other.origin);
}

void Node::link(size_t position) {
  Value* value = inputs_[position];
  if (value == nullptr || use_slots_[position] >= 0) return;
  const Graph* draft = draft_around(graph_);
  if (draft != nullptr && draft != draft_around(value->graph())) return;
  use_slots_[position] = static_cast<int>(value->uses_.size());
  value->uses_.push_back({this, static_cast<int>(position)});
}

// The last use takes the freed slot, so that a constant with 100,000 uses loses each in constant time.
void Node::unlink(size_t position) {
  const int slot = use_slots_[position];
  if (slot < 0) return;
  std::vector<Use>& uses = inputs_[position]->uses_;
  uses[slot] = uses.back();
  uses[slot].node->use_slots_[uses[slot].position] = slot;
  uses.pop_back();
  use_slots_[position] = -1;
}

void Node::set_input(size_t position, Value* value) {
  if (position >= inputs_.size()) {
    inputs_.resize(position + 1, nullptr);
    use_slots_.resize(position + 1, -1);
  }
  unlink(position);
  inputs_[position] = value;
  link(position);
}

void Node::set_inputs(const std::vector<Value*>& values) {
  for (size_t position = 0; position < inputs_.size(); ++position) unlink(position);
  inputs_ = values;
  use_slots_.assign(values.size(), -1);
  for (size_t position = 0; position < inputs_.size(); ++position) link(position);
}

bool Node::is_used() const {
  return std::ranges::any_of(outputs_, [](const Value* output) { return !output->uses().empty(); });
}

Value* Node::add_output() {
  Value* output = outputs_.emplace_back(new Value);
  output->producer_ = this;
  output->position_ = static_cast<int>(outputs_.size()) - 1;
  return output;
}

void Node::drop_outputs_from(size_t count) {
  for (; outputs_.size() > count; outputs_.pop_back()) {
    if (is_used(outputs_.size() - 1)) bug("an output that is in use was dropped");
    delete outputs_.back();
  }
}

Graph* Node::subgraph(std::string_view attribute) const {
  const auto found = std::ranges::find(subgraphs_, attribute, &Subgraph::name);
  return found != subgraphs_.end() ? found->graph.get() : nullptr;
}

Graph& Node::add_subgraph(std::string attribute) {
  Graph& graph = *subgraphs_.emplace_back(std::move(attribute), std::make_unique<Graph>()).graph;
  graph.parent_ = this;
  return graph;
}

std::vector<Value*> Node::captures() const {
  std::vector<Value*> captured;
  if (subgraphs_.empty()) return captured;
  std::unordered_set<const Value*> seen;
  const auto note = [&](std::span<Value* const> values) {
    for (Value* value : values) {
      if (value != nullptr && !is_inside(*value, *this) && seen.insert(value).second) captured.push_back(value);
    }
  };
  for (const Subgraph& subgraph : subgraphs_) {
    for (const Node& node : subgraph.graph->nodes()) {
      note(node.inputs());
      note(node.captures());
    }
    note(subgraph.graph->outputs());
  }
  return captured;
}

bool Node::is_terminator() const { return this == &graph_->terminator(); }

}  // namespace onnxfit

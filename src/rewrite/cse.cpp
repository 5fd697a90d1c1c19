#include "rewrite/cse.hpp"

#include <algorithm>

#include "ir/annotations.hpp"
#include "ops/traits.hpp"
#include "support/integers.hpp"

namespace onnxfit {

ConstantPool::ConstantPool(Graph& graph) : graph_(graph) {
  by_hash_.reserve(graph.constants().size());
  for (const Value& stored : graph.constants()) {
    if (stored.uses().empty()) continue;
    const Use use = stored.uses().front();
    Value* constant = use.node->input(use.position);
    constant->replace_uses_with(share(constant));
  }
}

Value* ConstantPool::find(const Tensor& tensor, size_t hash) const {
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (*entry->second->fact.constant == tensor) return entry->second;
  }
  return nullptr;
}

Value* ConstantPool::store(const Tensor& tensor, const std::string& name) {
  const size_t hash = tensor.hash();
  Value* found = find(tensor, hash);
  return found != nullptr ? found : by_hash_.emplace(hash, graph_.add_constant(tensor, name))->second;
}

Value* ConstantPool::share(Value* constant) {
  // Equal numbers may be quantized differently.
  if (quantization_of(constant) != nullptr) return constant;
  const size_t hash = constant->fact.constant->hash();
  Value* found = find(*constant->fact.constant, hash);
  return found != nullptr ? found : by_hash_.emplace(hash, constant)->second;
}

Node* NodePool::earlier_twin(Node& node) {
  if (!node.subgraphs().empty() || is_unpredictable(node)) return nullptr;
  size_t hash = hash_combine(std::hash<std::string>()(node.op), node.attributes.hash());
  for (const Value* input : node.inputs()) hash = hash_combine(hash, std::hash<const Value*>()(input));
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    Node& other = *entry->second;
    if (&other != &node && !other.is_erased() && other.op == node.op && other.domain == node.domain &&
        other.outputs().size() == node.outputs().size() && std::ranges::equal(other.inputs(), node.inputs()) &&
        other.attributes == node.attributes) {
      return &other;
    }
  }
  by_hash_.emplace(hash, &node);
  return nullptr;
}

Value* MemberPool::member_read_by(const Node& node) {
  const bool inserts = node.is("SequenceInsert"), reads = node.is("SequenceAt");
  if (!inserts && !reads && !node.is("SequenceErase")) return nullptr;
  const Value *sequence = node.input(0), *given = node.input(inserts ? 2 : 1);
  if (!sequence->fact.members || (given != nullptr && (!given->is_constant() || given->fact.constant->count() != 1)))
    return nullptr;
  const int64_t count = std::ssize(*sequence->fact.members), places = inserts ? count + 1 : count;
  int64_t place = given != nullptr ? given->fact.constant->int_at(0) : places - 1;
  if (place < 0) place += count;
  if (place < 0 || place >= places) return nullptr;

  const auto [entry, is_new] = members_.try_emplace(sequence);
  if (is_new) {
    std::vector<Use> first(count);
    for (int i = 0; i < count; ++i) first[i] = {sequence->produced_by("SequenceConstruct"), i};
    entry->second = std::move(first);
  }
  const PersistentList<Use> members = entry->second;
  if (reads) return members[place].node != nullptr ? members[place].node->input(members[place].position) : nullptr;
  members_[node.output()] = inserts ? members.with(place, {node.output()->producer(), 1}) : members.without(place);
  return nullptr;
}

}  // namespace onnxfit

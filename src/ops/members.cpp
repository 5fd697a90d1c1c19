#include "ops/members.hpp"

namespace onnxfit {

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

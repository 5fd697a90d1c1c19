#include "rules/canonical/scatter_chains.hpp"

#include <algorithm>

#include "rules/canonical/strides.hpp"
#include "rules/lower/axis_map.hpp"
#include "rules/lower/indices.hpp"

namespace onnxfit {
namespace {

/// A few writes to blocks of a tensor lower to a few Slices each, which their union may not.
constexpr size_t shortest_chain = 8;

bool is_link(const Node* node) {
  return node != nullptr && (node->is("ScatterND") || node->is("ScatterElements")) && node->input(1)->is_constant() &&
         node->input(1)->fact.rank() > 0;
}

/// What the indices of two links must have in common to be joined.
Dims frame_of(const Node& link) {
  Dims dims = link.input(1)->fact.constant->dims();
  if (link.is("ScatterND")) return {dims.back()};
  if (const auto axis = link.attr<int64_t>("axis"); axis >= 0 && axis < std::ssize(dims)) dims[axis] = 0;
  return dims;
}

bool follows(const Node& later, const Node* earlier) {
  return is_link(&later) && is_link(earlier) && later.input(0) == earlier->output() && later.op == earlier->op &&
         later.graph() == earlier->graph() && later.attributes == earlier->attributes &&
         frame_of(later) == frame_of(*earlier);
}

/// The links up to `last` whose results nothing else reads, in order. None if `last` may yet come to be such a link.
std::vector<const Node*> chain_ending_in(const Node& last) {
  const auto& uses = last.output()->uses();
  const auto goes_on = [&](const Use& use) { return follows(*use.node, &last); };
  const auto may_go = [&](const Use& use) { return goes_on(use) || use.node->is("Gather") || use.node->is("Slice"); };
  if (!is_link(&last) || (std::ranges::any_of(uses, goes_on) && std::ranges::all_of(uses, may_go))) return {};
  std::vector chain = {&last};
  for (const Value* data = last.input(0); data->uses().size() == 1 && follows(*chain.back(), data->producer());) {
    chain.push_back(data->producer());
    data = chain.back()->input(0);
  }
  std::ranges::reverse(chain);
  return chain;
}

int64_t from_front(int64_t index, int64_t size) {
  only_if(-size <= index && index < size);
  return index < 0 ? index + size : index;
}

// ScatterND(ScatterND(x, i, u), j, v)  ->  ScatterND(x, [i, j], [u, v]), less the writes that later ones replace.
ValueRefs merge_scatter_nds(const Node& last, Builder& b) {
  const auto chain = chain_ending_in(last);
  if (chain.size() < shortest_chain) return {};
  const ValueRef x = b.ref(chain.front()->input(0));
  const int64_t depth = b.input(1).dim(-1);
  only_if(depth > 0);
  std::vector<Dims> places;
  ValueRefs updates;
  for (const Node* link : chain) {
    const Dims indices = b.ref(link->input(1)).ints();
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      if (i % depth == 0) places.emplace_back();
      places.back().push_back(from_front(indices[i], x.dim(i % depth)));
    }
    const Shape rows = joined(Shape{std::ssize(indices) / depth}, x.shape().part(depth, x.rank()));
    updates.push_back(reshape(b.ref(link->input(2)), rows));
  }
  std::map<Dims, int64_t> last_writes;
  for (int64_t i = 0; i < std::ssize(places); ++i) last_writes[places[i]] = i;
  const bool overwrites = last.attr<std::string>("reduction") == "none";
  Dims kept, indices;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (overwrites && last_writes[places[i]] != i) continue;
    kept.push_back(i);
    indices.append_range(places[i]);
  }
  return b.repeat(last, {x, b.table(Type::i64, {std::ssize(kept), depth}, indices), gather(concat(updates, 0), kept)});
}

// The same for ScatterElements, whose indices and updates are joined along its axis.
ValueRefs merge_scatter_elements(const Node& last, Builder& b) {
  const auto chain = chain_ending_in(last);
  if (chain.size() < shortest_chain) return {};
  const ValueRef x = b.ref(chain.front()->input(0));
  const int64_t axis = x.axis(last.attr<int64_t>("axis"));
  ValueRefs indices, updates;
  for (const Node* link : chain) {
    indices.push_back(cast(b.ref(link->input(1)), Type::i64));
    updates.push_back(b.ref(link->input(2)));
  }
  const ValueRef all = concat(indices, axis);
  if (last.attr<std::string>("reduction") == "none") {
    // One node's writes to one place are in no order.
    const Dims positions = all.ints();
    const int64_t inner = strides_of(all.dims())[axis];
    std::set<std::array<int64_t, 3>> places;
    for (int64_t i = 0; i < std::ssize(positions); ++i)
      only_if(places.insert({i / inner / all.dim(axis), from_front(positions[i], x.dim(axis)), i % inner}).second);
  }
  return b.repeat(last, {x, all, concat(updates, axis)});
}

/// What a ScatterND overwrites, if that is a block: some positions along one axis, and all along the others.
struct Block {
  int64_t axis;
  Dims positions;
  /// With the rank of the data.
  ValueRef updates() const { return reshape(given, data.shape().with(axis, std::ssize(positions))); }
  ValueRef data, given;
};

std::optional<Block> block_written_by(const Node* link, Builder& b) {
  if (!is_link(link) || !link->is("ScatterND") || link->attr<std::string>("reduction") != "none") return std::nullopt;
  const ValueRef data = b.ref(link->input(0)), indices = b.ref(link->input(1));
  const Shape leading = data.shape().part(0, indices.dim(-1));
  if (leading.empty() || !leading.is_static() || indices.count() == 0) return std::nullopt;
  const auto grid = grid_of(linear_positions(indices, leading).ints(), leading.dims());
  if (!grid) return std::nullopt;
  Dims partial = sequence(0, leading.rank());
  std::erase_if(partial, [&](int64_t axis) { return (*grid)[axis] == sequence(0, data.dim(axis)); });
  if (partial.size() > 1) return std::nullopt;
  const int64_t axis = partial.empty() ? 0 : partial.front();
  return Block{axis, (*grid)[axis], data, b.ref(link->input(2))};
}

// x[:, 0:2] = u; x[:, 2:4] = v; x[:, 0:2]  ->  u.  A read that nothing has written goes to the tensor before the
// writes.
ValueRefs read_past_scatters(const Node& node, Builder& b) {
  const auto strides = is_link(node.input(0)->producer()) ? strides_read_by(node) : std::nullopt;
  if (!strides || strides->size() != 1) return {};
  const auto [axis, first, step, count] = strides->front();
  ValueRefs operands = b.all_inputs();
  for (auto block = block_written_by(node.input(0)->producer(), b); block && block->axis == axis;
       block = block_written_by(operands[0].value()->producer(), b)) {
    Dims places(count, -1);
    for (const auto& [place, position] : std::views::enumerate(block->positions)) {
      if (position >= first && (position - first) % step == 0 && (position - first) / step < count)
        places[(position - first) / step] = place;
    }
    const int64_t missed = std::ranges::count(places, -1);
    if (missed == 0) return {reshape(take(block->updates(), axis, places), b.result().shape())};
    if (missed < count) break;
    operands[0] = block->data;
  }
  return operands[0] == b.input(0) ? ValueRefs() : b.repeat(node, operands);
}

// x[:, 0:2] = u; x[:, 5] = v  ->  x[:, [0,1,5]] = Concat(u, v).  Once all is written, x is not needed.
ValueRefs merge_written_blocks(const Node& node, Builder& b) {
  if (node.input(0)->uses().size() != 1) return {};
  const auto earlier = block_written_by(node.input(0)->producer(), b);
  // Each merge copies what the earlier ones have made, so a long chain is merged in stretches.
  constexpr size_t longest_stretch = 32;
  const auto later =
      earlier && earlier->positions.size() <= longest_stretch ? block_written_by(&node, b) : std::nullopt;
  if (!later || later->axis != earlier->axis) return {};
  const int64_t axis = later->axis;
  const std::set<int64_t> overwritten(std::from_range, later->positions);
  Dims kept, positions;
  for (const auto& [place, position] : std::views::enumerate(earlier->positions)) {
    if (!overwritten.contains(position)) kept.push_back(place), positions.push_back(position);
  }
  positions.append_range(later->positions);
  const ValueRef updates =
      concat({kept.empty() ? ValueRef() : take(earlier->updates(), axis, kept), later->updates()}, axis);
  if (const int64_t size = later->data.dim(axis); std::ssize(std::set(std::from_range, positions)) == size) {
    Dims places(size);
    for (const auto& [place, position] : std::views::enumerate(positions)) places[position] = place;
    return {take(updates, axis, places)};
  }
  Dims dims = updates.shape().part(0, axis + 1).dims(), indices;
  const Dims strides = strides_of(dims);
  for (int64_t i = 0; i < element_count(dims); ++i) {
    for (int64_t k = 0; k < axis; ++k) indices.push_back(i / strides[k] % dims[k]);
    indices.push_back(positions[i % dims[axis]]);
  }
  dims.push_back(axis + 1);
  return {b.op("ScatterND", {earlier->data, b.table(Type::i64, dims, indices), updates})};
}

}  // namespace

Rules scatter_chain_cleanups() {
  return {{"merge-scatter-nds", {"ScatterND"}, Exactness::exact, "one scatter for the whole chain", merge_scatter_nds},
          {"merge-scatter-elements",
           {"ScatterElements"},
           Exactness::exact,
           "one scatter for the whole chain",
           merge_scatter_elements},
          {"merge-written-blocks", {"ScatterND"}, Exactness::exact, "one scatter for both", merge_written_blocks},
          {"read-past-scatters",
           {"Gather", "Slice"},
           Exactness::exact,
           "a read of what was written there",
           read_past_scatters}};
}

}  // namespace onnxfit

#include "rules/canonical/scatter_chains.hpp"

#include <algorithm>

#include "rewrite/idioms.hpp"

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

/// One position along one axis.
struct Layer {
  int64_t axis, position;
};

/// What a Gather or a Slice reads, if that is one layer.
std::optional<Layer> layer_read_by(const Node& node, Builder& b) {
  const auto is_single = [](const Value* operand) {
    return operand == nullptr || (operand->is_constant() && operand->fact.constant->count() == 1);
  };
  if (!std::ranges::all_of(node.inputs().subspan(1), is_single)) return std::nullopt;
  const ValueRef x = b.input(0);
  const int64_t axis = x.axis(node.is("Gather") ? node.attr<int64_t>("axis") : b.input(3) ? b.input(3).ints()[0] : 0);
  if (node.is("Slice") && b.result().size(axis) != 1) return std::nullopt;
  return Layer{axis, from_front(b.input(1).ints()[0], x.dim(axis))};
}

// out[t] = h; ...; out[t]  ->  h.  A read that no link has written goes to the tensor before those links.
ValueRefs read_past_scatters(const Node& node, Builder& b) {
  const auto writer_of = [](const Value* value) {
    const Node* link = value->produced_by("ScatterND");
    return is_link(link) ? link : nullptr;
  };
  const Value* earlier = node.input(0);
  for (size_t links = 0; links < shortest_chain; ++links) {
    if (writer_of(earlier) == nullptr) return {};
    earlier = writer_of(earlier)->input(0);
  }
  const auto layer = layer_read_by(node, b);
  if (!layer) return {};
  const ValueRef whole = b.input(0);
  ValueRefs operands = b.all_inputs();
  for (const Node* link = writer_of(node.input(0)); link != nullptr; link = writer_of(link->input(0))) {
    const Tensor& indices = *link->input(1)->fact.constant;
    const int64_t depth = indices.dims().back();
    if (layer->axis >= depth) break;
    Dims sizes;
    for (int64_t axis = 0; axis < depth; ++axis) sizes.push_back(axis == layer->axis ? 1 : whole.dim(axis));
    only_if(element_count(sizes) > 0);
    const Dims strides = strides_of(sizes);
    bool touches = false, is_the_layer = indices.count() == element_count(sizes) * depth;
    for (int64_t i = 0; i < indices.count(); ++i) {
      const int64_t axis = i % depth, index = from_front(indices.int_at(i), whole.dim(axis));
      const bool matches = index == (axis == layer->axis ? layer->position : i / depth / strides[axis] % sizes[axis]);
      touches |= matches && axis == layer->axis;
      is_the_layer &= matches;
    }
    if (is_the_layer && link->attr<std::string>("reduction") == "none")
      return {reshape(b.ref(link->input(2)), b.result().shape())};
    if (touches) break;
    operands[0] = b.ref(link->input(0));
  }
  return operands[0] == whole ? ValueRefs() : b.repeat(node, operands);
}

}  // namespace

Rules scatter_chain_cleanups() {
  return {{"merge-scatter-nds", {"ScatterND"}, Exactness::exact, "one scatter for the whole chain", merge_scatter_nds},
          {"merge-scatter-elements",
           {"ScatterElements"},
           Exactness::exact,
           "one scatter for the whole chain",
           merge_scatter_elements},
          {"read-past-scatters",
           {"Gather", "Slice"},
           Exactness::exact,
           "a read of what was written there",
           read_past_scatters}};
}

}  // namespace onnxfit

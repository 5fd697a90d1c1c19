#include "rules/fuse/siblings.hpp"

#include <algorithm>
#include <map>

#include "rewrite/idioms.hpp"
#include "rewrite/match.hpp"

namespace onnxfit {
namespace {

/// Joining copies the matrices. Past this size their products dwarf the cost of a node, and nothing is gained.
constexpr size_t largest_joined_matrix = size_t{8} << 20U;

/// The nodes of that operator that read one tensor as their first input, in order, for each tensor with several.
std::vector<std::vector<Node*>> siblings_in(const Graph& graph, std::string_view op) {
  std::vector<std::vector<Node*>> groups;
  std::map<std::pair<const Graph*, const Value*>, size_t> group_of;
  for (Node* node : graph.all_nodes()) {
    if (!node->is(op) || node->input(0)->uses().size() < 2) continue;
    const auto [entry, is_new] = group_of.try_emplace({node->graph(), node->input(0)}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(node);
  }
  return groups;
}

void replace_by_split(const std::vector<Value*>& parts, ValueRef whole, int64_t axis) {
  Builder& b = whole.builder();
  Dims lengths;
  for (Value* part : parts) lengths.push_back(b.ref(part).dim(axis));
  const ValueRefs pieces = b.op_with_outputs(parts.size(), "Split", {whole, b.ints(lengths)}, {{"axis", axis}});
  for (size_t i = 0; i < parts.size(); ++i) {
    pieces[i].value()->name = parts[i]->name;
    parts[i]->replace_uses_with(pieces[i].value());
  }
  for (const Value* part : parts) erase_if_unused(*part->producer());
}

struct Projection {
  Node* product;
  /// Null if there is none.
  Value* bias;
  Value* result;
};

std::optional<Projection> projection_of(Node& product) {
  const Value* matrix = product.input(1);
  if (!matrix->is_constant() || matrix->fact.rank() != 2 || matrix->uses().size() != 1 || !is_ordinary_float(matrix) ||
      product.input(0)->is_constant() || product.output()->fact.rank() < 1 || matrix->fact.constant->count() == 0) {
    return std::nullopt;
  }
  const Node* reader = has_one_reader(product.output()) ? product.output()->only_user() : nullptr;
  Value* bias = reader != nullptr && reader->is("Add") ? with_constant(reader).constant : nullptr;
  if (bias == nullptr || bias->fact.constant->dims() != Dims{matrix->fact.constant->dims()[1]}) {
    return Projection{&product, nullptr, product.output()};
  }
  return Projection{&product, bias, reader->output()};
}

void join(const std::vector<Projection>& projections, const RewriteOptions& rewrite_options) {
  Builder b(Builder::InPlace{}, *projections.front().product, rewrite_options, "join-projections");
  ValueRefs matrices, biases;
  std::vector<Value*> results;
  size_t bytes = 0, biased = 0;
  for (const auto& [product, bias, result] : projections) {
    bytes += product->input(1)->fact.constant->bytes().size();
    biased += bias != nullptr ? 1 : 0;
  }
  const size_t nodes_before = projections.size() + biased, nodes_after = biased > 0 ? 3 : 2;
  if (bytes > largest_joined_matrix || nodes_before <= nodes_after) return;

  for (const auto& [product, bias, result] : projections) {
    const ValueRef matrix = matrices.emplace_back(b.ref(product->input(1)));
    biases.push_back(bias != nullptr ? b.ref(bias) : b.full(matrix.type(), {matrix.size(1)}, 0));
    results.push_back(result);
  }
  ValueRef whole = matmul(b.input(0), concat(matrices, 1));
  if (biased > 0) whole = whole + concat(biases, 0);
  replace_by_split(results, whole, whole.rank() - 1);
}

/// The one axis along which a Slice with step 1 shortens its input, and where it starts.
std::optional<std::pair<int64_t, int64_t>> start_of(const Node& slice) {
  const auto start = scalar_of(slice.input(1));
  const auto given_axis = slice.input(3) != nullptr ? scalar_of(slice.input(3)) : 0;
  const Fact &from = slice.input(0)->fact, &to = slice.output()->fact;
  if (!start || !given_axis || !from.shape || !to.shape) return std::nullopt;
  if (slice.input(4) != nullptr && scalar_of(slice.input(4)) != 1) return std::nullopt;
  const auto axis = static_cast<int64_t>(*given_axis < 0 ? *given_axis + from.rank() : *given_axis);
  const Expr &size = (*from.shape)[axis], &length = (*to.shape)[axis];
  if (!size.is_number() || !length.is_number() || length == 0) return std::nullopt;
  return std::pair(axis, static_cast<int64_t>(std::max(*start < 0 ? *start + size.number() : *start, 0.0)));
}

}  // namespace

void join_projections(Graph& graph, const RewriteOptions& rewrite_options) {
  for (const auto& products : siblings_in(graph, "MatMul")) {
    std::vector<Projection> projections;
    for (Node* product : products) {
      if (const auto projection = projection_of(*product)) projections.push_back(*projection);
    }
    if (projections.size() > 1) join(projections, rewrite_options);
  }
}

void slices_as_split(Graph& graph, const RewriteOptions& rewrite_options) {
  for (const auto& slices : siblings_in(graph, "Slice")) {
    Value* whole = slices.front()->input(0);
    if (whole->is_constant() || !is_ordinary_float(whole)) continue;
    std::map<std::pair<int64_t, int64_t>, Value*> by_start;
    for (const Node* slice : slices) {
      if (const auto start = start_of(*slice)) by_start.emplace(*start, slice->output());
    }
    if (by_start.empty()) continue;
    const int64_t axis = by_start.begin()->first.first;
    std::vector<Value*> parts;
    int64_t covered = 0;
    while (by_start.contains({axis, covered})) {
      covered += (*parts.emplace_back(by_start[{axis, covered}])->fact.shape)[axis].number();
    }
    if (parts.size() < 2 || (*whole->fact.shape)[axis] != covered) continue;
    Builder b(Builder::InPlace{}, *slices.front(), rewrite_options, "slices-as-split");
    replace_by_split(parts, b.ref(whole), axis);
  }
}

}  // namespace onnxfit

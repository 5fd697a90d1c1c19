// An If or a Loop whose course depends on the data: everything runs, and selects keep what would have.
#include <algorithm>

#include "passes/pad/translator.hpp"
#include "rules/control_flow/loops.hpp"

namespace onnxfit {
namespace {

bool is_empty(const Padded& x) { return std::ranges::contains(x.data.shape(), Expr(0)); }

/// `size` gives the true size of each axis of the result.
Padded either(ValueRef condition, const Padded& yes, const Padded& no, const std::function<Expr(int64_t)>& size,
              Translator& t) {
  require(yes.data.fact().container == Container::tensor && no.data.fact().container == Container::tensor,
          "gives a sequence or an optional that depends on the data");
  require(yes.data.rank() == no.data.rank(), "has branches whose results differ in rank");
  Shape rows;
  AxisLayouts layouts;
  for (int64_t axis = 0; axis < yes.data.rank(); ++axis) {
    const Layout *a = yes.layout(axis), *b = no.layout(axis);
    const Expr a_rows = yes.data.size(axis), b_rows = no.data.size(axis);
    rows.push_back(max(a_rows, b_rows));
    if (a == b && a_rows == b_rows) {
      layouts.push_back(a);
    } else if ((!a || a->is_prefix) && (!b || b->is_prefix)) {
      const ValueRef count = where(condition, t.layouts.count(a, a_rows), t.layouts.count(b, b_rows));
      layouts.push_back(t.layouts.prefix(size(axis), count, rows.back()));
    } else {
      const auto mask = [&](const Layout* layout, const Expr& has) {
        const ValueRef within = less(t.b.iota(index_type, rows.back()), t.layouts.count(nullptr, has));
        return layout ? resized(t.layouts.mask(layout), 0, rows.back()) & within : within;
      };
      const Expr most = max(yes.most(axis), no.most(axis));
      layouts.push_back(t.layouts.masked(size(axis), select(condition, mask(a, a_rows), mask(b, b_rows)), most));
    }
  }
  const auto widened = [&](ValueRef values) {
    for (int64_t axis = 0; axis < rows.rank(); ++axis) values = resized(values, axis, rows[axis]);
    return values;
  };
  if (is_empty(yes) || is_empty(no)) return (is_empty(yes) ? no : yes).rearranged(widened, layouts);
  return Padded(select(condition, widened(yes.data), widened(no.data)), layouts);
}

Paddeds branch(const Node& node, Paddeds in, Translator& t) {
  const Graph &then_branch = *node.subgraph("then_branch"), &else_branch = *node.subgraph("else_branch");
  const ValueRef condition = reshape(in[0].data, {});
  if (condition.is_constant()) return t.speculate(condition.number() != 0 ? then_branch : else_branch, {}, {});
  const Paddeds yes = t.speculate(then_branch, {}, condition), no = t.speculate(else_branch, {}, ~condition);
  Paddeds results;
  for (size_t i = 0; i < yes.size(); ++i) {
    const auto size = [&](int64_t axis) { return result_size(node, axis, i); };
    results.push_back(node.is_used(i) ? either(condition, yes[i], no[i], size, t) : Padded());
  }
  return results;
}

// Every trip up to the bound is made. Once the loop would have ended its state stands still, and what later trips add
// to its scan outputs is dead. A state that grows, such as a decoder's tokens, goes on growing for those later trips,
// so that each has static sizes, and only the loop's result keeps the length at which it ended.
Paddeds loop(const Node& node, Paddeds in, Translator& t) {
  // With no trip count, a counter in the condition may still end it: while (i < 10 && error > limit).
  constexpr int64_t most_trips_tried = 256;
  in.resize(std::max<size_t>(in.size(), 2));
  const Graph& body = *node.subgraph("body");
  const std::optional<int64_t> bound = most_trips(node), cap = t.layouts.max_rows();
  const int64_t trips = std::min(bound.value_or(cap.value_or(most_trips_tried)), cap.value_or(Expr::unbounded));
  if (bound) afford_trips(node, trips, t.b);

  const ValueRef limit = in[0].data ? reshape(in[0].data, {}) : ValueRef(), truth = t.b.scalar(Type::boolean, 1);
  const auto within_limit = [&](ValueRef go, int64_t trip) {
    const auto made = static_cast<double>(trip);
    return !limit || limit.range().low > made ? go : go & greater(limit, made);
  };
  const auto like_input = [&](ValueRef x, size_t input) {
    return Padded(with_rank(x, body.inputs()[input]->fact.rank()));
  };
  Paddeds state(in.begin() + 2, in.end()), next = state;
  std::vector<ValueRefs> scans(body.outputs().size() - 1 - state.size());
  ValueRefs made;
  ValueRef runs = within_limit(in[1].data ? reshape(in[1].data, {}) : truth, 0);
  for (int64_t trip = 0; trip < trips && runs.range().high != 0; ++trip) {
    afford_trips(node, trip + 1, t.b);
    Paddeds arguments{like_input(t.b.scalar(Type::i64, static_cast<double>(trip)), 0), like_input(truth, 1)};
    arguments.append_range(next);
    const bool surely = runs.range().low != 0;
    const Paddeds results = t.speculate(body, arguments, surely ? ValueRef() : runs);
    require(std::ranges::all_of(results, &Padded::is_plain), "carries a size that depends on the data");
    for (size_t i = 0; i < state.size(); ++i) {
      const auto size = [](int64_t) { return Expr::fresh(Source::data); };
      state[i] = surely ? results[1 + i] : either(runs, results[1 + i], state[i], size, t);
      next[i] = results[1 + i].data.is_constant() || !state[i].is_plain() ? results[1 + i] : state[i];
    }
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(results[1 + state.size() + i].data);
    made.push_back(runs);
    runs = within_limit(runs & reshape(results[0].data, {}), trip + 1);
  }
  require(!made.empty(), "never runs");
  if (runs.range().high != 0 && trips != bound) {
    require(cap.has_value(), "has no bound on its trips; give one with --max-rows N, or make it constant with --set");
    t.layouts.watch(reshape(runs, {1}));
  }

  const Layout* layout = nullptr;
  for (const ValueRefs& scan : scans) {
    if (!layout) layout = t.layouts.masked(Expr::fresh(Source::data), stack(made, 0), std::ssize(made), true);
    state.emplace_back(stack(scan, 0), with_layout(AxisLayouts(scan[0].rank() + 1), 0, layout));
  }
  return state;
}

}  // namespace

std::string describe_flattening(const Node& node) {
  return has_trait(node, Trait::branches) ? "run both branches and select"
                                          : "unroll it to its bound, and select the trip on which it ends";
}

Implementations<Paddable> branching_paddings() { return {{"If", {branch}}, {"Loop", {loop}}}; }

}  // namespace onnxfit

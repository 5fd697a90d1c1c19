#include "passes/resize/site.hpp"

#include <algorithm>

#include "ops/axis_roles.hpp"
#include "ops/traits.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit::resizing {
namespace {

/// Of candidates that come to the same numbers, keeps the first with the least penalty.
void drop_duplicates(const Site& site, Candidates& candidates) {
  std::ranges::stable_sort(candidates, {}, &Candidate::penalty);
  const Binding at_wanted = binding_to(site.sizes.change().to);
  Candidates distinct;
  for (const Candidate& candidate : candidates) {
    const Shape numbers = bound(candidate.numbers, at_wanted);
    const auto is_same = [&](const Candidate& other) { return bound(other.numbers, at_wanted) == numbers; };
    if (numbers.is_static() && std::ranges::none_of(distinct, is_same)) distinct.push_back(candidate);
  }
  candidates = std::move(distinct);
}

/// Whether the node has constant sizes for a tensor of which inference has lost track, as behind an unknown operator.
bool has_unchecked_sizes(const Site& site) {
  constexpr int64_t to_the_end = 1 << 30;
  const int operand = resizable(site.node).size_operand;
  if (operand < 0 || site.is_fixed(0) || !site.is_fixed(operand)) return false;
  if (site.runs_decide() && site.sizes.change().moving().size() == 1) return false;
  const Fact& data = site.fact(0);
  const bool is_lost = !data.shape || data.shape->depends_on(Source::analysis) ||
                       (data.shape->depends_on(Source::data) && site.traced.input(0)->fact.is_static());
  const auto is_size = [&](const Expr& number) { return number.low() > 0 && number.low() < to_the_end; };
  return is_lost && std::ranges::any_of(site.elements(operand).value_or(Shape()), is_size);
}

}  // namespace

bool Site::has_only_fixed_operands() const {
  return std::ranges::all_of(sequence(0, std::ssize(node.inputs())), is_fixed);
}

std::optional<Shape> Site::elements(size_t operand) const {
  const auto contents = node.input(operand) != nullptr ? contents_of(fact(operand)) : std::nullopt;
  if (!contents || !std::ranges::all_of(*contents, [&](const Expr& element) { return sizes.is_known(element); }))
    return std::nullopt;
  return Shape(contents->begin(), contents->end());
}

bool Site::is_batch(const Expr& size) const {
  const auto is_other = [&](const Expr& symbol) { return sizes.moves(symbol) && !sizes.holds_batch(symbol); };
  return runs_decide() && sizes.holds_batch(size) && std::ranges::none_of(size.symbols(), is_other);
}

std::vector<Expr> Site::sizes_traced_as(int64_t number, const Expr& related) const {
  std::vector<Expr> found;
  std::ranges::copy_if(sizes.seen(), std::back_inserter(found), [&](const Expr& size) {
    return sizes.traced(size) == number && (!sizes.moves(related) || share_a_symbol(size, related));
  });
  return found;
}

Readings readings_at(const Site& site) {
  const auto read = resizable(site.node).readings;
  if (read == nullptr || site.node.inputs().empty()) return {};
  // The node is known to be valid only for operands of the ranks that they had in the trace.
  const bool has_traced_ranks = std::ranges::all_of(sequence(0, std::ssize(site.node.inputs())), [&](size_t i) {
    return site.node.input(i) == nullptr || site.fact(i).rank() == site.traced.input(i)->fact.rank();
  });
  Readings readings = has_traced_ranks ? read(site) : Readings();
  std::ranges::stable_sort(readings, {}, &Reading::penalty);
  if (readings.size() < most_combinations && !has_unchecked_sizes(site)) return readings;
  if (readings.empty()) readings.emplace_back();
  for (Reading& reading : readings) reading.needs_consent = true;
  return readings;
}

Readings readings_from(const Site& site, std::vector<Candidates> lists,
                       const std::vector<std::pair<int, std::string_view>>& operands) {
  for (Candidates& list : lists) drop_duplicates(site, list);
  Readings readings;
  for (const Candidates& pick : combinations(lists)) {
    Reading& reading = readings.emplace_back();
    std::vector<Shape> dealt(operands.size());
    size_t next = 0;
    for (const Candidate& candidate : pick) {
      for (const Expr& number : candidate.numbers) dealt[next++ % dealt.size()].push_back(number);
      reading.penalty += candidate.penalty;
      reading.needs_consent |= candidate.needs_consent;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto [operand, what] = operands[i];
      const Shape written = *site.elements(operand), traced = bound(written, binding_to(site.sizes.change().from));
      if (dealt[i] != written) reading.edits.push_back(sizes_edit(site, operand, what, traced, dealt[i]));
    }
  }
  return readings;
}

Readings readings_of_each(const Site& site, int operand, std::string_view what,
                          const std::function<Candidates(int64_t index, int64_t number)>& read) {
  const auto written = site.elements(operand);
  if (!written) return {};
  std::vector<Candidates> lists;
  for (const Expr& number : *written)
    lists.push_back(number.is_number() ? read(std::ssize(lists), number.number()) : Candidates{{.numbers = {number}}});
  return readings_from(site, std::move(lists), {{operand, what}});
}

Edit sizes_edit(const Site& site, int operand, std::string_view what, Shape before, Shape after) {
  const Type type = site.fact(operand).type;
  const Shape& shape = site.shape(operand);
  Fact fact = after.is_static() ? Fact::of(Tensor::from_ints(type, shape.dims(), after.dims())) : Fact::of(type, shape);
  if (!fact.constant) fact.contents = after;
  const auto build = [=](Builder& b, const Binding& bind) {
    return cast(reshape(b.sizes(bound(after, bind)), shape), type);
  };
  return {operand, std::move(fact), build, std::string(what), std::move(before), std::move(after)};
}

bool is_near_start(int64_t position, int64_t traced_size) {
  return position == 0 || position < traced_size / 4 || (position == 1 && traced_size > 2);
}

Expr in_proportion(const Site& site, const Expr& size, int64_t part) {
  return floor_div(size * part, std::max<int64_t>(site.sizes.traced(size), 1));
}

Dims combined_axes(const Node& node) {
  if (node.input(0) == nullptr || node.outputs().empty() || only_moves(node) || only_reshapes(node)) return {};
  const std::vector<AxisRole> roles = axis_roles(node).inputs[0];
  if (!is_reduction(node) && std::ranges::none_of(roles, &AxisRole::is_known)) return {};
  Dims axes = sequence(0, std::ssize(roles));
  std::erase_if(axes, [&](int64_t axis) { return roles[axis].is_independent(); });
  return axes;
}

std::vector<Use> uses_downstream(const Value& value) {
  constexpr size_t most_uses = 64;
  std::vector<Use> uses = value.uses();
  for (size_t i = 0; i < std::min(uses.size(), most_uses); ++i) {
    const Node& user = *uses[i].node;
    if (is_elementwise(user) || only_moves(user) || only_reshapes(user)) uses.append_range(user.output()->uses());
  }
  return uses;
}

}  // namespace onnxfit::resizing

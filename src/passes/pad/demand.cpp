#include "passes/pad/demand.hpp"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "ops/axis_roles.hpp"
#include "ops/traits.hpp"
#include "rewrite/materialization.hpp"

namespace onnxfit {
namespace {

std::optional<std::vector<Expr>> elements_of(const Value* value) {
  if (!value->is_constant()) return value->fact.contents;
  return Shape(value->fact.constant->ints());
}

/// The end of the rows that a Slice takes from the front of this axis.
std::optional<int64_t> slice_end(const Node& slice, int64_t axis) {
  const auto starts = elements_of(slice.input(1)), ends = elements_of(slice.input(2));
  if (!starts || !ends) return std::nullopt;
  const auto axes = slice.input(3) ? elements_of(slice.input(3)) : Shape(sequence(0, std::ssize(*starts)));
  const auto steps = slice.input(4) ? elements_of(slice.input(4)) : std::vector<Expr>(starts->size(), 1);
  for (size_t i = 0; axes && steps && i < axes->size(); ++i) {
    if ((*axes)[i] != axis && (*axes)[i] != axis - slice.input(0)->fact.rank()) continue;
    if ((*starts)[i].low() >= 0 && (*ends)[i].low() >= 0 && (*steps)[i].low() > 0) return (*ends)[i].high();
  }
  return std::nullopt;
}

/// Where a reshape puts an axis that it leaves whole.
std::optional<int64_t> reshaped_axis(const Shape& from, int64_t axis, const Shape& to) {
  for (int64_t place = 0; place < to.rank(); ++place) {
    if (to[place] == from[axis] && to.part(0, place).count() == from.part(0, axis).count()) return place;
  }
  return std::nullopt;
}

/// The triples of a NonMaxSuppression, if `value` is their last column.
const Value* triples_of_boxes(Value* value) {
  const Node* pick = behind_materializations(value)->producer();
  if (!pick || pick->inputs().size() < 2 || !pick->input(1)->is_constant()) return nullptr;
  const Dims at = pick->input(1)->fact.constant->ints();
  const bool is_last_column =
      pick->is("Gather") && pick->attr<int64_t>("axis") == 1 && (at == Dims{2} || at == Dims{-1});
  return is_last_column ? behind_materializations(pick->input(0)) : nullptr;
}

/// Whether `keys` holds the score that each kept box was ranked by.
bool are_own_scores(Value* keys, const Node& suppression) {
  const Node* read = behind_materializations(keys)->producer();
  if (!read || read->inputs().size() != 2) return false;
  const Value *all = read->input(0), *scores = suppression.input(1);
  if (read->is("GatherND")) return all == scores && read->input(1) == suppression.output();
  if (!read->is("Gather") || behind_materializations(read->input(0)) != behind_materializations(suppression.input(1)))
    return false;
  const bool is_one_list = scores->fact.shape && scores->fact.shape->count() == scores->fact.shape->back();
  return is_one_list && all->fact.rank() == 1 && triples_of_boxes(read->input(1)) == suppression.output();
}

/// Follows the rows of a NonMaxSuppression's result through the graph.
class RowWalk {
 public:
  explicit RowWalk(const Node& suppression) : suppression_(suppression) {}

  bool follow(const Value& value, int64_t axis) {
    if (value.uses().empty() || !seen_.emplace(&value, axis).second) return true;
    return value.fact.shape &&
           std::ranges::all_of(value.uses(), [&](const Use& use) { return follow(value, axis, use); });
  }

  /// Sizes may be read, as long as cutting the rows leaves what is made of them unchanged: min(len(keep), 300).
  bool hides_lengths() const {
    const auto cut = [&](const Expr& symbol) {
      return std::ranges::contains(lengths_, symbol) ? std::optional(min(symbol, rows)) : std::nullopt;
    };
    std::unordered_set<const Value*> seen;
    for (std::vector<const Value*> pending = sizes_; !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!seen.insert(value).second || value->is_constant()) continue;
      const auto& contents = value->fact.contents;
      if (!contents) return false;
      if (std::ranges::all_of(*contents, [&](const Expr& size) { return size.substitute(cut) == size; })) continue;
      for (const Use& use : value->uses()) {
        if (use.node->is_terminator()) return false;
        pending.append_range(use.node->outputs());
      }
    }
    return true;
  }

  /// Cutting each class short shifts the positions that a TopK gives, so they may serve only to pick from these rows.
  bool hides_positions() const {
    const auto picks = [&](const Use& use) {
      return use.node->is("Gather") && use.position == 1 &&
             seen_.contains({use.node->input(0), use.node->attr<int64_t>("axis")});
    };
    return std::ranges::all_of(rankings_,
                               [&](const Node* top) { return std::ranges::all_of(top->output(1)->uses(), picks); });
  }

  int64_t rows = 0;

 private:
  bool follow(const Value& value, int64_t axis, const Use& use) {
    const Node& user = *use.node;
    if (user.is_terminator()) {
      const Node* parent = user.graph()->parent();
      return parent && parent->is("If") && follow(*parent->output(use.position), axis);
    }
    if (user.is("Shape")) {
      sizes_.push_back(user.output());
      lengths_.push_back((*value.fact.shape)[axis]);
      return outermost(lengths_.back()).kind == Outermost::Kind::symbol;
    }
    if (const auto end = user.is("Slice") && use.position == 0 ? slice_end(user, axis) : std::nullopt) {
      if (*end > Range::of(Type::i32).high) return follow(*user.output(), axis) && is_whole(user, axis);
      rows = std::max(rows, *end);
      return true;
    }
    if (is_ranking(&user) && use.position == 0) {
      rows = std::max(rows, static_cast<int64_t>(user.input(1)->fact.range().high));
      rankings_.push_back(&user);
      return user.attr<int64_t>("axis") == axis;
    }
    if (user.is("Gather") && use.position == 0 && user.attr<int64_t>("axis") == axis) {
      const Value& picks = *user.input(1);
      if (!picks.is_constant()) return picks.position() == 1 && is_ranking(picks.producer());
      rows = std::max(rows, static_cast<int64_t>(picks.fact.range().high) + 1);
      return picks.fact.range().low >= 0;
    }
    if (only_reshapes(user) && use.position == 0) {
      const auto& shape = user.output()->fact.shape;
      const auto place = shape ? reshaped_axis(*value.fact.shape, axis, *shape) : std::nullopt;
      return place && follow(*user.output(), *place);
    }

    const AxisRoles roles = axis_roles(user);
    const AxisRole role = roles.inputs[use.position][axis];
    if (!role.is_independent()) return false;
    for (size_t i = 0; i < user.outputs().size(); ++i) {
      const auto place = roles.output_axis(i, role.label);
      if (!place || (*user.output(i)->fact.shape)[*place] != (*value.fact.shape)[axis]) return false;
      if (!follow(*user.output(i), *place)) return false;
    }
    return true;
  }

  bool is_ranking(const Node* node) const {
    return node && node->is("TopK") && node->attr<int64_t>("largest") != 0 && node->attr<int64_t>("sorted") != 0 &&
           node->input(1)->fact.range().high < Range::of(Type::i32).high &&
           are_own_scores(node->input(0), suppression_);
  }

  static bool is_whole(const Node& slice, int64_t axis) {
    const auto& shape = slice.output()->fact.shape;
    return shape && (*shape)[axis] == (*slice.input(0)->fact.shape)[axis];
  }

  const Node& suppression_;
  std::vector<const Node*> rankings_;
  std::set<std::pair<const Value*, int64_t>> seen_;
  std::vector<const Value*> sizes_;
  std::vector<Expr> lengths_;
};

}  // namespace

std::optional<int64_t> boxes_demanded(const Node& suppression) {
  RowWalk walk(suppression);
  const bool is_hidden = walk.follow(*suppression.output(), 0) && walk.hides_lengths() && walk.hides_positions();
  return is_hidden && walk.rows > 0 ? std::optional(walk.rows) : std::nullopt;
}

}  // namespace onnxfit

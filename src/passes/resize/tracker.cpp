#include "passes/resize/tracker.hpp"

#include <algorithm>
#include <ranges>

namespace onnxfit::resizing {

std::vector<std::string> SizeChange::moving() const {
  std::vector<std::string> names;
  for (const auto& [name, size] : to) {
    if (size != from.at(name) && !std::ranges::contains(always_open, name)) names.push_back(name);
  }
  return names;
}

Binding binding_to(const Sizes& sizes) {
  return [sizes](const Expr& size) {
    return size.substitute([&](const Expr& symbol) {
      const auto found = sizes.find(symbol.text());
      return found == sizes.end() || !symbol.depends_on(Source::input) ? std::nullopt
                                                                       : std::optional<Expr>(found->second);
    });
  };
}

Shape bound(const Shape& sizes, const Binding& bind) {
  Shape result;
  for (const Expr& size : sizes) result.push_back(bind(size));
  return result;
}

void bind_inputs(Model& model, const Binding& bind) {
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    auto& shape = model.graph->inputs()[i]->fact.shape;
    if (shape) model.inputs[i].declared.shape = shape = bound(*shape, bind);
  }
  for (Port& output : model.outputs) output.declared.shape.reset();
  forget(*model.graph);
  // What the file declares of an unknown operator's results holds only at the file's sizes.
  for (const Node* node : model.graph->all_nodes()) {
    for (Value* output : node->outputs()) output->fact.shape.reset();
  }
}

bool share_a_symbol(const Expr& a, const Expr& b) {
  return std::ranges::any_of(a.symbols(), [&](const Expr& symbol) { return b.mentions(symbol); });
}

bool SizeTracker::is_known(const Fact& fact) const {
  return fact.shape &&
         std::ranges::all_of(*fact.shape, [&](const Expr& size) { return is_known(size) && traced(size) > 0; });
}

bool SizeTracker::moves(const Expr& size) const {
  return !size.is_number() && is_known(size) && std::ranges::any_of(size.symbols(), [&](const Expr& symbol) {
    return !std::ranges::contains(change_.always_open, symbol.text());
  });
}

bool SizeTracker::holds_batch(const Expr& size) const {
  return std::ranges::contains(size.symbols(), change_.batch, &Expr::text);
}

Composition SizeTracker::composition(const Expr& size) const {
  if (!size.is_number()) {
    for (const Composition& known : compositions_ | std::views::reverse) {
      if (known.size == size) return known;
    }
  }
  return {size, traced(size)};
}

std::vector<Composition> SizeTracker::factors(const Shape& shape) const {
  std::vector<Composition> all;
  for (const Expr& size : shape) {
    Composition whole = composition(size);
    if (whole.kind == Composition::Kind::product) {
      all.append_range(whole.parts);
    } else {
      all.push_back(std::move(whole));
    }
  }
  return all;
}

void SizeTracker::track_sizes(std::span<Value* const> values) {
  for (const Value* value : values) {
    if (value == nullptr || !value->fact.shape) continue;
    for (const Expr& size : *value->fact.shape) {
      if (!size.is_number() && !std::ranges::contains(seen_, size) && moves(size)) seen_.push_back(size);
    }
  }
}

// Lay both shapes along the running product of their traced sizes: each new axis then covers some of the old factors.
void SizeTracker::track_merge(const Node& reshape) {
  if (!is_known(reshape.input(0)->fact) || !is_known(reshape.output()->fact)) return;
  const std::vector<Composition> given = factors(*reshape.input(0)->fact.shape);
  int64_t axis_begin = 1;
  for (const Expr& size : *reshape.output()->fact.shape) {
    const int64_t axis_end = axis_begin * traced(size);
    Composition merged{size, traced(size), Composition::Kind::product};
    Expr product = 1;
    int64_t begin = 1;
    for (const Composition& factor : given) {
      const int64_t end = begin * factor.traced, low = std::max(begin, axis_begin), high = std::min(end, axis_end);
      begin = end;
      const bool follows = share_a_symbol(factor.size, size);
      if (high < low || high % low != 0 || (high == low && !(follows && factor.traced == 1))) continue;
      const int64_t share = high / low;
      merged.parts.push_back(!follows ? Composition{share, share}
                             : share == factor.traced
                                 ? factor
                                 : Composition{floor_div(factor.size * share, factor.traced), share});
      product = product * merged.parts.back().size;
    }
    axis_begin = axis_end;
    const bool adds_up = is_known(product) && traced(product) == merged.traced && wanted(product) == wanted(size);
    if (!size.is_number() && merged.parts.size() > 1 && adds_up) compositions_.push_back(std::move(merged));
  }
}

void SizeTracker::track_join(const Node& concat) {
  if (!is_known(concat.output()->fact)) return;
  const auto axis = concat.attr<int64_t>("axis");
  const Expr& size = (*concat.output()->fact.shape)[axis];
  if (size.is_number() || concat.inputs().size() < 2) return;
  Composition joined{size, traced(size), Composition::Kind::sum};
  for (const Value* part : concat.inputs()) {
    if (!is_known(part->fact)) return;
    joined.parts.push_back(composition((*part->fact.shape)[axis]));
  }
  // Cutting an axis up and joining it again, as a roll does, says nothing new of its size.
  if (!std::ranges::contains(seen_, size)) compositions_.push_back(std::move(joined));
}

void SizeTracker::rewind(Mark mark) {
  compositions_.resize(mark.compositions);
  seen_.resize(mark.seen);
}

}  // namespace onnxfit::resizing

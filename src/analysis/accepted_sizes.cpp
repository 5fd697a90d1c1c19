#include "analysis/accepted_sizes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "support/integers.hpp"

namespace onnxfit {
namespace {

struct Run {
  int64_t first, last;
  std::string text() const { return first == last ? std::to_string(first) : fmt::format("{} to {}", first, last); }
};

std::vector<Run> runs_of(const Dims& members) {
  std::vector<Run> runs;
  for (const int64_t size : members) {
    if (runs.empty() || runs.back().last + 1 != size) runs.push_back({size, size});
    runs.back().last = size;
  }
  return runs;
}

/// The first run from which all are equally long and equally far apart. The last may be cut short by the limit.
size_t start_of_pattern(const std::vector<Run>& runs) {
  size_t start = runs.size() - 2;
  const int64_t period = runs.back().first - runs[start].first, length = runs[start].last - runs[start].first;
  while (start > 0 && runs[start].first - runs[start - 1].first == period &&
         runs[start - 1].last - runs[start - 1].first == length) {
    --start;
  }
  return start;
}

std::string listed(std::span<const Run> runs) {
  constexpr size_t most_listed = 8;
  std::vector<std::string> texts;
  for (const Run& run : runs.first(std::min(runs.size(), most_listed))) texts.push_back(run.text());
  if (runs.size() > most_listed) texts.push_back(fmt::format("and others up to {}", runs.back().last));
  return fmt::format("{}", fmt::join(texts, ", "));
}

/// Gives axes their sizes one after another, and steps back where that leaves none for a later axis.
class Solver {
 public:
  Solver(const Demands& demands, const Sizes& wish, Sizes fixed) : sizes_(std::move(fixed)) {
    for (const auto& [name, size] : wish) {
      if (!sizes_.contains(name)) axes_.push_back({name, size});
    }
    for (const Demand& demand : demands) {
      const std::vector<std::string> names = symbols_of(demand);
      const auto is_named = [&](const Axis& axis) { return std::ranges::contains(names, axis.name); };
      const auto last = std::ranges::find_last_if(axes_, is_named);
      if (last.empty()) is_hopeless_ |= !is_met(demand, sizes_);
      if (!last.empty()) last.front().settles.push_back(&demand);
      for (Axis& axis : axes_) axis.binds_later_ones |= is_named(axis) && &axis != &*last.begin();
    }
  }

  std::optional<Sizes> solve() { return !is_hopeless_ && assign(0) ? std::optional(sizes_) : std::nullopt; }

 private:
  struct Axis {
    std::string name;
    int64_t wish;
    /// The demands that can be judged once this axis has its size.
    std::vector<const Demand*> settles;
    bool binds_later_ones = false;
  };

  bool assign(size_t position) {
    if (position == axes_.size()) return true;
    const Axis& axis = axes_[position];
    const auto holds = [&](const Demand* demand) { return is_met(*demand, sizes_); };
    for (int64_t step = 0; step < 2 * limit_for(axis.wish) && tries_left_ > 0; ++step) {
      const int64_t size = axis.wish + (step % 2 == 0 ? step / 2 : -(step + 1) / 2);
      if (size < 1) continue;
      --tries_left_;
      sizes_[axis.name] = size;
      if (!std::ranges::all_of(axis.settles, holds)) continue;
      if (assign(position + 1)) return true;
      if (!axis.binds_later_ones) break;
    }
    return false;
  }

  Sizes sizes_;
  std::vector<Axis> axes_;
  bool is_hopeless_ = false;
  int64_t tries_left_ = 300'000;
};

}  // namespace

std::optional<int64_t> value_at(const Expr& expr, const Sizes& sizes) {
  if (expr.is_number()) return expr.number();
  if (expr.depends_on(Source::data) || expr.depends_on(Source::analysis)) return std::nullopt;
  return expr.evaluate([&](const std::string& name) {
    const auto found = sizes.find(name);
    return found == sizes.end() ? std::nullopt : std::optional(found->second);
  });
}

bool is_met(const Demand& demand, const Sizes& sizes) {
  const auto found = value_at(demand.found, sizes), wanted = value_at(demand.wanted, sizes);
  return !found || !wanted || demand.is_met_by(*found, *wanted);
}

std::vector<std::string> symbols_of(const Demand& demand) {
  std::set<std::string> names;
  for (const Expr& side : {demand.found, demand.wanted}) {
    for (const Expr& symbol : side.symbols()) names.insert(symbol.text());
  }
  return {names.begin(), names.end()};
}

void drop_repeats(Demands& demands) {
  std::unordered_map<size_t, Demands> seen;
  std::erase_if(demands, [&](const Demand& demand) {
    Demands& alike = seen[hash_combine(demand.found.hash(), demand.wanted.hash())];
    const bool is_repeat = std::ranges::any_of(alike, [&](const Demand& other) {
      return other.kind == demand.kind && other.found == demand.found && other.wanted == demand.wanted;
    });
    if (!is_repeat) alike.push_back(demand);
    return is_repeat;
  });
}

Demands demands_of(Graph& graph) {
  forget(graph);
  Demands demands;
  for (Node& node : graph.nodes()) infer(node, demands);
  drop_repeats(demands);
  return demands;
}

bool SizeSet::contains(int64_t size) const {
  return is_everything() || size == far_member || std::ranges::binary_search(members, size);
}

bool SizeSet::is_endless() const {
  if (is_everything()) return true;
  if (members.size() < 3) return false;
  int64_t widest_gap = 1;
  for (size_t i = 1; i < members.size(); ++i) widest_gap = std::max(widest_gap, members[i] - members[i - 1]);
  return members.back() + widest_gap > tried_up_to;
}

std::optional<int64_t> SizeSet::nearest(int64_t wish) const {
  if (is_everything()) return wish;
  if (members.empty()) return far_member;
  const auto distance = [&](int64_t size) { return std::abs(size - wish); };
  const int64_t tried = std::ranges::min(members, {}, distance);
  return std::ranges::min(tried, far_member.value_or(tried), {}, distance);
}

std::string SizeSet::text() const {
  if (is_everything() || std::ssize(members) == tried_up_to) return "any size";
  if (far_member && !is_endless()) {
    return fmt::format("{}{} (no other size past {} was tried)",
                       members.empty() ? "" : SizeSet{members, tried_up_to}.text() + ", ", *far_member, tried_up_to);
  }
  if (members.empty()) return "no size";
  const std::vector<Run> runs = runs_of(members);
  const auto after = [&](size_t count, const std::string& rest) {
    return count == 0 ? rest : listed(std::span(runs).first(count)) + ", " + rest;
  };
  if (runs.size() < 4 && runs.back().last == tried_up_to)
    return after(runs.size() - 1, fmt::format("{} or more", runs.back().first));
  if (runs.size() < 4) return listed(runs);
  const size_t start = start_of_pattern(runs);
  if (runs.size() - start < 4 || start > 3) return listed(runs);

  const Run& first = runs[start];
  const int64_t period = runs[start + 1].first - first.first;
  const std::string end = is_endless() ? "" : fmt::format(" up to {}", members.back());
  if (first.first != first.last || first.first % period != 0) {
    return after(start, fmt::format("{}, then the same every {}{}", first.text(), period, end));
  }
  return after(start, fmt::format("multiples of {}{}{}", period,
                                  first.first == period ? "" : fmt::format(" from {}", first.first), end));
}

int64_t limit_for(int64_t size) { return std::max<int64_t>(4096, std::min<int64_t>(size, 1 << 20) * 2); }

SizeSet sizes_along(const Demands& demands, const std::string& axis, Sizes around, int64_t limit) {
  std::vector<const Demand*> concerned;
  for (const Demand& demand : demands) {
    if (std::ranges::contains(symbols_of(demand), axis)) concerned.push_back(&demand);
  }
  if (concerned.empty()) return {};
  SizeSet set{.tried_up_to = limit};
  int64_t& size = around[axis];
  const int64_t own = size;
  const auto holds = [&](const Demand* demand) { return is_met(*demand, around); };
  for (size = 1; size <= limit; ++size) {
    const auto unmet = std::ranges::find_if_not(concerned, holds);
    if (unmet == concerned.end()) set.members.push_back(size);
    // What refuses one size is likely to refuse the next.
    if (unmet != concerned.end()) std::iter_swap(unmet, concerned.begin());
  }
  size = own;
  if (own > limit && std::ranges::all_of(concerned, holds)) set.far_member = own;
  return set;
}

std::optional<Sizes> sizes_near(const Demands& demands, const Sizes& wish, const Sizes& fixed) {
  if (auto sizes = Solver(demands, wish, fixed).solve()) return sizes;
  // Where axes are limited together and the wish is far off, cap them all alike.
  for (int64_t size = limit_for(0); size > 0; --size) {
    Sizes sizes = fixed;
    for (const auto& [name, wished] : wish) sizes.emplace(name, std::min(size, wished));
    if (std::ranges::all_of(demands, [&](const Demand& demand) { return is_met(demand, sizes); })) return sizes;
  }
  return std::nullopt;
}

}  // namespace onnxfit

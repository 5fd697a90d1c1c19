// Which input sizes meet the demands of a model's nodes. Sizes are tried one by one, up to a stated limit.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ops/infer.hpp"

namespace onnxfit {

/// A value for each open axis, by name.
using Sizes = std::map<std::string, int64_t>;

/// None if it depends on more than `sizes`.
std::optional<int64_t> value_at(const Expr& expr, const Sizes& sizes);

/// A demand that depends on more than `sizes` counts as met.
bool is_met(const Demand& demand, const Sizes& sizes);
std::vector<std::string> symbols_of(const Demand& demand);

/// Infers the graph afresh, and gives each distinct demand once, with the first node that makes it. Throws ShapeError
/// for a fault that no size can mend.
Demands demands_of(Graph& graph);
void drop_repeats(Demands& demands);

/// The sizes that one axis may have.
struct SizeSet {
  /// Sorted, up to the limit.
  Dims members;
  /// The largest size that was tried; 0 if no node asks anything of the axis, so that every size works.
  int64_t tried_up_to = 0;
  /// The axis's own size, if that works and is past the limit. Nothing is known of the other sizes there.
  std::optional<int64_t> far_member;

  bool is_everything() const { return tried_up_to == 0; }
  bool contains(int64_t size) const;
  /// Sizes past the limit are likely to work too.
  bool is_endless() const;
  std::optional<int64_t> nearest(int64_t wish) const;
  /// "any size", "80", "285 to 300", "7 or more", "multiples of 32", "25 to 32, then the same every 32"
  std::string text() const;
};

/// How far sizes are tried for an axis that is, or is wished to be, this large.
int64_t limit_for(int64_t size);

/// The sizes of `axis` that work while the others stay as in `around`.
SizeSet sizes_along(const Demands& demands, const std::string& axis, Sizes around, int64_t limit);

/// Sizes that meet all demands: those in `fixed`, and the rest as near to `wish` as a bounded search finds.
std::optional<Sizes> sizes_near(const Demands& demands, const Sizes& wish, const Sizes& fixed = {});

}  // namespace onnxfit

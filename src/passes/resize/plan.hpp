#pragma once

#include "passes/resize/resize.hpp"
#include "passes/resize/search.hpp"

namespace onnxfit::resizing {

/// A size at which to infer an open axis: large enough for any window, and unlikely to be a number in the model.
inline constexpr int64_t sample_size = 1009;

/// "image[2]", the symbol of a changing axis.
std::string axis_name(const Port& input, int64_t axis);

/// How a model is to get from its traced sizes to the wanted ones.
struct Plan {
  /// Its inputs have a symbol for each axis that changes or is open.
  Model model;
  SizeChange change;
  /// What each symbol is in the result.
  std::map<std::string, Expr> wanted;
  Solution solution;

  Binding to_wanted() const;
};

/// What to make of an input's leading axis, where that changes.
enum class Batch : uint8_t {
  /// It is a batch, and the caller will compare the result with separate runs.
  checked,
  /// It is a batch, so no node may compute across it. Anything else that is open about it is left to the user.
  unchecked,
  /// It is an axis like any other.
  none,
};

/// The plan's solution may be one that does not work.
Plan plan_for(const Model& model, const DeclaredShapes& declared, const SearchOptions& options,
              Batch batch = Batch::checked);

/// A solution for many sizes of `axes`, and not just one: found by trying multiples of the traced sizes. Sets those in
/// `change`.
Solution general_solution(const Model& model, SizeChange& change, const std::vector<std::string>& axes,
                          const SearchOptions& options);

/// The plan's model with its edits made, for the sizes that `bind` gives. Throws Declined or ShapeError.
Model apply(const Plan& plan, const Binding& bind);

}  // namespace onnxfit::resizing

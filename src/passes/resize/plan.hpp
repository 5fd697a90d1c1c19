#pragma once

#include "passes/resize/reading.hpp"
#include "passes/resize/resize.hpp"

namespace onnxfit::resizing {

/// A size at which to infer an open axis: large enough for any window, and unlikely to be a number in the model.
inline constexpr int64_t sample_size = 1009;

/// "image[2]", the symbol of a moving axis.
std::string axis_name(const Port& input, int64_t axis);

/// How a model is to get from its traced sizes to the wanted ones.
struct Plan {
  /// Its inputs have a symbol for each axis that moves or is open.
  Model model;
  /// An axis that is to be open is tried at one size.
  Move move;
  /// What each symbol is in the result.
  std::map<std::string, Expr> wanted;
  Reading reading;

  Binding to_wanted() const;
  /// The axes that the file fixes and the result leaves open.
  std::vector<std::string> opened() const;
  /// Whether the result needs the edits of this decision.
  bool needs(const Decision& decision) const;
};

/// The plan's reading may be one that does not work.
Plan plan_for(const Model& model, const DeclaredShapes& declared, const ResizeOptions& options);

/// A reading for many sizes of `axes`, and not just one: found by trying multiples of the traced sizes. Sets those in
/// `move`.
Reading general_reading(const Model& model, Move& move, const std::vector<std::string>& axes,
                        const ReadingOptions& options);

/// The plan's model with its edits made, at the wanted sizes or else with every moving axis open. Throws Declined.
Model carried_out(const Plan& plan, bool keep_open = false);

/// Compares the result with the original as far as that can be done, and says how far. Throws SizeRefusal.
void check_result(const Plan& plan, const Model& result, Resizing& report);

// Explanations.
SizeLimit limit_of(const Demand& demand, const Sizes& sizes);
/// For a limit that a repair lifts.
SizeLimit as_baked(SizeLimit limit);
/// One for each weight or pair of numbers at fault.
std::vector<SizeLimit> limits_at(const Demands& demands, const Sizes& sizes);
std::vector<SizeRepair> repairs_of(const Plan& plan);
/// For a plan that does not work.
SizeVerdict refusal_of(const Plan& plan, const ResizeOptions& options);

}  // namespace onnxfit::resizing

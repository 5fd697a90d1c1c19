// Inputs that a model accepts, in enough styles to reach the edges of what it computes.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/session.hpp"
#include "verify/needs.hpp"

namespace onnxfit {

using InputShapes = std::map<std::string, Dims>;

/// One way of drawing inputs.
struct Style {
  enum class Spread : uint8_t {
    normal,
    uniform,  ///< From `shift` to `shift + scale`.
    halves,   ///< Multiples of 0.5 and the model's own thresholds, so that many values tie.
  };
  std::string_view name;
  Spread spread = Spread::normal;
  double scale = 1, shift = 0;
  /// The share of a mask that is set.
  double mask_share = 0.5;
  bool negative_indices = false;
  /// Off, Log and its kin are given any value, for models that mask the NaN away.
  bool in_domain = true;

  /// Data like this could come from a user, so rounding should seldom decide the result.
  bool is_ordinary() const { return spread != Spread::halves && scale >= 0.5 && scale <= 4 && in_domain; }
};

/// The most telling come first.
std::span<const Style> styles();

/// Where the model refuses an input, or answers with NaN, each further level asks less of it: integers that nothing is
/// known of go to 0 or 1, then to 1, then to 0, and floats become small and positive.
inline constexpr int most_restraint = 4;

/// Draws inputs of one size for one model.
class InputGenerator {
 public:
  /// `shapes` has the sizes of the inputs with open axes, and `ranges` the bounds that the user promises.
  InputGenerator(const Model& model, const InputShapes& shapes, const std::map<std::string, Range>& ranges = {});

  NamedTensors draw(const Style& style, uint64_t seed, int restraint = 0) const;
  /// Like `sample`, with noise on those floats that are data.
  NamedTensors vary(const NamedTensors& sample, double noise, uint64_t seed) const;
  /// `inputs` with this share of their elements replaced by `values`, as far as the model accepts those.
  NamedTensors sprinkle(NamedTensors inputs, const std::map<std::string, std::vector<double>>& values, double share,
                        uint64_t seed) const;

  bool has_masks_or_indices() const;
  /// Why inference expects the model to refuse these sizes. Empty if it does not.
  const std::string& refusal() const { return refusal_; }
  /// What one run costs, in the units of work_of().
  double work() const;

 private:
  Model model_;
  std::string refusal_;
  std::vector<Needs> needs_;
};

/// Sizes to try for the inputs, the most telling first. Each choice agrees with `fixed`, and has an entry for every
/// input. There is only one if `fixed` leaves no axis open.
std::vector<InputShapes> size_choices(const Model& model, const InputShapes& fixed = {});

/// The names of the axes that `fixed` leaves open.
std::vector<std::string> open_axes(const Model& model, const InputShapes& fixed);
/// `shapes` with another size for the open axis of that name.
InputShapes with_axis(const Model& model, InputShapes shapes, const std::string& axis, int64_t size);

/// The sample, with generated arrays for the inputs that it leaves out.
NamedTensors completed(NamedTensors sample, const Model& model, InputShapes fixed = {},
                       const std::map<std::string, Range>& ranges = {});

/// Up to `count` ordinary input sets of one size, on each of which `session` runs: those that give no NaN if there
/// are any. Empty if it refuses all that were tried.
std::vector<NamedTensors> accepted_inputs(const Model& model, const Session& session, const InputShapes& fixed = {},
                                          int count = 1, uint64_t seed = 0);

}  // namespace onnxfit

#include "passes/precision/hazards.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ops/traits.hpp"
#include "rules/fuse/norms.hpp"
#include "rules/workarounds/half_guards.hpp"
#include "support/text.hpp"
#include "verify/observe.hpp"

namespace onnxfit {
namespace {

/// From here on a value is a stand-in for infinity, and loses nothing by becoming one.
constexpr double fill_magnitude = 1e9;

/// The nodes that share one kind of harm.
struct Finding {
  int64_t count = 0;
  const Node* first = nullptr;
  double magnitude = 0;

  void add(const Node& node, double reached = 0) {
    if (count++ == 0) first = &node;
    magnitude = std::max(magnitude, reached);
  }
  std::string where(std::string_view noun) const {
    return fmt::format("{}, {}at {}", counted(count, noun), count > 1 ? "first " : "", first->label());
  }
};

bool applies(const Rule& rule, Node& node) {
  return std::ranges::any_of(rule.ops, [&](std::string_view op) { return node.is(op); }) &&
         try_rule(rule, node, {.half_floats = true}).has_value();
}

/// Whether the node makes an index, a count or a decision of its float input.
bool reads_whole_numbers(const Node& node) {
  return ((has_trait(node, Trait::converts) && is_integer(node.output()->fact.type)) ||
          has_trait(node, Trait::tests_equality)) &&
         is_float(node.input(0)->fact.type);
}

class Survey {
 public:
  Survey(const Model& model, const std::vector<NamedTensors>& samples) : is_quantized_(!may_round_anew(model, {})) {
    try {
      if (!samples.empty()) observed_ = observed_ranges(model, samples);
    } catch (const ReferenceError& error) {
      failure_ = error.what();
    }
    for (Node* node : model.graph->all_nodes()) {
      if (applies(mask_guard(), *node)) masks_.add(*node);
      if (applies(norm_guard(), *node)) note_norm(*node);
      note_overflow(*node);
      if (reads_whole_numbers(*node)) note_indices(*node);
    }
  }

  std::vector<Warning> warnings() const {
    std::vector<Warning> list;
    if (!failure_.empty())
      list.push_back({"fp16-unchecked", "the samples could not be run to look for overflow: " + failure_});
    if (norms_.count > 0) {
      const std::string outcome = norms_.magnitude > largest_half
                                      ? fmt::format("reaches {:.3g} on the samples", norms_.magnitude)
                                      : "overflows FP16 once a value passes 255";
      list.push_back(
          {"fp16-norm", fmt::format("the square in a norm {} ({}); fix rescales it{}", outcome, norms_.where("norm"),
                                    is_quantized_ ? " under --allow-approximate, as the model is quantized" : "")});
    }
    if (masks_.count > 0) {
      list.push_back(
          {"fp16-mask",
           fmt::format("scores are masked with a number that is infinite in FP16 ({}); fix keeps it from giving NaN",
                       masks_.where("node"))});
    }
    if (overflows_.count > 0) {
      list.push_back(
          {"fp16-overflow",
           fmt::format("values reach {:.3g}, and FP16 ends at 65504 ({}); scale the input or the weights before it",
                       overflows_.magnitude, overflows_.where("node"))});
    }
    if (indices_.count > 0) {
      list.push_back({"fp16-indices", fmt::format("floats up to {:.0f} are read as whole numbers, and FP16 skips some "
                                                  "past 2048 ({}); compute them in integers",
                                                  indices_.magnitude, indices_.where("node"))});
    }
    return list;
  }

 private:
  /// The largest magnitude that the value is known to reach.
  double reached(const Value* value) const {
    const auto found = observed_.find(value);
    if (found != observed_.end()) return found->second.magnitude();
    const Range range = value->fact.range();
    return value->is_constant() ? range.magnitude() : std::max({range.low, -range.high, 0.0});
  }

  void note_norm(Node& square) {
    norms_.add(square, reached(square.output()));
    const RootOfSquares root = root_of_squares_at(square).value();
    for (const Node* step = &square; step != root.root; step = step->output()->only_user()) mended_.insert(step);
  }

  void note_overflow(const Node& node) {
    const auto is_too_large = [&](const Value* value) {
      return value != nullptr && is_float(value->fact.type) && reached(value) > largest_half &&
             reached(value) < fill_magnitude;
    };
    if (mended_.contains(&node)) return;
    for (const Value* value : node.outputs()) {
      if (is_too_large(value)) return overflows_.add(node, reached(value));
    }
    // A bound that saturates still bounds; a factor does not survive.
    if (!has_trait(node, Trait::scales)) return;
    for (const Value* value : node.inputs()) {
      if (value->is_constant() && is_too_large(value)) return overflows_.add(node, reached(value));
    }
  }

  void note_indices(const Node& node) {
    const Value* value = node.input(0);
    const double bound = value->fact.range().magnitude();
    const double magnitude = std::max(reached(value), bound < 0x1p24 ? bound : 0);
    if (!value->is_constant() && magnitude > 2048 && magnitude < fill_magnitude) indices_.add(node, magnitude);
  }

  bool is_quantized_;
  std::map<const Value*, Range> observed_;
  std::set<const Node*> mended_;
  std::string failure_;
  Finding norms_, masks_, overflows_, indices_;
};

}  // namespace

std::vector<Warning> half_hazards(const Model& model, const std::vector<NamedTensors>& samples) {
  return Survey(model, samples).warnings();
}

}  // namespace onnxfit

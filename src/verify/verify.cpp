// Which inputs to try.
#include "verify/verify.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "ops/traits.hpp"
#include "support/error.hpp"
#include "support/integers.hpp"
#include "support/progress.hpp"
#include "verify/extremes.hpp"
#include "verify/inputs.hpp"
#include "verify/model_pair.hpp"
#include "verify/tally.hpp"

namespace onnxfit {
namespace {

using Outcome = Trial::Outcome;

/// In the units of work_of(): about a second.
constexpr double work_budget = 4e8;
/// A model with less work than this has so few values in a run that each style is drawn several times.
constexpr double tiny_work = 2000;
constexpr int rounds_if_tiny = 3;
constexpr int sizes_to_try = 3, draws_per_style = 3, edge_axes = 4;
/// Past what 16, 12, 10 and 8 bits count.
constexpr int64_t long_sizes[] = {66000, 4100, 1030, 260};

/// Large values put among ordinary ones.
struct Sprinkling {
  std::string_view name;
  double share;
  /// None for the model's own constants.
  std::vector<double> fills;
};
const Sprinkling sprinklings[] = {
    {"the model's own constants", 0.5, {}},
    {"mask fills", 0.5, {-1e4, -largest_half, -1e9, -1e30, std::numeric_limits<float>::lowest()}},
    {"nothing but the lowest float", 1, {std::numeric_limits<float>::lowest()}},
    {"-inf", 0.3, {-infinity}},
};

InputShapes shapes_of(const NamedTensors& tensors) {
  InputShapes shapes;
  for (const auto& [name, tensor] : tensors) shapes[name] = tensor.dims();
  return shapes;
}

std::string text_of(const InputShapes& shapes) {
  std::vector<std::string> parts;
  for (const auto& [name, dims] : shapes) parts.push_back(fmt::format("{}:{}", name, fmt::join(dims, ",")));
  return fmt::format("{}", fmt::join(parts, " "));
}

const Port* input_of(const Chain& chain, const std::string& name) {
  for (const Runnable& stage : chain.stages) {
    const auto port = std::ranges::find(stage.model.inputs, name, &Port::name);
    if (port != stage.model.inputs.end()) return &*port;
  }
  return nullptr;
}

/// The original, with the open axes pinned that the candidate pins.
Model with_sizes_of(const Chain& candidate, const Model& original) {
  Model pinned = original.clone();
  if (!candidate.buckets.axes.empty()) return pinned;
  for (size_t i = 0; i < pinned.inputs.size(); ++i) {
    const Port* port = input_of(candidate, pinned.inputs[i].name);
    if (port == nullptr || !port->declared.shape) continue;
    const Shape& theirs = *port->declared.shape;
    std::optional<Shape>& ours = pinned.graph->inputs()[i]->fact.shape;
    if (!ours) {
      ours = theirs;
    } else if (const auto dims = theirs.is_static() ? aligned(theirs.dims(), *ours) : std::nullopt) {
      ours = Shape(*dims);
    } else if (ours->rank() == theirs.rank()) {
      std::ranges::transform(*ours, theirs, ours->begin(), [](const Expr& own, const Expr& other) {
        return !own.is_number() && other.is_number() ? other : own;
      });
    }
  }
  return pinned;
}

class Verifier {
 public:
  Verifier(ModelPair& pair, const VerifyOptions& options)
      : pair_(pair),
        options_(options),
        model_(with_sizes_of(pair.candidate(), pair.original())),
        fixed_(shapes_of(options.pinned)),
        ranges_(options.ranges),
        extremes_(extremes_of(pair.original())),
        tally_(!options.allow_quantizer_steps && !options.half && quantizes_activations(*model_.graph)) {
    fixed_.insert_range(options.shapes);
    for (const Port& port : pair.candidate().interface.inputs) {
      // Generated integers fit int32 anyway, and all of it is too wide to draw sizes from.
      const Range& bounds = port.declared.bounds;
      if (bounds != Range() && bounds != Range{-0x1p31, 0x1p31 - 1}) ranges_.emplace(port.name, bounds);
    }
    for (const Runnable& stage : pair.candidate().stages) {
      std::map<std::string, Extremes> theirs = extremes_of(stage.model);
      for (auto& [name, ours] : extremes_) ours.landmarks.append_range(theirs[name].landmarks);
    }
  }

  Verification run() {
    for (size_t i = 0; i < options_.samples.size() && !is_over(); ++i) try_sample(i);
    if (!options_.samples_only) buckets().axes.empty() ? try_generated() : try_variants();
    Verification verdict = tally_.verdict();
    if (!verdict.output.empty() && witness_) verdict.first_tensor = pair_.first_differing(*witness_, verdict.output);
    pair_.qualify(verdict);
    return verdict;
  }

 private:
  enum class Kind : uint8_t { sample, ordinary, unusual, long_axis };

  bool is_over() const { return tally_.has_failed() || is_exhausted_; }

  /// Generated values are made to fit where the candidate has a narrower input, as its interface says that they must.
  NamedTensors prepared(NamedTensors inputs, Kind kind) const {
    for (auto& [name, tensor] : inputs) {
      const Port* port = input_of(pair_.candidate(), name);
      if (port == nullptr || !is_numeric(tensor.type()) || !is_numeric(port->declared.type)) continue;
      const Type own = tensor.type(), other = port->declared.type;
      const bool is_narrowed = bits_of(own) == 64 && bits_of(other) == 32 && (is_float(other) || !is_float(own));
      if (kind != Kind::sample && is_narrowed) tensor = tensor.cast(other).cast(own);
    }
    for (const auto& [name, tensor] : options_.pinned) inputs[name] = tensor;
    return inputs;
  }

  struct Attempt {
    Outcome outcome;
    bool gives_nan = false;
  };

  Attempt attempt(const NamedTensors& given, Kind kind, const std::string& label) {
    const NamedTensors inputs = prepared(given, kind);
    std::optional<NamedTensors> expected;
    Trial trial;
    try {
      auto [wanted, actual] = pair_.run_both(inputs);
      expected = std::move(wanted);
      trial = pair_.compare_on(inputs, *expected, std::move(actual));
    } catch (const ReferenceExhausted& error) {
      if (kind == Kind::long_axis) return {Outcome::refused};
      is_exhausted_ = true;
      trial = expected ? Trial{Outcome::differed, fmt::format("the second model does not finish: {}", error.what())}
                       : Trial{Outcome::refused, error.what()};
    } catch (const ReferenceError& error) {
      if (kind == Kind::sample) {
        throw Error(fmt::format("{} does not run on {}: {}", model_.path.string(), label, error.what()),
                    "give samples that the model takes");
      }
      trial = {Outcome::refused, error.what()};
    }
    const double nan_share = expected ? share_of_nan(*expected) : 0;
    const Attempt result{trial.outcome, nan_share > 0};
    // NaN against NaN shows nothing.
    if (trial.outcome == Outcome::agreed && nan_share == 1) trial = {Outcome::refused, "it gives nothing but NaN"};
    const bool is_ordinary = kind == Kind::sample || (kind == Kind::ordinary && nan_share == 0);
    if (trial.outcome == Outcome::differed || (trial.outcome == Outcome::undecided && is_ordinary && !witness_)) {
      witness_ = inputs;
    }
    tally_.add(std::move(trial), is_ordinary, label);
    return result;
  }

  void try_sample(size_t position) {
    const NamedTensors sample = completed(options_.samples[position], model_, fixed_, ranges_);
    const std::string label = fmt::format("sample {}", position + 1);
    attempt(sample, Kind::sample, label);
    if (position > 0) return;
    sample_shapes_ = shapes_of(sample);
    if (options_.samples_only || is_over()) return;
    const InputGenerator generator(model_, *sample_shapes_, ranges_);
    attempt(generator.vary(sample, 0.25, options_.seed), Kind::ordinary, label + " with noise");
  }

  void try_generated() {
    std::vector<InputShapes> choices = size_choices(model_, fixed_);
    const bool has_open_axes = choices.size() > 1;
    if (sample_shapes_ && has_open_axes) choices.insert(choices.begin(), *sample_shapes_);
    std::vector<InputShapes> accepted, doubted;
    for (const InputShapes& shapes : choices) {
      if (is_over() || accepted.size() == sizes_to_try || (accepted.size() > 1 && work_spent_ > work_budget)) break;
      const InputGenerator generator(model_, shapes, ranges_);
      if (!generator.refusal().empty()) {
        doubted.push_back(shapes);
      } else if (try_size(generator, accepted.empty(), has_open_axes ? " at " + text_of(shapes) : "")) {
        accepted.push_back(shapes);
      }
    }
    // Inference may be wrong about a size.
    for (const InputShapes& shapes : doubted | std::views::take(sizes_to_try)) {
      if (accepted.empty() && !is_over() && try_size({model_, shapes, ranges_}, true, "")) accepted.push_back(shapes);
    }
    if (!accepted.empty() && !options_.half) try_edges(accepted.front());
  }

  const Buckets& buckets() const { return pair_.candidate().buckets; }

  InputShapes shapes_at(const BucketSizes& sizes) const {
    InputShapes shapes = size_choices(model_, fixed_).front();
    const BucketSizes all = buckets().with_sums(sizes);
    for (const BucketAxis& axis : buckets().axes) {
      for (const auto& [input, position] : axis.places) {
        if (position < std::ssize(shapes[input])) shapes[input][position] = all.at(axis.name);
      }
    }
    return shapes;
  }

  /// Each variant full, and as empty as it gets. Where the original refuses that, sizes move halfway to the capacity.
  void try_variants() {
    bool is_first = true;
    const auto runs_at = [&](const BucketSizes& sizes) {
      const InputShapes shapes = shapes_at(sizes);
      const InputGenerator generator(model_, shapes, ranges_);
      if (is_over() || !generator.refusal().empty() || !try_size(generator, is_first, " at " + text_of(shapes)))
        return false;
      if (std::exchange(is_first, false)) try_steps(sizes);
      return true;
    };
    for (const BucketSizes& capacities : buckets().variants()) {
      BucketSizes sizes = buckets().least_served_by(capacities);
      while (sizes != capacities && !runs_at(sizes)) {
        for (auto& [axis, size] : sizes) size = std::midpoint(capacities.at(axis), size);
      }
      runs_at(capacities);
      pair_.release(capacities);
    }
  }

  /// A few calls in a row, each with the state that the last has left.
  void try_steps(BucketSizes sizes) {
    constexpr int steps = 4;
    NamedTensors state;
    for (int step = 1; step <= steps && !buckets().state.empty() && !is_over(); ++step) {
      const InputGenerator generator(model_, shapes_at(sizes), ranges_);
      NamedTensors inputs = generator.draw(styles()[0], next_seed(), least_restraint_);
      for (const auto& [name, tensor] : state) inputs[name] = tensor;
      if (!buckets().variant_for(inputs)) return;
      if (attempt(inputs, Kind::ordinary, fmt::format("step {} in a row", step)).outcome == Outcome::refused) return;
      const NamedTensors results = pair_.run_original(prepared(inputs, Kind::ordinary));
      for (const auto& [output, input] : buckets().state) {
        if (results.contains(output)) state[input] = results.at(output);
      }
      for (const BucketAxis& axis : buckets().axes) {
        const auto& [input, position] = axis.places.front();
        if (state.contains(input) && position < state[input].rank()) sizes[axis.name] = state[input].dims()[position];
      }
    }
  }

  /// False if the original accepts nothing of this size.
  bool try_size(const InputGenerator& generator, bool is_first, const std::string& where) {
    const double work = std::max(generator.work(), 1.0);
    const auto affordable = static_cast<int>(std::min(work_budget / work, 100.0));
    const int all = static_cast<int>(styles().size()), fewest = generator.has_masks_or_indices() ? 4 : 2;
    const auto is_pinned = [&](const Port& port) { return options_.pinned.contains(port.name); };
    const int sets = std::ranges::all_of(model_.inputs, is_pinned) ? 1
                     : is_first                                    ? std::clamp(affordable, fewest, all)
                                                                   : std::clamp(affordable / 4, 1, all / 2);
    Progress progress("verifying" + where, sets);
    int accepted = 0;
    for (int i = 0; i < sets && !is_over(); ++i, progress.advance()) {
      const Style& style = styles()[i];
      if (options_.half && !style.is_ordinary()) continue;
      if (try_style(generator, style, accepted == 0, where)) ++accepted;
      if (accepted == 0 && i == 1) break;
      work_spent_ += work;
    }
    if (accepted == 0 || !is_first || options_.half) return accepted > 0;
    try_extremes(generator, where);
    for (int i = all; work < tiny_work && sets > 1 && i < all * rounds_if_tiny && !is_over(); ++i)
      try_style(generator, styles()[i % all], false, where);
    return true;
  }

  /// Draws again, more cautiously if need be, until an input settles something. False if all were refused.
  bool try_style(const InputGenerator& generator, const Style& style, bool is_first, const std::string& where) {
    const std::string label = fmt::format("{} random input{}", style.name, where);
    const Kind kind = style.is_ordinary() ? Kind::ordinary : Kind::unusual;
    bool accepted = false;
    for (int restraint = is_first ? 0 : least_restraint_, draws = 0; restraint <= most_restraint && !is_over();) {
      const auto [outcome, gives_nan] = attempt(generator.draw(style, next_seed(), restraint), kind, label);
      if (outcome != Outcome::refused && is_first && !accepted) least_restraint_ = restraint;
      accepted = accepted || outcome != Outcome::refused;
      if (outcome == Outcome::refused || (gives_nan && is_first)) {
        ++restraint;
      } else if (outcome != Outcome::undecided || kind != Kind::ordinary || ++draws == draws_per_style) {
        break;
      }
    }
    return accepted;
  }

  void try_extremes(const InputGenerator& generator, const std::string& where) {
    for (const auto& [name, share, fills] : sprinklings) {
      std::map<std::string, std::vector<double>> values;
      for (const auto& [input, extremes] : extremes_) {
        if (fills.empty() || extremes.may_be_masked) values[input] = fills.empty() ? extremes.landmarks : fills;
      }
      if (is_over() || std::ranges::all_of(values | std::views::values, std::ranges::empty)) continue;
      const NamedTensors plain = generator.draw(styles()[0], next_seed(), least_restraint_);
      const NamedTensors inputs = generator.sprinkle(plain, values, share, next_seed());
      if (inputs != plain) attempt(inputs, Kind::unusual, fmt::format("an input with {}{}", name, where));
    }
  }

  /// Each open axis empty, and as long as the budget allows.
  void try_edges(const InputShapes& usual) {
    const auto runs_at = [&](const InputGenerator& generator, const InputShapes& shapes, Kind kind) {
      const NamedTensors inputs = generator.draw(styles()[0], next_seed(), least_restraint_);
      return is_over() || attempt(inputs, kind, "a random input at " + text_of(shapes)).outcome != Outcome::refused;
    };
    for (const std::string& axis : open_axes(model_, fixed_) | std::views::take(edge_axes)) {
      const InputShapes empty = with_axis(model_, usual, axis, 0);
      runs_at({model_, empty, ranges_}, empty, Kind::unusual);
      for (const int64_t size : long_sizes) {
        const InputShapes shapes = with_axis(model_, usual, axis, size);
        const InputGenerator generator(model_, shapes, ranges_);
        const auto is_cheap = [](const InputGenerator& sized) { return sized.work() < work_budget / 16; };
        if (!generator.refusal().empty() || !is_cheap(generator)) continue;
        if (!is_cheap({pair_.candidate().stages.front().model, shapes})) continue;
        if (runs_at(generator, shapes, Kind::long_axis)) break;
      }
    }
  }

  uint64_t next_seed() { return hash_combine(options_.seed, ++drawn_); }

  ModelPair& pair_;
  const VerifyOptions& options_;
  /// What inputs are generated for.
  Model model_;
  InputShapes fixed_;
  std::map<std::string, Range> ranges_;
  std::map<std::string, Extremes> extremes_;
  Tally tally_;
  /// The input that a verdict of `different` would rest on.
  std::optional<NamedTensors> witness_;
  std::optional<InputShapes> sample_shapes_;
  /// The level below which the original refused the first style.
  int least_restraint_ = 0;
  uint64_t drawn_ = 0;
  double work_spent_ = 0;
  bool is_exhausted_ = false;
};

}  // namespace

Verification verify(const Path& original, Chain candidate, const VerifyOptions& options) {
  VerifyOptions with_frozen = options;
  ModelPair pair(original, std::move(candidate), with_frozen);
  for (const PortStep& step : pair.candidate().interface.steps) {
    const auto* freeze = step.as<step::Freeze>();
    const std::vector<Port>& inputs = pair.original().inputs;
    const auto port = std::ranges::find(inputs, step.name, &Port::name);
    if (freeze != nullptr && freeze->value && port != inputs.end())
      with_frozen.pinned.emplace(step.name, conformed(*freeze->value, port->declared));
  }
  if (auto verdict = pair.load()) return *verdict;
  return Verifier(pair, with_frozen).run();
}

Verification verify_files(const Path& original, const Path& candidate, const VerifyOptions& options) {
  return verify(original, Chain::read(candidate), options);
}

}  // namespace onnxfit

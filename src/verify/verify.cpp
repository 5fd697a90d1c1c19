// Which inputs to try, and what their outcomes add up to.
#include "verify/verify.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "support/integers.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "verify/interface.hpp"
#include "verify/model_pair.hpp"

namespace onnxfit {
namespace {

using Outcome = Trial::Outcome;
using Status = Verification::Status;

/// In the units of work_of(): about a second.
constexpr double work_budget = 4e8;
constexpr int fewest_sets = 2, sizes_to_try = 3, draws_per_style = 3;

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

class Verifier {
 public:
  Verifier(ModelPair& pair, const VerifyOptions& options) : pair_(pair), options_(options) {}

  Verification run() {
    const InputShapes fixed = fixed_shapes();
    for (size_t i = 0; i < options_.samples.size() && !failure_; ++i) try_sample(i, fixed);
    if (!options_.samples_only) try_generated(fixed);
    return verdict();
  }

 private:
  /// What the user gave, and what the candidate has pinned of the original's open axes.
  InputShapes fixed_shapes() const {
    InputShapes fixed = shapes_of(options_.pinned);
    fixed.insert(options_.shapes.begin(), options_.shapes.end());
    for (const Port& port : pair_.candidate().inputs) {
      const auto ours = std::ranges::find(pair_.original().inputs, port.name, &Port::name);
      if (ours == pair_.original().inputs.end() || !port.declared.is_static()) continue;
      const Dims dims = port.declared.shape->dims();
      if (const auto fitting = ours->declared.shape ? aligned(dims, *ours->declared.shape) : dims) {
        fixed.emplace(port.name, *fitting);
      }
    }
    return fixed;
  }

  NamedTensors prepared(NamedTensors inputs) const {
    for (const auto& [name, tensor] : options_.pinned) inputs[name] = tensor;
    for (const Port& port : pair_.original().inputs) {
      const auto found = inputs.find(port.name);
      if (found == inputs.end()) continue;
      found->second = conformed(found->second, port.declared);
      if (options_.half && found->second.type() == Type::f32)
        found->second = found->second.cast(Type::f16).cast(Type::f32);
    }
    return inputs;
  }

  /// A sample may leave out inputs, which are then generated.
  void try_sample(size_t position, const InputShapes& fixed) {
    NamedTensors sample = prepared(options_.samples[position]);
    InputShapes shapes = shapes_of(sample);
    shapes.insert(fixed.begin(), fixed.end());
    const InputGenerator generator(pair_.original(), size_choices(pair_.original(), shapes)[0], options_.ranges);
    sample.merge(generator.draw(styles()[0], options_.seed));
    const std::string label = fmt::format("sample {}", position + 1);
    if (const auto adapted = adapt_inputs(sample, pair_.candidate().inputs); !adapted && !options_.samples_only) {
      notes_.push_back(fmt::format("{} was left out: the second model {}", label, adapted.error()));
      return;
    }
    Trial trial = pair_.compare_on(sample, generator);
    // The user's own data is what the model is for, NaN or not.
    if (trial.outcome == Outcome::not_finite) trial.outcome = Outcome::differed;
    record(trial, true, label);
    if (trial.outcome == Outcome::refused) {
      notes_.push_back(fmt::format("the original does not run on {}: {}", label, trial.detail));
      return;
    }
    if (!sample_shapes_) sample_shapes_ = shapes_of(sample);
    if (options_.samples_only || failure_ || position > 0) return;
    const Trial varied = pair_.compare_on(prepared(generator.vary(sample, 0.25, options_.seed)), generator);
    if (varied.outcome != Outcome::refused) record(varied, true, label + " with noise");
  }

  void try_generated(const InputShapes& fixed) {
    std::vector<InputShapes> choices = size_choices(pair_.original(), fixed);
    if (sample_shapes_ && choices.size() > 1) choices.insert(choices.begin(), *sample_shapes_);
    int sizes_tried = 0;
    std::vector<InputGenerator> doubted;
    for (const InputShapes& shapes : choices) {
      if (failure_ || sizes_tried == sizes_to_try || (sizes_tried > 1 && work_spent_ > work_budget)) return;
      InputGenerator generator(pair_.original(), shapes, options_.ranges);
      if (!generator.objection().empty()) {
        if (doubted.size() < sizes_to_try) doubted.push_back(std::move(generator));
      } else if (try_size(generator, sizes_tried, choices.size() > 1 ? " at " + text_of(shapes) : "")) {
        ++sizes_tried;
      }
    }
    // Inference may be wrong about a size.
    for (const InputGenerator& generator : doubted) {
      if (sizes_tried == 0 && !failure_ && try_size(generator, 0, "")) return;
    }
  }

  /// False if the original accepts nothing of this size.
  bool try_size(const InputGenerator& generator, int sizes_tried, const std::string& where) {
    const double work = std::max(generator.work(), 1.0);
    const auto affordable = static_cast<int>(std::min(work_budget / work, 100.0));
    const int all = static_cast<int>(styles().size());
    const int sets = pair_.original().inputs.size() <= options_.pinned.size() ? 1
                     : sizes_tried == 0                                       ? std::clamp(affordable, fewest_sets, all)
                                                                              : std::clamp(affordable / 4, 1, all / 2);
    Progress progress("verifying" + where, sets);
    least_caution_ = 0;
    int accepted = 0;
    for (int i = 0; i < sets && !failure_; ++i, progress.advance()) {
      const Style& style = styles()[i];
      if (options_.half && !style.is_ordinary()) continue;
      if (try_style(generator, style, accepted == 0, where)) ++accepted;
      if (accepted == 0 && i == 1) break;
      work_spent_ += work;
    }
    return accepted > 0;
  }

  /// Draws again, more cautiously if need be, until an input settles something. False if all were refused.
  bool try_style(const InputGenerator& generator, const Style& style, bool is_first, const std::string& where) {
    const std::string label = fmt::format("{} random input{}", style.name, where);
    std::optional<Trial> not_finite;
    int caution = least_caution_, draws = 0;
    bool accepted = false, refused = false;
    while (caution <= most_caution && draws < draws_per_style) {
      const uint64_t seed = hash_combine(options_.seed, ++drawn_);
      const Trial trial = pair_.compare_on(prepared(generator.draw(style, seed, caution)), generator);
      if (trial.outcome == Outcome::refused) {
        refusal_ = trial.detail;
        refused = true;
        ++caution;
        continue;
      }
      if (is_first && refused && !accepted) least_caution_ = caution;
      accepted = true;
      if (trial.outcome == Outcome::not_finite || (trial.outcome == Outcome::agreed && !trial.finite && is_first)) {
        not_finite = trial;
        if (!style.is_ordinary()) return true;
        caution += caution == 0 ? 1 : 2;
        continue;
      }
      record(trial, style.is_ordinary(), label);
      if (trial.outcome != Outcome::rounding || !style.is_ordinary()) return true;
      not_finite.reset();
      ++draws;
    }
    // Infinity for even the mildest input is the model's real answer, as with masked logits.
    // NaN is no answer, if other inputs give one: a mask that hides every key, say.
    const bool is_excused = not_finite && not_finite->is_undefined && agreed_finite_ > 0;
    if (is_excused) ++set_aside_["they differ only where the original gives NaN"];
    if (not_finite && not_finite->outcome == Outcome::not_finite && !is_excused)
      not_finite->outcome = Outcome::differed;
    if (not_finite) record(*not_finite, true, label);
    return accepted;
  }

  void record(const Trial& trial, bool is_ordinary, const std::string& label) {
    if (trial.outcome == Outcome::agreed) {
      ++agreed_;
      agreed_finite_ += trial.finite ? 1 : 0;
      agreed_ordinary_ += is_ordinary ? 1 : 0;
      largest_error_ = std::max(largest_error_, trial.largest_error);
    } else if (trial.outcome == Outcome::differed) {
      failure_ = trial;
      failure_->detail += fmt::format(" (on {})", label);
    } else if (trial.outcome == Outcome::refused) {
      refusal_ = trial.detail;
    } else if (trial.outcome != Outcome::not_finite) {
      ++set_aside_[trial.detail];
      if (trial.outcome == Outcome::rounding && is_ordinary) ordinary_ties_.push_back(trial);
    }
  }

  Verification verdict() {
    // Now and then rounding tips a step. If it does on most inputs, the user will see other results too.
    // A quantizer has a step for every element, so there even one such input shows that it will happen all the time.
    const auto at_quantizer = std::ranges::find_if(ordinary_ties_, &Trial::is_at_quantizer);
    const bool has_moved_steps = at_quantizer != ordinary_ties_.end() && !options_.allow_quantizer_steps;
    if (!failure_ && (has_moved_steps || std::ssize(ordinary_ties_) > agreed_ordinary_)) {
      failure_ = has_moved_steps ? *at_quantizer : ordinary_ties_[0];
      failure_->detail =
          fmt::format("output '{}' differs on {} of {}, because {}", failure_->output, ordinary_ties_.size(),
                      counted(std::ssize(ordinary_ties_) + agreed_ordinary_, "input"), failure_->detail);
      if (has_moved_steps) failure_->detail += "; fix --allow-approximate accepts that";
    }
    Verification result{.input_sets = agreed_, .largest_error = largest_error_, .notes = pair_.notes()};
    std::ranges::copy(notes_, std::back_inserter(result.notes));
    for (const auto& [why, count] : set_aside_) {
      result.notes.push_back(fmt::format("{} set aside: {}", counted(count, "input"), why));
    }
    if (failure_) {
      result.status = Status::different;
      result.input_sets += 1;
      result.largest_error = std::max(largest_error_, failure_->largest_error);
      result.output = failure_->output;
      result.first_tensor = failure_->first_tensor;
      result.reason = failure_->detail;
    } else if (agreed_ > 0) {
      result.status = Status::equal;
    } else if (!set_aside_.empty() || refusal_.empty()) {
      result.reason = "every input was set aside; give sample data with --inputs";
    } else {
      result.reason =
          fmt::format("the original runs on no input that was tried ({}); give sample data with --inputs", refusal_);
    }
    return result;
  }

  ModelPair& pair_;
  const VerifyOptions& options_;
  std::optional<InputShapes> sample_shapes_;
  /// The level below which the original refused the first style, at this size.
  int least_caution_ = 0;
  uint64_t drawn_ = 0;
  double work_spent_ = 0, largest_error_ = 0;
  int agreed_ = 0, agreed_finite_ = 0, agreed_ordinary_ = 0;
  std::vector<Trial> ordinary_ties_;
  std::optional<Trial> failure_;
  std::map<std::string, int> set_aside_;
  std::string refusal_;
  std::vector<std::string> notes_;
};

}  // namespace

Verification verify_files(const Path& original, const Path& candidate, const VerifyOptions& options) {
  ModelPair pair(original, candidate, options);
  return pair.early_verdict() ? *pair.early_verdict() : Verifier(pair, options).run();
}

}  // namespace onnxfit

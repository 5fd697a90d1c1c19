#include <fmt/format.h>

#include "onnx_io/onnx_io.hpp"
#include "ops/infer.hpp"
#include "partition/chain.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"
#include "verify/compare.hpp"
#include "verify/emulate.hpp"
#include "verify/inputs.hpp"

namespace onnxfit {
namespace {

/// Models that cost more than this get the first few styles of input only.
constexpr double cheap_work = 2e7;
constexpr size_t fewest_styles = 4;

class ChainVerifier {
 public:
  ChainVerifier(const Subject& subject, const Path& folder)
      : options_(subject.verify_options()),
        original_(load_model(subject.original().path)),
        is_random_(seed_by_name(original_)),
        folder_(folder),
        session_(Session::open(original_.path)),
        chain_(folder),
        generator_(original_, size_choices(original_, options_.shapes).front(), options_.ranges) {
    if (is_random_) infer(*original_.graph);
  }

  Verification run() {
    for (const NamedTensors& sample : options_.samples) check(sample);
    const auto chosen = generator_.work() < cheap_work ? styles() : styles().first(fewest_styles);
    for (const Style& style : chosen) {
      for (int caution = 0;
           caution <= most_caution && !check(generator_.draw(style, options_.seed + ++draws_, caution));)
        ++caution;
    }
    if (verdict_.status == Verification::Status::different) return verdict_;
    if (verdict_.input_sets > 0) verdict_.status = Verification::Status::equal;
    if (verdict_.input_sets == 0)
      verdict_.reason = "the original refuses every generated input; give real ones with --inputs";
    return verdict_;
  }

 private:
  /// None if the original has no finite answer, or if rows were dropped as the user allowed.
  std::optional<NamedComparison> compare_on(NamedTensors inputs) const {
    for (const auto& [name, tensor] : options_.pinned) inputs.insert_or_assign(name, tensor);
    NamedTensors expected;
    try {
      // A session's random numbers go on from run to run.
      expected = is_random_ ? Session::of(original_).run(inputs) : session_.run(inputs);
    } catch (const ReferenceError&) {
      return std::nullopt;
    }
    if (!is_finite(expected)) return std::nullopt;
    try {
      const Chain::Results results = is_random_ ? Chain(folder_, true).run(inputs) : chain_.run(inputs);
      return results.overflowed ? std::nullopt : std::optional(compare(expected, results.outputs));
    } catch (const Error& error) {
      return NamedComparison{{.difference = error.what()}};
    }
  }

  /// A fault shows on inputs nearby too; rounding that tips a threshold or a tie does not.
  bool agrees_nearby(const NamedTensors& inputs) {
    return std::ranges::all_of(std::array{1e-3, 3e-3}, [&](double noise) {
      const auto comparison = compare_on(generator_.vary(inputs, noise, ++draws_));
      return comparison && comparison->agrees();
    });
  }

  /// Whether the input was of any use.
  bool check(const NamedTensors& inputs) {
    if (verdict_.status == Verification::Status::different) return true;
    const auto comparison = compare_on(inputs);
    if (!comparison) return false;
    const std::string difference = comparison->name.empty()
                                       ? comparison->difference
                                       : fmt::format("output '{}' {}", comparison->name, comparison->difference);
    if (comparison->agrees()) {
      ++verdict_.input_sets;
      verdict_.largest_error = std::max(verdict_.largest_error, comparison->largest_error);
    } else if (agrees_nearby(inputs)) {
      verdict_.notes.push_back(
          fmt::format("on one input {}, but not on two nearby, which points to a tie within rounding", difference));
    } else {
      verdict_.status = Verification::Status::different;
      verdict_.output = comparison->name;
      verdict_.reason = difference;
    }
    return true;
  }

  const VerifyOptions& options_;
  Model original_;
  bool is_random_;
  Path folder_;
  Session session_;
  Chain chain_;
  InputGenerator generator_;
  Verification verdict_;
  uint64_t draws_ = 0;
};

}  // namespace

Verification verify_chain(const Subject& subject, const Path& folder) {
  const Progress progress("verifying");
  try {
    return ChainVerifier(subject, folder).run();
  } catch (const ReferenceError& error) {
    return {.reason = fmt::format("ONNX Runtime does not load the original: {}", error.what())};
  } catch (const Error& error) {
    return {.status = Verification::Status::different, .reason = error.what()};
  }
}

}  // namespace onnxfit

#include "driver/diagnose/heal.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "driver/diagnose/lesson.hpp"
#include "driver/fit/verified_fit.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "support/progress.hpp"
#include "verify/confirm.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_lessons = 16;

}  // namespace

Healer::Outcome Healer::put(const Model& model, const std::vector<NamedTensors>& samples, const Path& compiled,
                            const Refit& refit) {
  const TemporaryFolder folder;
  save_fitted(model, folder / "fitted.onnx");
  {
    const Progress progress("compiling with " + compiler_.name());
    answer = confirm(compiler_, folder / "fitted.onnx", {.samples = samples, .compiled = compiled});
  }
  if (answer.accepted()) return Outcome::accepted;
  if (learned.size() == most_lessons)
    return give_up(fmt::format("the compiler still fails after {} new constraints", most_lessons));

  Example failing{load_model(folder / "fitted.onnx")};
  infer_what_can_be(*failing.model.graph);
  if (answer.verdict == Confirmation::Verdict::miscomputed) failing.samples = inputs_to_confirm(failing.model, samples);
  const std::optional<Lesson> lesson = learn_from(failing, answer, compiler_, target_);
  if (!lesson) return give_up("no part of the model fails in the same way on its own");

  // The widest form spares further rounds, but may also forbid all that could take its place.
  for (const Form* form : {&lesson->widest, &lesson->narrowest}) {
    const std::string constraint = lesson->text(*form);
    if (std::ranges::contains(learned, constraint)) continue;
    Target wiser = extend_target(target_, constraint, "learned");
    const bool fits = refit(wiser);
    if (!fits && form == &lesson->widest) continue;
    learned.push_back(constraint);
    target_ = std::move(wiser);
    return fits ? Outcome::refitted : give_up("no rewrite avoids the form that the compiler fails on");
  }
  return give_up("the form that the compiler fails on came back after it was forbidden");
}

Healer::Outcome Healer::give_up(std::string reason) {
  dead_end = std::move(reason);
  return Outcome::stuck;
}

Confirmation confirm_original(const SourceModel& source, Compiler& compiler) {
  const Progress progress("compiling with " + compiler.name());
  const ConfirmOptions options{.samples = source.verify_options().samples};
  if (source.options().shapes.empty() && source.options().constants.empty()) {
    return confirm(compiler, source.original().path, options);
  }
  const TemporaryFolder folder;
  save_as_written(source.original(), folder / "pinned.onnx");
  return confirm(compiler, folder / "pinned.onnx", options);
}

}  // namespace onnxfit

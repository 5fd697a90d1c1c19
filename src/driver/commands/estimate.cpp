#include "driver/commands/estimate.hpp"

#include "driver/commands/description.hpp"
#include "driver/fit/verified_fit.hpp"
#include "verify/confirm.hpp"

namespace onnxfit {

std::optional<Estimate> estimate(const SourceModel& source, const Target& target, const Fit& fit, Compiler* compiler) {
  const double original = std::max(target.costs.of(*source.canonical().graph), 1.0);
  if (fit.is_whole()) {
    Estimate whole{described(std::array{&fit.model}, &target), fit.work / original - 1};
    if (compiler == nullptr) return whole;
    const TemporaryFolder folder;
    save_fitted(fit.model, folder / "fitted.onnx");
    whole.measured = confirm(*compiler, folder / "fitted.onnx", {.generated_sets = 1, .measures = true});
    return whole;
  }
  const auto needs_sizes = [](const Blocker& blocker) { return blocker.cause.code == Code::open_shape; };
  const auto parts =
      std::ranges::any_of(fit.legalization.blockers, needs_sizes) ? std::nullopt : partition(source, target, fit, {});
  if (!parts) return std::nullopt;
  std::vector<const Model*> on_target;
  double work = 0, host_work = 0;
  for (const Stage& stage : parts->stages) {
    if (stage.on_target) on_target.push_back(&stage.model);
    work += stage.work;
    host_work += stage.on_target ? 0 : stage.work;
  }
  if (on_target.empty()) return std::nullopt;
  return Estimate{described(on_target, &target), work / original - 1, host_work / original};
}

}  // namespace onnxfit

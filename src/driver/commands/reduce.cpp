#include "driver/diagnose/reduce.hpp"

#include "driver/commands/outputs.hpp"
#include "driver/diagnose/explain.hpp"
#include "driver/diagnose/heal.hpp"
#include "onnxfit/compilers.hpp"

namespace onnxfit {

ReduceResult reduce(const ReduceRequest& request) {
  ModelOutput output(request.output);
  const Target target = find_target(request.target);
  const auto compiler = find_compiler(target, request.compiler);
  const SourceModel source(request.model, request.options);
  const Model& model = source.original();

  ReduceResult result{.model = request.model.string(),
                      .target = target.name,
                      .whole = confirm_original(source, *compiler),
                      .nodes_before = std::ssize(model.graph->nodes()),
                      .compiles = 1};
  if (result.whole.accepted()) {
    result.reason = "the compiler takes the model, so there is nothing to reduce";
    return result;
  }
  Reducer reducer(model, *compiler, result.whole);
  auto piece = reducer.reduce(suspects_in(result.whole.message, model, target));
  if (!piece) {
    result.compiles += reducer.compiles();
    result.reason =
        "the same nodes, saved anew, do not fail in that way, so the fault is in the form of the file; try `onnxfit "
        "fix`";
    return result;
  }
  for (const Node* node : piece->nodes)
    result.nodes.push_back({node->label(), node->origin ? node->origin->op : node->op});
  const bool still_fails = reducer.fails_when_redacted(*piece, {!request.keep_weights, request.anonymize});
  result.piece = piece->answer;
  result.compiles += reducer.compiles();
  if (!still_fails) {
    result.reason = request.keep_weights
                        ? "without its names and notes the piece no longer fails in that way, so nothing was written"
                        : "with random weights the piece no longer fails in that way, so nothing was written; pass "
                          "--keep-weights if its reader may see the real ones";
    if (request.anonymize) result.reason += ", or leave out --anonymize";
    return result;
  }
  output.write([&](const Path& path) { save_as_written(piece->model, path); });
  result.output = request.output.string();
  return result;
}

}  // namespace onnxfit

#include "onnxfit/shapes.hpp"

#include <fmt/format.h>

#include "analysis/relations.hpp"
#include "driver/commands/diagnosis.hpp"
#include "driver/fit/source_model.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "passes/resize/resize.hpp"
#include "support/progress.hpp"

namespace onnxfit {
namespace {

std::string fix_command_for(ShapesRequest request, const SizeVerdict& verdict) {
  request.options.readings.append_range(verdict.readings);
  const Path output = Path(request.model).replace_extension("resized.onnx");
  return fmt::format("onnxfit fix {}{} -t TARGET -o {}", path_word(request.model), option_words(request.options),
                     path_word(output));
}

ShapesResult with_relations(ShapesResult result, Model& model) {
  const AxisRelations relations = relate_axes(model);
  for (const auto& [condition, origin] : relations.required)
    result.relations.push_back({condition, origin->op, origin->name});
  for (const auto& [name, axes] : relations.unconfirmed) {
    result.notes.push_back(fmt::format(
        "{} axes share the name {}, {} and {} among them, but no node needs them equal, so rewrites do not rely on it",
        axes.size(), name, axes[0], axes[1]));
  }
  return result;
}

ShapesResult answer(const ShapesRequest& request) {
  Model model = load_model(request.model);
  const DeclaredShapes declared = declared_shapes(model);
  bind_options(model, request.options);
  const ResizeOptions options{request.options.allow_approximate, request.options.readings};
  if (request.options.shapes.empty()) return with_relations(survey_sizes(model, options), model);

  ShapesResult result{.asked = judge_sizes(model, declared, options)};
  if (result.asked->verdict == "baked") result.asked->next_command = fix_command_for(request, *result.asked);
  if (result.asked->verdict != "works") return result;
  infer(*model.graph);
  result.notes = blind_spots(model);
  return result;
}

}  // namespace

ShapesResult accepted_shapes(const ShapesRequest& request) {
  const Progress progress("following sizes");
  try {
    ShapesResult result = answer(request);
    result.model = request.model.string();
    return result;
  } catch (const ShapeError& error) {
    throw Error(fmt::format("{} does not run at the sizes that it declares: {}", request.model.string(), error.what()),
                "export it again, or ask about the size that it was traced at with --shape");
  }
}

}  // namespace onnxfit

#include <algorithm>

#include "verify/inputs.hpp"

namespace onnxfit {
namespace {

constexpr int64_t most_input_elements = int64_t{1} << 22;

/// The first open axis other than a batch gets `size`, the next `size + step`, and so on.
struct Plan {
  int64_t batch, size, step;
};

// Odd and unequal sizes show a mixed-up axis. Then come those that strides, windows and spectra need.
constexpr Plan plans[] = {{2, 5, 2},   {1, 32, 32}, {1, 1, 0},   {1, 7, 2},    {3, 16, 0},   {1, 64, 0},  {1, 3, 0},
                          {2, 2, 0},   {1, 4, 0},   {1, 8, 0},   {1, 96, 32},  {1, 224, 0},  {1, 256, 0}, {1, 320, 0},
                          {1, 384, 0}, {1, 512, 0}, {1, 640, 0}, {1, 1024, 0}, {1, 16000, 0}};

/// The sizes that `fixed` gives to named axes hold for other inputs too.
std::map<std::string, int64_t> fixed_symbols(const Model& model, const InputShapes& fixed) {
  std::map<std::string, int64_t> sizes;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const auto dims = fixed.find(model.inputs[i].name);
    const auto& shape = model.graph->inputs()[i]->fact.shape;
    if (dims == fixed.end() || !shape || shape->size() != dims->second.size()) continue;
    for (size_t axis = 0; axis < shape->size(); ++axis) sizes.emplace((*shape)[axis].text(), dims->second[axis]);
  }
  return sizes;
}

InputShapes shapes_for(const Model& model, const InputShapes& fixed, const Plan& plan) {
  std::map<std::string, int64_t> sizes = fixed_symbols(model, fixed);
  InputShapes shapes = fixed;
  int64_t opened = 0;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const auto [entry, is_new] = shapes.try_emplace(model.inputs[i].name);
    if (!is_new) continue;
    const Shape shape =
        model.graph->inputs()[i]->fact.shape.value_or(Shape{Expr::symbol("rows"), Expr::symbol("columns")});
    const bool one_open = std::ranges::count(shape, false, &Expr::is_number) == 1;
    for (const Expr& size : shape) {
      if (size.is_number()) {
        entry->second.push_back(size.number());
        continue;
      }
      // The lone open axis of [n,4] counts rows, which may need to be many.
      const bool is_batch = entry->second.empty() && shape.size() > (one_open ? 2 : 1);
      if (!sizes.contains(size.text()))
        sizes[size.text()] = is_batch ? plan.batch : plan.size + plan.step * (opened++ % 3);
      entry->second.push_back(sizes[size.text()]);
    }
  }
  return shapes;
}

}  // namespace

std::vector<std::string> open_axes(const Model& model, const InputShapes& fixed) {
  const std::map<std::string, int64_t> pinned = fixed_symbols(model, fixed);
  std::vector<std::string> names;
  for (const Value* input : model.graph->inputs()) {
    for (const Expr& size : input->fact.shape.value_or(Shape())) {
      const bool is_open = !size.is_number() && !pinned.contains(size.text());
      if (is_open && !std::ranges::contains(names, size.text())) names.push_back(size.text());
    }
  }
  return names;
}

InputShapes with_axis(const Model& model, InputShapes shapes, const std::string& axis, int64_t size) {
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Shape shape = model.graph->inputs()[i]->fact.shape.value_or(Shape());
    Dims& dims = shapes[model.inputs[i].name];
    for (size_t at = 0; at < std::min(shape.size(), dims.size()); ++at) {
      if (!shape[at].is_number() && shape[at].text() == axis) dims[at] = size;
    }
  }
  return shapes;
}

std::vector<InputShapes> size_choices(const Model& model, const InputShapes& fixed) {
  std::vector<InputShapes> choices;
  for (const Plan& plan : plans) {
    InputShapes shapes = shapes_for(model, fixed, plan);
    const bool too_large = std::ranges::any_of(shapes, [&](const auto& entry) {
      return !choices.empty() &&
             element_count(entry.second) > std::max(most_input_elements, element_count(choices[0][entry.first]));
    });
    if (!too_large && !std::ranges::contains(choices, shapes)) choices.push_back(std::move(shapes));
  }
  return choices;
}

}  // namespace onnxfit

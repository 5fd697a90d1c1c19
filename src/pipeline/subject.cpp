#include "pipeline/subject.hpp"

#include <fmt/format.h>

#include "onnx_io/onnx_io.hpp"
#include "ops/infer.hpp"
#include "padding/control_flow.hpp"
#include "pipeline/arguments.hpp"
#include "support/progress.hpp"
#include "verify/npz.hpp"

namespace onnxfit {

Subject::Subject(const Path& path, ModelOptions options) : original_(load_model(path)), options_(std::move(options)) {
  if (options_.max_rows && *options_.max_rows < 1) throw Error("--max-rows must be at least 1", "give a larger number");
  bind_shapes();
  bind_values();
  for (const Path& file : options_.samples) verify_options_.samples.push_back(load_npz(file));
  try {
    infer(*original_.graph);
  } catch (const ShapeError& error) {
    throw Error(fmt::format("{}: {}", path.string(), error.what()), error.next_step());
  }
}

void Subject::bind_shapes() {
  std::unordered_map<std::string, Expr> pinned_symbols;
  std::set<const Value*> given;
  for (const std::string& text : options_.shapes) {
    const auto [name, shape] = parse_shape(text, original_);
    Value& input = input_named(original_, name);
    for (int64_t axis = 0; axis < input.fact.rank(); ++axis) {
      const Expr& declared = (*input.fact.shape)[axis];
      if (!declared.is_number()) pinned_symbols.emplace(declared.text(), shape[axis]);
      if (declared.is_number() && declared != shape[axis]) {
        throw Error(fmt::format("--shape {}: input '{}' is {}", text, name, input.fact.text()), "keep its fixed sizes");
      }
    }
    input.fact.shape = shape;
    given.insert(&input);
  }
  // Axes of other inputs that share a name with a pinned one are pinned with it.
  for (size_t i = 0; i < original_.inputs.size(); ++i) {
    Value& input = *original_.graph->inputs()[i];
    if (!input.fact.shape || given.empty()) continue;
    for (Expr& size : *input.fact.shape) {
      const auto found =
          size.is_number() || given.contains(&input) ? pinned_symbols.end() : pinned_symbols.find(size.text());
      if (found != pinned_symbols.end()) size = found->second;
    }
    original_.inputs[i].declared.shape = input.fact.shape;
    if (input.fact.is_static()) verify_options_.shapes[input.name] = input.fact.shape->dims();
  }
}

void Subject::bind_values() {
  for (const std::string& text : options_.ranges) {
    const auto [name, range] = parse_range(text, original_);
    input_named(original_, name).fact.bounds = verify_options_.ranges[name] = range;
  }
  for (const std::string& text : options_.constants) {
    const auto [name, tensor] = parse_constant(text, original_);
    Value& input = input_named(original_, name);
    input.replace_uses_with(original_.graph->add_constant(tensor, name));
    original_.graph->remove_input(&input);
    std::erase_if(original_.inputs, [&](const Port& port) { return port.name == name; });
    verify_options_.pinned[name] = tensor;
  }
}

const Model& Subject::tidied() const {
  if (!tidied_) {
    const Progress progress("folding constants");
    tidied_ = original_.clone();
    tidy(*tidied_, tidying({}));
  }
  return *tidied_;
}

TidyOptions tidying(const Latitude& latitude) {
  static const Cleanups cleanups = [] {
    Cleanups all = basic_cleanups();
    all.append_range(control_flow_cleanups());
    return all;
  }();
  return {.latitude = latitude, .cleanups = cleanups, .fold_index_bytes = int64_t{64} << 20};
}

}  // namespace onnxfit

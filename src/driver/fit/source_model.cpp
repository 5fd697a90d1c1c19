#include "driver/fit/source_model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/relations.hpp"
#include "driver/fit/arguments.hpp"
#include "driver/fit/definitions.hpp"
#include "driver/fit/pipeline.hpp"
#include "driver/fit/requests.hpp"
#include "io/arrays/npz.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ir/annotations.hpp"
#include "ops/infer.hpp"
#include "ops/quantized.hpp"
#include "ops/traits.hpp"
#include "passes/adapt/adapt.hpp"
#include "passes/control_flow/control_flow.hpp"
#include "passes/precision/index_bounds.hpp"
#include "passes/resize/resize.hpp"
#include "passes/simplify/simplify.hpp"
#include "rewrite/pass_manager.hpp"
#include "rewrite/sizes.hpp"
#include "rules/canonical/canonical.hpp"
#include "runtime/record.hpp"
#include "support/progress.hpp"

namespace onnxfit {
namespace {

void bind_shapes(Model& model, const ModelOptions& options, VerifyOptions& verifying) {
  const DeclaredShapes before = declared_shapes(model);
  std::unordered_map<std::string, Expr> pinned_symbols;
  std::set<const Value*> given;
  for (const auto& [name, shape] : parse_shapes(options.shapes, model)) {
    Value& input = input_named(model, name);
    for (int64_t axis = 0; axis < input.fact.rank(); ++axis) {
      const Expr& declared = (*input.fact.shape)[axis];
      if (!declared.is_number()) pinned_symbols.emplace(declared.text(), shape[axis]);
    }
    input.fact.shape = shape;
    given.insert(&input);
  }
  // Axes of other inputs that share a name with a pinned one are pinned with it.
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    Value& input = *model.graph->inputs()[i];
    if (!input.fact.shape || given.empty()) continue;
    for (Expr& size : *input.fact.shape) {
      const auto found =
          size.is_number() || given.contains(&input) ? pinned_symbols.end() : pinned_symbols.find(size.text());
      if (found != pinned_symbols.end()) size = found->second;
    }
    model.inputs[i].declared.shape = input.fact.shape;
    if (input.fact.is_static()) verifying.shapes[input.name] = input.fact.shape->dims();
  }
  if (options.readings.empty()) return;
  if (Model trial = model.clone(); !needs_resizing(trial, before)) {
    throw Error(fmt::format("--reading {} has no use, since no size that {} has baked in is to change",
                            options.readings[0], model.path.string()),
                "leave it out, or give the new sizes with --shape");
  }
}

void bind_values(Model& model, const ModelOptions& options, VerifyOptions& verifying) {
  for (const auto& [name, range] : parse_ranges(options.ranges, model)) {
    // NaN is within no bounds.
    input_named(model, name).fact.bounds = verifying.ranges[name] = range.meet({.has_no_nan = range != Range()});
  }
  for (const auto& [name, tensor] : parse_constants(options.constants, model)) {
    if (verifying.ranges.contains(name) && !tensor.range().within(verifying.ranges[name])) {
      throw Error(fmt::format("--set gives input '{}' a value outside the range of its --assume", name),
                  "leave out one of them");
    }
    Value& input = input_named(model, name);
    input.replace_uses_with(model.graph->add_constant(tensor, name));
    model.graph->remove_input(&input);
    std::erase_if(model.inputs, [&](const Port& port) { return port.name == name; });
    verifying.pinned[name] = tensor;
  }
}

/// An input that an earlier fit has made a float still gets the bools or integers that it stands for.
std::map<std::string, Range> recall_whole_inputs(Model& model) {
  const Interface before = recorded_or_own_interface(model);
  std::map<std::string, Range> ranges;
  for (Value* input : model.graph->inputs()) {
    const auto port = std::ranges::find(before.inputs, input->name, &Port::name);
    if (port != before.inputs.end() && is_float(input->fact.type) && !is_float(port->declared.type))
      input->fact.bounds = ranges[input->name] = Range::of(port->declared.type).meet({.has_no_nan = true});
  }
  return ranges;
}

bool has_negative_integer(const NamedTensors& sample) {
  return std::ranges::any_of(sample | std::views::values,
                             [](const Tensor& values) { return is_integer(values.type()) && values.range().low < 0; });
}

struct Canonicalizing {
  Model& model;
  RewriteOptions rewriting;
};

constexpr Pass<Canonicalizing> to_canonical_form[] = {
    {"relate-axes", Exactness::exact, [](Canonicalizing& c) { relate_axes(c.model); }},
    {"canonicalize", Exactness::exact, [](Canonicalizing& c) { canonicalize(c.model, canonicalization(c.rewriting)); }},
    {"restate-sizes", Exactness::exact, [](Canonicalizing& c) { restate_sizes(*c.model.graph, c.model.opset); }},
};

void require_known_passes(const std::vector<std::string>& wanted) {
  std::vector<std::string_view> names;
  for (const auto& pass : to_canonical_form) names.push_back(pass.name);
  names.append_range(fit_pass_names());
  std::ranges::copy_if(simplify_pass_names(), std::back_inserter(names),
                       [&](auto name) { return !std::ranges::contains(names, name); });
  for (const std::string& name : wanted) {
    if (std::ranges::contains(names, name)) continue;
    throw Error(fmt::format("--dump-after {} names no pass", name),
                fmt::format("use one of {}", fmt::join(names, ", ")));
  }
}

void require_floats(const Model& model, int64_t bits) {
  if (bits != 8 && bits != 16) throw Error(fmt::format("--bits is {}", bits), "give 8 or 16");
  if (quantizes_activations(*model.graph) || is_statically_quantized(*model.graph)) {
    throw Error(fmt::format("{} is quantized already, so --bits has no use", model.path.string()),
                "give the float model; or use `onnxfit fix` without --bits, which keeps the model's own scales");
  }
}

}  // namespace

VerifyOptions bind_options(Model& model, const ModelOptions& options) {
  VerifyOptions verifying;
  bind_shapes(model, options, verifying);
  bind_values(model, options, verifying);
  for (const Path& file : options.samples) add_sample(load_npz(file), file.string(), model, verifying);
  return verifying;
}

void add_sample(const NamedTensors& arrays, const std::string& label, const Model& model, VerifyOptions& verifying) {
  Interface interface{model.inputs};
  for (const auto& [name, value] : verifying.pinned) interface.freeze(name, value);
  for (Port& port : interface.inputs) {
    if (verifying.ranges.contains(port.name)) port.declared.bounds = verifying.ranges[port.name];
  }
  const auto sample = !arrays.empty() ? admit(arrays, interface) : std::unexpected("finds no array in it");
  if (!sample) {
    throw Error(fmt::format("{} is no sample for {}, which {}", label, model.path.string(), sample.error()),
                "save one array for each input, under that input's name, as in numpy.savez(file, image=array)");
  }
  verifying.samples.push_back(*sample);
}

SourceModel::SourceModel(const Path& path, ModelOptions options, bool verify, const PortSteps& recorded)
    : path_(path), options_(std::move(options)) {
  DefinedModel loaded = apply_definitions(path, options_);
  original_ = std::move(loaded.model);
  defined_ = std::move(loaded.called);
  if (!defined_.empty()) {
    original_.traits.has_local_functions = false;
    infer_what_can_be(*original_.graph);
    adopt_changes();
  }
  if (options_.max_rows && *options_.max_rows < 1) throw Error("--max-rows must be at least 1", "give a larger number");
  require_known_passes(options_.dump_after);
  if (options_.bits) require_floats(original_, *options_.bits);
  Interface before{original_.inputs, original_.outputs};
  PortSteps steps = build_in_requests(original_, options_, recorded);
  if (!steps.empty()) {
    // Annotations go with the nodes that the user has cut off.
    original_.traits.annotations = annotations_in(original_);
    infer_what_can_be(*original_.graph);
    adopt_changes();
  }
  bind_inputs(verify);
  if (options_.noise_as_input) {
    steps.append_range(build_in_noise(original_, canonicalized({}).model, options_.max_rows));
    adopt_changes();
    infer_what_can_be(*original_.graph);
  }
  // An index that has bounds is not assumed to count from the front.
  if (std::ranges::any_of(verify_options_.samples, has_negative_integer)) bound_index_inputs(original_);
  if (steps.empty()) return;
  std::erase_if(before.inputs, [&](const Port& port) { return verify_options_.pinned.contains(port.name); });
  requested_changes_ = changes_made_by(steps, before, original_);
  fold_preprocessing(original_, steps);
}

void SourceModel::bind_inputs(bool verify) {
  DeclaredShapes declared = declared_shapes(original_);
  const auto recalled = recall_whole_inputs(original_);
  verify_options_ = bind_options(original_, options_);
  verify_options_.ranges.insert_range(recalled);
  verify_options_.allow_quantizer_steps = options_.allow_approximate;
  std::erase_if(declared, [&](const auto& input) { return verify_options_.pinned.contains(input.first); });
  try {
    if (!needs_resizing(original_, declared)) return;
    resizing_ = resize(original_, declared, {options_.allow_approximate, options_.readings, verify});
    adopt_changes();
    infer(*original_.graph);
  } catch (const ShapeError& error) {
    throw Error(fmt::format("{}: {}", path_.string(), error.what()), error.next_step());
  }
}

/// From here on the changed model stands for the user's file, so it becomes a file: one that spells its new nodes too.
void SourceModel::adopt_changes() {
  // The model's weights may lie in an earlier copy.
  const auto earlier = std::exchange(copy_folder_, std::make_unique<TemporaryFolder>());
  save_model(original_, reference_file());
  const FileTraits traits = original_.traits;
  original_ = load_model(reference_file());
  original_.path = path_;
  original_.traits = traits;
  for (Value* input : original_.graph->inputs()) {
    if (verify_options_.ranges.contains(input->name)) input->fact.bounds = verify_options_.ranges[input->name];
  }
}

Canonical SourceModel::canonicalized(std::span<const std::string> banned) const {
  const Progress progress("folding constants");
  Canonical result{original_.clone()};
  Canonicalizing state{result.model, {.evaluator = &reference_evaluator, .banned = banned, .log = &result.log}};
  PassManager{banned, options_.dump_after, options_.time_passes}.run(to_canonical_form, state);
  return result;
}

const Canonical& SourceModel::cached() const {
  if (!canonical_) canonical_ = canonicalized({});
  return *canonical_;
}

CanonicalizeOptions canonicalization(const RewriteOptions& rewrite_options) {
  static const Rules cleanups = [] {
    Rules all = basic_cleanups();
    all.append_range(control_flow_cleanups());
    return all;
  }();
  return {.rewrite_options = rewrite_options, .rules = cleanups, .fold_index_bytes = int64_t{64} << 20};
}

}  // namespace onnxfit

#include "driver/diagnose/probe_models.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "driver/diagnose/embedded.hpp"
#include "driver/diagnose/example.hpp"
#include "driver/diagnose/witness.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "ops/schema.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "target/constraints.hpp"
#include "verify/inputs.hpp"

namespace onnxfit {
namespace {

/// The opset that probes.txt is written in.
constexpr int written_opset = 23;
constexpr Type probed_types[] = {Type::f32, Type::i32, Type::i64, Type::boolean, Type::f16, Type::u8, Type::i8};
constexpr std::string_view dims_by_rank[] = {"",          "[4]",         "[3,4]",        "[2,3,4]",
                                             "[1,4,4,4]", "[1,2,2,4,4]", "[1,2,2,2,3,4]"};

/// One line of probes.txt, for one operator.
struct Pattern {
  std::string op;
  std::string_view ranks, attributes;
  std::vector<std::string_view> operands;
  int outputs = 1;
};

struct Variant {
  Type type;
  int rank;
  bool constant_operands;
};

std::vector<Pattern> patterns_for(const std::vector<std::string>& ops) {
  std::vector<Pattern> patterns;
  for (const std::string_view line : split_at(diagnose_files()[0].text, '\n')) {
    if (trimmed(line).empty() || line.starts_with('#')) continue;
    const auto fields = split_at(line, '|');
    for (const std::string_view op : split_at(trimmed(fields[0]), ' ')) {
      if (!ops.empty() && !std::ranges::contains(ops, op)) continue;
      patterns.push_back({std::string(op), trimmed(fields[1]), fields.size() > 3 ? trimmed(fields[3]) : "",
                          split_at(trimmed(fields[2]), ' '), fields.size() > 4 ? trimmed(fields[4])[0] - '0' : 1});
    }
  }
  return patterns;
}

bool is_literal(std::string_view operand) { return operand.contains('{') || operand == "_"; }

/// One dimension at a time: the first type at each rank, and the other types at the first.
std::vector<Variant> variants_of(const Pattern& pattern) {
  const auto varies = std::ranges::find_if(
      pattern.operands, [](std::string_view operand) { return operand == "x" || operand.starts_with('T'); });
  std::vector<Type> types;
  for (const Type type : probed_types) {
    const Parameter* parameter = schema_at(pattern.op, written_opset)->input(varies - pattern.operands.begin());
    if (varies == pattern.operands.end() ? types.empty() : parameter->allows(type)) types.push_back(type);
  }
  const int usual_rank = pattern.ranks[0] - '0';
  std::vector<Variant> variants{{types[0], usual_rank, false}};
  if (!std::all_of(pattern.operands.begin() + 1, pattern.operands.end(), is_literal))
    variants.push_back({types[0], usual_rank, true});
  const bool usually_constant = variants.size() > 1 && pattern.operands[1] != "x";
  for (const char rank : pattern.ranks.substr(1)) variants.push_back({types[0], rank - '0', usually_constant});
  for (size_t i = 1; i < types.size(); ++i) variants.push_back({types[i], usual_rank, usually_constant});
  return variants;
}

/// "x" and "T[4]" with the variant's type and shape: "float[3,4]", "float[4]".
std::string spelled_out(std::string_view operand, const Variant& variant) {
  if (operand == "x") return fmt::format("{}{}", variant.type, dims_by_rank[variant.rank]);
  return operand.starts_with('T') ? fmt::format("{}{}", variant.type, operand.substr(1)) : std::string(operand);
}

std::string text_of(const Pattern& pattern, const Variant& variant) {
  std::vector<std::string> inputs, stored, arguments, outputs;
  for (const std::string_view operand : pattern.operands) {
    const std::string exported = spelled_out(operand, variant), name = fmt::format("in{}", arguments.size());
    const size_t brace = exported.find('{');
    arguments.push_back(operand == "_" ? "\"\"" : name);
    if (!is_literal(operand)) inputs.push_back(fmt::format("{} {}", exported, name));
    if (brace != std::string::npos)
      stored.push_back(fmt::format("{} {} = {}", exported.substr(0, brace), name, exported.substr(brace)));
  }
  for (int i = 0; i < pattern.outputs; ++i) outputs.push_back(fmt::format("out{}", i));
  const auto bracketed = [](const std::string& text) { return text.empty() ? text : "<" + text + ">"; };
  return fmt::format("{0}probe ({1}) => ({2}) {3} {{ {2} = {4}{5}({6}) }}", text_header(written_opset),
                     fmt::join(inputs, ", "), fmt::join(outputs, ", "),
                     bracketed(fmt::format("{}", fmt::join(stored, ", "))), pattern.op,
                     bracketed(std::string(pattern.attributes)), fmt::join(arguments, ", "));
}

std::string label_of(const Pattern& pattern, const Variant& variant) {
  std::vector<std::string> operands;
  for (const std::string_view operand : pattern.operands) {
    const bool made_constant = variant.constant_operands && !operands.empty() && !is_literal(operand);
    operands.push_back((made_constant ? "const " : "") + spelled_out(operand, variant));
  }
  return fmt::format("{}{}({})", pattern.op, pattern.attributes.empty() ? "" : fmt::format("<{}>", pattern.attributes),
                     fmt::join(operands, ", "));
}

void store_later_inputs(Model& model) {
  const NamedTensors drawn = InputGenerator(model, {}).draw(styles()[0], 1);
  while (model.inputs.size() > 1) store_input(model, model.inputs.size() - 1, drawn.at(model.inputs.back().name));
}

bool choose_opset(Model& model, const Target& target) {
  for (const int opset : {target.preferred_opset, target.highest_opset}) {
    model.opset = std::min(opset, written_opset);
    model.ir_version = lowest_ir_version(model);
    if (export_node(model.graph->nodes().front(), model.opset)) return true;
  }
  return false;
}

std::optional<ProbeModel> generate(const Pattern& pattern, const Variant& variant, const Target& target) {
  Model model = parse_model(text_of(pattern, variant));
  try {
    if (variant.constant_operands) store_later_inputs(model);
    infer(*model.graph);
    if (!choose_opset(model, target)) return std::nullopt;
    std::string bytes = encode_model(model);
    if (accepted_inputs(model, Session::of_encoded(bytes)).empty()) return std::nullopt;
    return ProbeModel{label_of(pattern, variant), pattern.op, std::move(bytes)};
  } catch (const ShapeError&) {
    return std::nullopt;
  } catch (const ReferenceError&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<ProbeModel> generated_probes(const Target& target, const std::vector<std::string>& ops) {
  const std::vector<Pattern> patterns = patterns_for(ops);
  Progress progress("making models", patterns.size());
  std::vector<ProbeModel> probes;
  for (const Pattern& pattern : patterns) {
    for (const Variant& variant : variants_of(pattern)) {
      if (auto probe = generate(pattern, variant, target)) probes.push_back(std::move(*probe));
    }
    progress.advance();
  }
  return probes;
}

std::vector<ProbeModel> witness_probes(const Target& target, const std::vector<std::string>& ops) {
  std::vector<ProbeModel> probes;
  for (const Constraint& constraint : target.constraints->refuses) {
    const bool is_wanted = ops.empty() || std::ranges::find_first_of(constraint.ops, ops) != constraint.ops.end();
    if (constraint.witness.empty() || !is_wanted) continue;
    try {
      probes.push_back({.label = "witness of " + constraint.id,
                        .bytes = encode_witness(constraint.witness),
                        .constraint = constraint.id});
      inferred(probes.back());
    } catch (const Error& error) {
      throw Error(fmt::format("the witness of {} is no valid model: {}", constraint.id, error.what()),
                  "mend it in the target file");
    }
  }
  return probes;
}

ProbeModel open_shape_probe(const Target& target) {
  const std::string header = text_header(std::min(target.preferred_opset, written_opset));
  return {.label = "Relu(float[1,n])",
          .bytes = encode_text(header + "probe (float[1,n] x) => (float[1,n] y) { y = Relu(x) }")};
}

Model inferred(const ProbeModel& probe) {
  Model model = decode_model(probe.bytes);
  infer(*model.graph);
  return model;
}

}  // namespace onnxfit

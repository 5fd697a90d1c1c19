#include "driver/diagnose/forms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "ops/onnx_node.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

using Verdict = Confirmation::Verdict;

/// In a condition "float" is the whole group.
std::string type_word(Type type) {
  return toml_string(type == Type::f32 ? "float32" : type == Type::f64 ? "float64" : name_of(type));
}

std::string list_test(const Dims& values) { return fmt::format("{{ equals = [{}] }}", fmt::join(values, ", ")); }

void add_attributes(const Attributes& attributes, Form& form) {
  for (const auto& [name, value] : attributes) {
    if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != std::string::npos) continue;
    if (const auto* number = std::get_if<int64_t>(&value)) form.push_back({"attr." + name, std::to_string(*number)});
    if (const auto* word = std::get_if<std::string>(&value)) form.push_back({"attr." + name, toml_string(*word)});
    if (const auto* list = std::get_if<Dims>(&value)) form.push_back({"attr." + name, list_test(*list)});
  }
}

void describe_links(const Node& node, int opset, const std::string& prefix, std::unordered_set<const Node*>& unvisited,
                    Form& form) {
  const auto follow = [&](const Node* neighbour, const std::string& path) {
    if (unvisited.erase(neighbour) == 0) return false;
    form.push_back({path + "op", toml_string(as_written(*neighbour, opset).op)});
    describe_links(*neighbour, opset, path, unvisited, form);
    return true;
  };
  const std::vector<Value*> inputs = as_written(node, opset).inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::contains(node.inputs(), inputs[i]) && inputs[i] != nullptr) {
      follow(inputs[i]->producer(), fmt::format("{}input{}.producer.", prefix, i));
    }
  }
  for (const Value* output : node.outputs()) {
    for (const Use& use : output->uses()) {
      if (follow(use.node, fmt::format("{}output{}.consumer.", prefix, output->position()))) break;
    }
  }
}

}  // namespace

Form form_of(const Node& node, int opset) {
  const OnnxNode onnx_node = as_written(node, opset);
  Form form, sizes;
  const Fact none, &first = node.input(0) != nullptr ? node.input(0)->fact : none, &result = node.output()->fact;
  if (first.type != Type::unknown) form.push_back({"input_type", type_word(first.type)});
  if (result.type != Type::unknown) form.push_back({"output_type", type_word(result.type)});
  for (size_t i = 0; i < onnx_node.inputs.size(); ++i) {
    if (onnx_node.inputs[i] == nullptr) continue;
    const Fact& fact = onnx_node.inputs[i]->fact;
    form.push_back({fmt::format("input{}.constant", i), fact.constant ? "true" : "false"});
    if (i > 0 && fact.type != Type::unknown) sizes.push_back({fmt::format("input{}.type", i), type_word(fact.type)});
    if (i > 0 && fact.shape) sizes.push_back({fmt::format("input{}.rank", i), std::to_string(fact.rank())});
  }
  add_attributes(onnx_node.attributes, form);
  if (first.shape) form.push_back({"rank", std::to_string(first.rank())});
  if (first.is_static()) sizes.push_back({"input0.shape", list_test(first.shape->dims())});
  form.insert(form.end(), sizes.begin(), sizes.end());
  return form;
}

Form distinguishing(const Form& failing, std::vector<Form> passing) {
  Form chosen;
  while (!passing.empty() && !failing.empty()) {
    const auto sharers = [&](const Trait& trait) {
      return std::ranges::count_if(passing, [&](const Form& form) { return std::ranges::contains(form, trait); });
    };
    // The very shape tells nearly any two nodes apart, and so says least.
    const auto cost = [&](const Trait& trait) {
      return std::pair(trait.key.ends_with(".shape") || sharers(trait) == std::ssize(passing), sharers(trait));
    };
    const Trait best = std::ranges::min(failing, {}, cost);
    if (sharers(best) == std::ssize(passing)) break;
    chosen.push_back(best);
    std::erase_if(passing, [&](const Form& form) { return !std::ranges::contains(form, best); });
  }
  return chosen;
}

Form chain_form(const std::vector<const Node*>& nodes, int opset) {
  std::unordered_set<const Node*> unvisited(nodes.begin(), nodes.end() - 1);
  Form form;
  describe_links(*nodes.back(), opset, "", unvisited, form);
  return unvisited.empty() ? form : Form();
}

Effect effect_of(Verdict verdict) {
  return verdict == Verdict::fallback      ? Effect::fallback
         : verdict == Verdict::miscomputed ? Effect::wrong
         : verdict == Verdict::crashed     ? Effect::crashes
         : verdict == Verdict::stalled     ? Effect::stalls
                                           : Effect::refused;
}

std::string constraint_text(const std::string& op, const Form& form, Verdict verdict, const std::string& says) {
  std::string text = fmt::format("[[refuses]]\nop = {}\n", toml_string(op));
  for (const auto& [key, value] : form) text += fmt::format("when.{} = {}\n", key, value);
  if (verdict != Verdict::refused) text += fmt::format("effect = \"{}\"\n", name_of(effect_of(verdict)));
  const bool has_own_words = verdict == Verdict::refused || verdict == Verdict::fallback;
  if (has_own_words && !says.empty()) text += fmt::format("says = {}\n", toml_string(says));
  return text + "evidence = \"measured\"\n";
}

std::string toml_string(std::string_view text) {
  const std::string safe = printable(text);
  if (safe.contains('"') && !safe.contains('\'')) return "'" + safe + "'";
  std::string quoted = "\"";
  for (const char letter : safe)
    quoted += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  return quoted + '"';
}

}  // namespace onnxfit

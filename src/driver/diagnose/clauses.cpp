#include "driver/diagnose/clauses.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "ops/traits.hpp"
#include "target/conditions.hpp"

namespace onnxfit {
namespace {

constexpr double likely = 1, possible = 0.7, unlikely = 0.4, accidental = 0.15;
constexpr int64_t highest_rank = 6;
constexpr size_t longest_list = 8;

/// In a condition "float" is the whole group.
std::string type_word(Type type) {
  return toml_string(type == Type::f32 ? "float32" : type == Type::f64 ? "float64" : name_of(type));
}

class Describer {
 public:
  Describer(const Node& node, int opset)
      : setting_{.opset = opset, .as_written = true}, node_(*ExportedNode::of(node, setting_)) {}

  std::vector<Candidate> describe() && {
    for (const Attribute& attribute : node_.node.attributes) describe_attribute(attribute.name);
    for (const char* key : {"equation", "last_window"}) add_list(key, likely);
    if (has_trait(node_.node, Trait::multiplies_matrices)) add_list("batch_broadcast", likely);
    if (is_elementwise(node_.node)) describe_broadcast();
    for (size_t i = 0; i < node_.onnx_node.inputs.size(); ++i)
      describe_tensor(fmt::format("input{}", i), node_.input(i));
    describe_tensor("output0", node_.output(0));
    for (const char* key : {"axes_from_end", "axes", "resized_axes"}) add_list(key, possible);
    for (const char* key : {"input_count", "output_count", "opset"}) add_list(key, unlikely);
    for (const char* key : {"axis_sizes", "outer_size", "scale_factors"}) add_list(key, unlikely);
    add("empty_input", "true", likely);
    return std::move(found_);
  }

 private:
  void add(const std::string& key, const std::string& value, double worth, bool is_exact = false) {
    found_.push_back({{key, value}, worth, is_exact});
  }
  void add_flag(const std::string& key, double worth, bool is_exact = false) {
    for (const char* value : {"true", "false"}) add(key, value, worth, is_exact);
  }

  void describe_attribute(const std::string& name) {
    if (name == "axis" || name.find_first_not_of("abcdefghijklmnopqrstuvwxyzAB_") != std::string::npos) return;
    add_list("attr." + name, name == "kernel_shape" || name == "epsilon" ? unlikely : likely, true);
    if (name == "pads") add("attr.pads.symmetric", "false", likely);
    if (!node_.onnx_node.attributes.has(name)) add("not.has_attr", toml_string(name), unlikely);
  }

  void describe_broadcast() {
    add("broadcast.not", "\"none\"", likely);
    add("broadcast.not", R"(["none", "scalar"])", likely);
    for (const char* kind : {"none", "scalar", "first", "second", "both"}) add("broadcast", toml_string(kind), likely);
    add_flag("mixed_ranks", possible);
  }

  void describe_tensor(const std::string& path, const Value* value) {
    if (value == nullptr) return;
    const Fact& fact = value->fact;
    const bool is_result = value->producer() == &node_.node;
    if (fact.type != Type::unknown) {
      if (is_integer(fact.type)) add(path + ".type", "\"integer\"", likely);
      add(path + ".type", type_word(fact.type), likely, true);
    }
    add_flag(path + ".constant", likely, true);
    for (int64_t rank = 1; rank <= highest_rank; ++rank) {
      add(path + ".rank.min", std::to_string(rank), likely);
      add(path + ".rank.max", std::to_string(highest_rank - rank), likely);
    }
    add(path + ".rank", std::to_string(fact.rank()), likely);
    add(path + ".static", "false", likely);
    add_flag(path + (is_result ? ".graph_output" : ".graph_input"), possible);
    add(path + ".uses.min", "2", possible);
    if (value->is_constant() && fact.constant->count() <= (is_float(fact.type) ? 1 : longest_list))
      add_list(path + ".values", unlikely);
    if (value->is_constant() && is_integer(fact.type)) add(path + ".may_be_negative", "true", likely);
    add_list(path + ".elements", unlikely);
    add_list(path + ".long_axes", unlikely);
    add_list(path + ".shape", unlikely, true);
  }

  /// The tests of what a measure gives: a word, a number or a list.
  void add_list(const std::string& key, double worth, bool is_exact = false) {
    const Items items = measured(key, node_, setting_).value_or(Items{});
    if (items.empty() || items.size() > longest_list || !std::ranges::all_of(items, &Item::is_known)) return;
    if (items[0].word) {
      for (const Item& item : items) add(key, toml_string(*item.word), worth, is_exact);
      return;
    }
    const auto numbers = items | std::views::transform([](const Item& item) { return *item.number; });
    if (!std::ranges::all_of(numbers, [](double number) { return std::abs(number) < 0x1p53; })) return;
    for (const char* plain : {"0", "1", "-1"}) add(key, plain, worth);
    for (const char* plain : {"0", "1", "-1"}) add(key + ".not", plain, worth);
    add(key + ".below", "0", worth);
    for (const auto [position, number] : std::views::enumerate(numbers)) {
      for (const int64_t place : {position, position - std::ssize(items)}) {
        if (items.size() > 1)
          add(fmt::format("{}.at{}{}", key, place, number > 1 ? ".min" : ""), fmt::format("{}", std::min(number, 2.0)),
              worth * possible);
      }
    }
    if (items.size() > 1) add(key + ".length.min", std::to_string(items.size()), worth * possible);
    add(key + ".min", fmt::format("{}", std::ranges::max(numbers)), worth * unlikely);
    add(key + ".every.max", fmt::format("{}", std::ranges::max(numbers)), worth * unlikely);
    add(key + ".equals", fmt::format("[{}]", fmt::join(numbers, ", ")), key.ends_with("shape") ? accidental : worth / 2,
        is_exact);
  }

  Setting setting_;
  ExportedNode node_;
  std::vector<Candidate> found_;
};

}  // namespace

std::vector<Candidate> clauses_about(const Node& node, int opset) { return Describer(node, opset).describe(); }

}  // namespace onnxfit

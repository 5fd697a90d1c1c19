#include "target/target_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/text.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

const std::vector<std::string> effect_names = {"refused", "fallback", "wrong", "stalls", "crashes"};
const std::vector<std::string> evidence_names = {"measured", "source", "documented"};

void read(const Entry& entry, bool& flag) { flag = entry.flag(); }
void read(const Entry& entry, int& number) { number = entry.integer(); }
void read(const Entry& entry, std::string& text) { text = entry.text(); }
void read(const Entry& entry, std::vector<std::string>& texts) { texts = entry.texts(); }
void read(const Entry& entry, Effect& effect) { effect = static_cast<Effect>(entry.choice(effect_names)); }
void read(const Entry& entry, Evidence& evidence) { evidence = static_cast<Evidence>(entry.choice(evidence_names)); }
void read(const Entry& entry, TypeSet& types) { types = TypeSet::parse(entry); }
void read(const Entry& entry, Matcher& matcher) { matcher = parse_matcher(entry); }
void read(const Entry& entry, OperatorSet& ops) { ops = OperatorSet(entry); }
void read(const Entry& entry, std::optional<OperatorSet>& ops) { ops = OperatorSet(entry); }
void read(const Entry& entry, TensorCondition& condition) { condition = parse_tensor_condition(entry); }

/// A table whose keys are all optional. Those that nobody has asked for by finish() are unknown.
class Section {
 public:
  explicit Section(const Entry& table) : table_(table) {}

  const Entry* find(const std::string& key) {
    known_.push_back(key);
    return table_.find(key);
  }
  /// Leaves `place` as it is if the key is absent.
  void get(const std::string& key, auto& place) {
    if (const Entry* entry = find(key)) read(*entry, place);
  }
  void finish() const { table_.allow_only(known_); }

 private:
  const Entry& table_;
  std::vector<std::string> known_;
};

void read_opsets(const Entry& entry, Target& target, Constraints& limits) {
  Section opset(entry);
  opset.get("min", target.lowest_opset);
  opset.get("max", target.highest_opset);
  if (entry.find("max")) limits.newest_readable_opset = target.highest_opset;
  opset.get("reads", limits.newest_readable_opset);
  opset.get("preferred", target.preferred_opset);
  opset.finish();
  target.highest_opset = std::min(target.highest_opset, newest_opset);
  const int lowest_written = std::max(target.lowest_opset, oldest_opset);
  if (lowest_written > target.highest_opset) {
    entry.fail(fmt::format("this leaves no opset from {} to {}", oldest_opset, newest_opset), "check 'min' and 'max'");
  }
  target.preferred_opset = std::clamp(target.preferred_opset, lowest_written, target.highest_opset);
}

void read_model(const Entry& entry, Target& target, Constraints& limits) {
  Section model(entry);
  if (const Entry* opset = model.find("opset")) read_opsets(*opset, target, limits);
  if (const Entry* is_static = model.find("static_shapes")) target.open_shapes = !is_static->flag();
  model.get("ir_version", target.highest_ir_version);
  model.get("most_nodes", limits.most_nodes);
  model.get("fp16", target.half_floats);
  model.get("data_dependent_shapes", limits.data_dependent_shapes);
  model.get("data_dependent_except", limits.data_dependent_except);
  model.get("unique_names", limits.unique_names);
  model.get("own_constants", limits.own_constants);
  model.get("folds_constants", limits.folds_constants);
  for (const char* trait : {"external_data", "local_functions", "repeated_names", "unsorted_nodes", "sparse_weights"}) {
    const Entry* is_read = model.find(trait);
    if (is_read && is_read->flag()) limits.unread_traits.erase(trait);
    if (is_read && !is_read->flag()) limits.unread_traits.insert(trait);
  }
  target.reads_external_data = !limits.unread_traits.contains("external_data");
  if (const Entry* says = model.find("says")) {
    says->allow_only({"opset", "ir_version", "static_shapes", "data_dependent_shapes", "unique_names", "external_data",
                      "local_functions", "repeated_names", "unsorted_nodes", "sparse_weights"});
    for (const Entry& field : says->fields()) limits.says[field.key] = field.texts();
  }
  model.finish();
}

void read_interface(const Entry& entry, Constraints& limits) {
  Section interface(entry);
  interface.get("input_types", limits.inputs.types);
  interface.get("output_types", limits.outputs.types);
  interface.get("input_rank", limits.inputs.rank);
  interface.get("output_rank", limits.outputs.rank);
  interface.get("says", limits.says["interface"]);
  interface.finish();
}

void read_quantization(const Entry& entry, Constraints& limits) {
  Section quantization(entry);
  const auto get = [&](const std::string& key, std::vector<Type>& types) {
    const std::vector<std::string> names = {"uint8", "int8", "uint16", "int16"};
    if (const Entry* given = quantization.find(key)) {
      types.clear();
      for (const Entry& name : given->elements()) types.push_back(*type_named(names[name.choice(names)]));
    }
  };
  get("activations", limits.quantized.activations);
  get("weights", limits.quantized.weights);
  quantization.get("required", limits.requires_quantizing);
  quantization.get("says", limits.says["quantization"]);
  quantization.finish();
  const bool is_used =
      limits.requires_quantizing || !limits.quantized.activations.empty() || !limits.quantized.weights.empty();
  if (is_used && (limits.quantized.activations.empty() || limits.quantized.weights.empty()))
    entry.fail("[quantization] needs types for both 'activations' and 'weights'", R"(write, say, weights = ["int8"])");
}

void read_operators(const Entry& entry, Constraints& limits) {
  Section operators(entry);
  if (const Entry* takes = operators.find("takes")) limits.takes.add(*takes);
  if (const Entry* drop = operators.find("drop")) limits.takes.remove(*drop);
  operators.get("effect", limits.unlisted_effect);
  operators.get("even_if_folded", limits.unlisted_even_if_folded);
  operators.get("says", limits.says["operators"]);
  operators.get("in_shapes", limits.in_shapes);
  operators.get("in_shapes_says", limits.says["in_shapes"]);
  operators.finish();
}

void read_cost(Section& table, const std::string& key, double& place) {
  const Entry* given = table.find(key);
  if (given == nullptr) return;
  place = given->number();
  if (!std::isfinite(place) || place < 0) given->fail(fmt::format("'{}' must be a finite number from 0 up", key));
}

void read_rates(Section& table, Loads& rates) {
  for (const auto [name, rate] : std::views::zip(load_names, rates)) read_cost(table, std::string(name), rate);
  table.finish();
}

void read_costs(const Entry& entry, CostModel& costs) {
  Section cost(entry);
  read_cost(cost, "materialization_launch", costs.materialization_launch);
  read_cost(cost, "materialization_share", costs.materialization_share);
  read_cost(cost, "stored_byte", costs.stored_byte);
  if (const Entry* tile = cost.find("tile")) {
    costs.tile.clear();
    for (const Entry& size : tile->elements()) {
      if (costs.tile.emplace_back(size.integer()) < 1) size.fail("the sizes of a tile must be at least 1");
    }
  }
  const Entry* operators = cost.find("operators");
  read_rates(cost, costs.usual);
  if (operators != nullptr) {
    for (const Entry& row : operators->fields()) {
      for (const std::string_view op : split_at(row.key, '+'))
        parse_operators(row.parse_in_place(fmt::format("op = '{}'", op)));
      Section rates(row);
      read_rates(rates, costs.rows[row.key] = costs.usual);
    }
  }
}

void collect_whys(const Entry& entry, std::vector<std::string>& whys) {
  if (entry.key == "attr") return;
  if (entry.key == "why" && !std::ranges::contains(whys, entry.text())) whys.push_back(entry.text());
  for (const Entry& child : entry.children) collect_whys(child, whys);
}

bool mentions(const Entry& entry, std::string_view part) {
  return entry.key.contains(part) ||
         std::ranges::any_of(entry.children, [&](const Entry& child) { return mentions(child, part); });
}

/// { input_type = ... } and { any_input.type = ... } are; { input_type = ..., rank = 3 } is not.
bool is_only_about_types(const Entry& entry) {
  if (entry.key.ends_with("type") || entry.key == "mixed_types" || entry.key == "why") return true;
  return !entry.children.empty() && std::ranges::all_of(entry.children, is_only_about_types);
}

Code code_of(const Constraint& constraint, const Entry* when) {
  if (constraint.graph_input || constraint.graph_output) return Code::interface;
  if (when && mentions(*when, "size_reaches")) return Code::data_dependent_shape;
  if (constraint.effect == Effect::wrong) return Code::wrong_result;
  if (constraint.effect == Effect::stalls) return Code::compiler_stall;
  if (!when) return Code::unsupported_op;
  if (mentions(*when, "feeds_shape")) return Code::shape_tensor;
  return is_only_about_types(*when) ? Code::unsupported_type : Code::unsupported_form;
}

/// What a file's constraints get where they do not say.
struct Usual {
  Evidence evidence = Evidence::documented;
  int opset = 0;
};

Constraint read_constraint(const Entry& entry, const Usual& usual) {
  Constraint constraint{.id = fmt::format("{}:{}", Path(*entry.file).filename().string(), entry.line),
                        .evidence = usual.evidence};
  Section refuses(entry);
  const Entry *op = refuses.find("op"), *when = refuses.find("when"), *shown_by = refuses.find("shown_by");
  refuses.get("id", constraint.id);
  refuses.get("except", constraint.except);
  refuses.get("graph_input", constraint.graph_input);
  refuses.get("graph_output", constraint.graph_output);
  refuses.get("effect", constraint.effect);
  refuses.get("evidence", constraint.evidence);
  refuses.get("says", constraint.says);
  refuses.get("why", constraint.why);
  refuses.get("only_if", constraint.only_if);
  refuses.get("even_if_folded", constraint.even_if_folded);
  refuses.get("witness", constraint.witness);
  refuses.finish();

  if (!constraint.witness.empty() && !trimmed(constraint.witness).starts_with('<')) {
    constraint.witness.insert(
        0, fmt::format("<ir_version: {}, opset_import: [\"\" : {}]>\n", ir_version_of(usual.opset), usual.opset));
  }
  if (op) constraint.ops = parse_operators(*op);
  if (when) constraint.when = parse_node_condition(*when, constraint.ops);
  if (shown_by) constraint.shown_by = parse_node_condition(*shown_by, constraint.ops);
  const bool of_nodes = !constraint.ops.empty() || when, of_ports = constraint.graph_input || constraint.graph_output;
  if (of_nodes == of_ports) {
    entry.fail("a constraint is either on nodes or on the model's inputs and outputs",
               "give it 'op' or 'when', or else 'graph_input' or 'graph_output'");
  }
  collect_whys(entry, constraint.all_whys);
  constraint.code = code_of(constraint, when);
  return constraint;
}

void drop_constraints(const Entry& ids, Constraints& limits) {
  std::vector<Constraint>& constraints = limits.refuses;
  for (const Entry& id : ids.elements()) {
    const bool was_there = std::erase_if(constraints, [&](const Constraint& old) { return old.id == id.text(); }) > 0;
    if (!limits.retired_ids.insert(id.text()).second || was_there) continue;
    std::vector<std::string> known;
    known.reserve(constraints.size());
    for (const Constraint& constraint : constraints) known.push_back(constraint.id);
    id.fail_unknown("constraint", id.text(), known);
  }
}

void add_constraints(const Entry& entries, const Usual& usual, Constraints& limits) {
  std::set<std::string> given_ids;
  for (const Entry& entry : entries.elements()) {
    Constraint constraint = read_constraint(entry, usual);
    if (entry.find("id")) {
      if (!given_ids.insert(constraint.id).second) {
        entry.fail(fmt::format("two constraints have the id '{}'", printable(constraint.id)), "rename one");
      }
      std::erase_if(limits.refuses, [&](const Constraint& old) { return old.id == constraint.id; });
    }
    limits.refuses.push_back(std::move(constraint));
  }
}

void index_by_operator(Constraints& limits) {
  limits.by_operator.clear();
  for (size_t position = 0; position < limits.refuses.size(); ++position) {
    const Constraint& constraint = limits.refuses[position];
    if (constraint.ops.empty() && constraint.when) limits.by_operator[""].push_back(position);
    for (const std::string& op : constraint.ops) limits.by_operator[op].push_back(position);
  }
}

}  // namespace

std::string_view name_of(Code code) {
  constexpr std::string_view names[] = {
      "unsupported-op", "unsupported-type",     "unsupported-form", "wrong-result", "compiler-stall",
      "open-shape",     "data-dependent-shape", "shape-tensor",     "opset",        "file-form",
      "interface",      "fp16-overflow",        "quantized-index"};
  return names[static_cast<size_t>(code)];
}
std::string_view name_of(Effect effect) { return effect_names[static_cast<size_t>(effect)]; }
std::string_view name_of(Evidence evidence) { return evidence_names[static_cast<size_t>(evidence)]; }

int ir_version_of(int opset) {
  constexpr int first_opsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25};  // of IR version 5, 6, ...
  return 4 + static_cast<int>(std::ranges::count_if(first_opsets, [&](int first) { return first <= opset; }));
}

Target overlay(Target base, const Entry& file) {
  Section top(file);
  auto limits = base.constraints ? std::make_shared<Constraints>(*base.constraints) : std::make_shared<Constraints>();
  for (const char* handled : {"format", "extends", "include", "surveyed"}) top.find(handled);
  top.get("name", base.name);
  if (base.name.empty() && file.find("name"))
    file.find("name")->fail("'name' is empty", "leave it out, to use the file's");
  top.get("description", base.description);
  top.get("aliases", base.aliases);
  if (const Entry* compiler = top.find("compiler")) {
    base.compiler = compiler->kind == Entry::Kind::flag && !compiler->flag() ? "" : compiler->text();
    base.compiler_options.clear();
  }
  if (const Entry* options = top.find("compiler_options")) {
    for (const Entry& option : options->fields())
      base.compiler_options[option.key] =
          option.kind == Entry::Kind::number ? std::to_string(option.integer()) : option.text();
  }
  Evidence usual_evidence = Evidence::documented;
  top.get("evidence", usual_evidence);
  if (file.find("evidence")) limits->evidence = usual_evidence;
  const Entry *model = top.find("model"), *interface = top.find("interface"), *operators = top.find("operators");
  const Entry *drop = top.find("drop"), *refuses = top.find("refuses"), *cost = top.find("cost");
  const Entry* quantization = top.find("quantization");
  top.find("retired");
  top.finish();

  limits->retired_ids.insert_range(file.texts_of("retired"));
  if (model) read_model(*model, base, *limits);
  if (interface) read_interface(*interface, *limits);
  if (quantization) read_quantization(*quantization, *limits);
  if (operators) read_operators(*operators, *limits);
  if (cost) read_costs(*cost, base.costs);
  if (drop) drop_constraints(*drop, *limits);
  if (refuses) add_constraints(*refuses, {usual_evidence, base.preferred_opset}, *limits);
  index_by_operator(*limits);
  base.constraints = std::move(limits);
  return base;
}

}  // namespace onnxfit

#include "passes/legalize/interface.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/infer.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/materialization.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view pass_name = "adapt-interface";

Shape without_ones(Shape shape) {
  std::erase(shape, Expr(1));
  return shape;
}

/// The forms that a port with this fact could take, the smallest change first.
std::vector<Fact> forms_of(const Fact& fact, const RewriteOptions& rewrite_options) {
  std::vector<Type> types = {fact.type};
  if (fact.type == Type::boolean) types.insert(types.end(), {Type::f32, Type::i32, Type::u8});
  if (is_float(fact.type)) types.push_back(Type::f32);
  for (const Type type : {Type::i32, Type::i64, Type::f32}) {
    if (is_integer(fact.type) && fits_in(fact, type, rewrite_options.exact_in(type))) types.push_back(type);
  }
  std::vector<Shape> shapes = {*fact.shape};
  const Shape core = without_ones(*fact.shape);
  for (int64_t rank = fact.rank() + 1; rank <= std::max<int64_t>(4, fact.rank() + 1); ++rank) {
    shapes.push_back(joined(Dims(rank - fact.rank(), 1), *fact.shape));
  }
  for (int64_t rank = fact.rank() - 1; rank >= core.rank(); --rank) {
    shapes.push_back(joined(Dims(rank - core.rank(), 1), core));
  }
  std::vector<Fact> forms;
  for (const Shape& shape : shapes) {
    for (const Type type : types) forms.push_back({.type = type, .shape = shape, .bounds = fact.range()});
  }
  return forms;
}

/// The denotations of the axes of `before`, on `after`, which differs from it by axes of size 1.
std::vector<std::string> moved_denotations(const std::vector<std::string>& old, const Shape& before,
                                           const Shape& after) {
  if (old.size() != before.size()) return {};
  std::vector<std::string> moved(after.size());
  for (int64_t from = before.rank() - 1, to = after.rank() - 1; from >= 0 && to >= 0;) {
    if ((before[from] == 1) == (after[to] == 1)) {
      moved[to--] = old[from--];
    } else {
      --(before[from] == 1 ? from : to);
    }
  }
  return moved;
}

bool same_form(const Fact& a, const Fact& b) { return a.type == b.type && a.shape == b.shape; }

class InterfaceAdapter {
 public:
  InterfaceAdapter(Model& model, const Target& target, const RewriteOptions& rewrite_options,
                   std::span<const std::string> padded_outputs, const std::function<bool(const Node&)>& is_refused)
      : model_(model),
        graph_(*model.graph),
        target_(target),
        rewrite_options_(rewrite_options),
        padded_outputs_(padded_outputs),
        is_refused_(is_refused) {}

  bool adapt_input(size_t position) {
    Value& input = *graph_.inputs()[position];
    if (!is_adaptable(input.fact)) return false;
    // First the forms that refused materializations ask for, as those then vanish.
    std::vector<Fact> forms;
    collect_wanted_forms(input, input.fact, false, forms);
    if (!takes(input)) forms.append_range(forms_of(input.fact, rewrite_options_));
    const auto form = std::ranges::find_if(forms, [&](const Fact& fact) { return takes_as(input, fact); });
    if (form == forms.end() || same_form(*form, input.fact)) return false;

    const Fact old = input.fact;
    const std::vector<Use> uses = input.uses();
    input.fact = {.type = form->type, .shape = form->shape, .bounds = old.range().meet(form->bounds)};
    Builder b(Builder::InPlace(), graph_.nodes().empty() ? graph_.terminator() : graph_.nodes().front(),
              rewrite_options_, pass_name);
    Value* as_before = materialize(b.ref(&input), old.type, *old.shape).value();
    for (const auto [user, at] : uses) {
      if (user == &graph_.terminator() && is_input_listed_as_output(model_, at)) {
        declare(model_.outputs[at], old, input.fact);
      } else {
        user->set_input(at, as_before);
      }
    }
    declare(model_.inputs[position], old, input.fact);
    return true;
  }

  bool adapt_output(size_t position) {
    Value* output = graph_.outputs()[position];
    if (!is_adaptable(output->fact) || is_input_listed_as_output(model_, position)) return false;
    const Fact old = output->fact;
    std::vector<Fact> forms = forms_behind_refused_materializations(*output);
    if (old.type == Type::boolean && ends_in_refused_materialization(*output))
      forms.push_back({.type = Type::f32, .shape = old.shape, .bounds = old.range()});
    if (!target_.output_causes(*output).empty()) forms.append_range(forms_of(old, rewrite_options_));

    const auto sizes = sizes_of(model_.outputs[position].name);
    const auto form = std::ranges::find_if(forms, [&](const Fact& fact) {
      // The true size of a padded axis may be 0 even where its bound is 1, so no axis of a padded output may go.
      const bool only_gains =
          fact.rank() >= old.rank() && fact.shape->part(fact.rank() - old.rank(), fact.rank()) == old.shape;
      return (!sizes || only_gains) && target_.output_causes(Value(fact)).empty();
    });
    if (form == forms.end() || same_form(*form, old)) return false;

    Builder b(Builder::InPlace(), graph_.terminator(), rewrite_options_, pass_name);
    set_output(position, materialize(b.ref(output), form->type, *form->shape));
    if (sizes && form->rank() > old.rank()) {
      set_output(*sizes, pad_axis(b.ref(graph_.outputs()[*sizes]), -1, form->rank() - old.rank(), 0, 1));
    }
    return true;
  }

 private:
  static bool is_adaptable(const Fact& fact) {
    return fact.container == Container::tensor && fact.shape && is_numeric(fact.type);
  }

  static void declare(Port& port, const Fact& old, const Fact& fact) {
    const bool keeps_names = !fact.is_static() && fact.shape == old.shape && port.declared.rank() == fact.rank();
    port.declared = Fact::of(fact.type, keeps_names ? *port.declared.shape : *fact.shape);
    if (old.shape)
      port.notes.axis_denotations = moved_denotations(port.notes.axis_denotations, *old.shape, *fact.shape);
  }

  bool takes(const Value& input) const {
    return std::ranges::all_of(target_.input_causes(input),
                               [](const TargetCause& v) { return v.code == Code::open_shape; });
  }

  /// Asks about the input itself, since a cause may depend on its readers.
  bool takes_as(Value& input, Fact form) const {
    std::swap(input.fact, form);
    const bool is_taken = takes(input);
    std::swap(input.fact, form);
    return is_taken;
  }

  /// `materialized` as a port: its type, and its shape too if that differs only by axes of size 1.
  static Fact as_port(const Fact& materialized, const Fact& port) {
    const bool is_alike = materialized.shape && without_ones(*materialized.shape) == without_ones(*port.shape);
    return {
        .type = materialized.type, .shape = is_alike ? materialized.shape : port.shape, .bounds = materialized.range()};
  }

  void collect_wanted_forms(const Value& value, const Fact& port, bool is_past_refusal,
                            std::vector<Fact>& forms) const {
    for (const auto [user, position] : value.uses()) {
      if (position != 0 || !materializes(*user) || user->graph() != &graph_) continue;
      const bool is_refused = is_past_refusal || is_refused_(*user);
      collect_wanted_forms(*user->output(), port, is_refused, forms);
      if (is_refused && !same_form(as_port(user->output()->fact, port), port))
        forms.push_back(as_port(user->output()->fact, port));
    }
  }

  bool ends_in_refused_materialization(const Value& output) const {
    return output.producer() != nullptr && materializes(*output.producer()) && is_refused_(*output.producer());
  }

  std::vector<Fact> forms_behind_refused_materializations(const Value& output) const {
    std::vector<Fact> forms;
    bool is_past_refusal = false;
    for (const Value* value = &output; value->producer() != nullptr && materializes(*value->producer());) {
      is_past_refusal = is_past_refusal || is_refused_(*value->producer());
      value = value->producer()->input(0);
      const Fact form = as_port(value->fact, output.fact);
      const bool is_exact_there = !is_float(form.type) || is_float(output.fact.type) ||
                                  output.fact.range().within(rewrite_options_.exact_in(form.type));
      if (is_past_refusal && is_exact_there && !same_form(form, output.fact)) forms.insert(forms.begin(), form);
    }
    return forms;
  }

  /// The position of the output that holds the true sizes of a padded one.
  std::optional<size_t> sizes_of(const std::string& name) const {
    if (!std::ranges::contains(padded_outputs_, name)) return std::nullopt;
    return std::ranges::find(model_.outputs, name + "_shape", &Port::name) - model_.outputs.begin();
  }

  void set_output(size_t position, ValueRef value) {
    declare(model_.outputs[position], graph_.outputs()[position]->fact, value.fact());
    graph_.terminator().set_input(position, value.value());
  }

  Model& model_;
  Graph& graph_;
  const Target& target_;
  const RewriteOptions& rewrite_options_;
  std::span<const std::string> padded_outputs_;
  const std::function<bool(const Node&)>& is_refused_;
};

void add_copies_to_outputs(Graph& graph, const std::function<bool(size_t output)>& needs_none) {
  std::unordered_set<const Value*> taken;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    const bool is_own = output->graph() == &graph && !output->is_input() && taken.insert(output).second;
    if (is_own || needs_none(i)) continue;
    Node& copy = graph.add("Identity", {output});
    copy.made_by = pass_name;
    if (output->producer() != nullptr) copy.origin = output->producer()->origin;
    infer(copy);
    graph.terminator().set_input(i, copy.output());
  }
  for (const Node& node : graph.nodes()) {
    for (const Subgraph& subgraph : node.subgraphs())
      add_copies_to_outputs(*subgraph.graph, [](size_t) { return false; });
  }
}

}  // namespace

bool adapt_interface(Model& model, const Target& target, const RewriteOptions& rewrite_options,
                     std::span<const std::string> padded_outputs, const std::function<bool(const Node&)>& is_refused) {
  if (rewrite_options.bans(pass_name)) return false;
  InterfaceAdapter adapter(model, target, rewrite_options, padded_outputs, is_refused);
  bool has_changed = false;
  const auto attempt = [&](bool (InterfaceAdapter::*change)(size_t), size_t position) {
    try {
      has_changed = (adapter.*change)(position) || has_changed;
    } catch (const Declined&) {
      return;
    }
  };
  for (size_t i = 0; i < model.inputs.size(); ++i) attempt(&InterfaceAdapter::adapt_input, i);
  for (size_t i = 0; i < model.outputs.size(); ++i) attempt(&InterfaceAdapter::adapt_output, i);
  return has_changed;
}

bool is_input_listed_as_output(const Model& model, size_t output) {
  return std::ranges::contains(model.inputs, model.outputs[output].name, &Port::name);
}

void give_outputs_their_own_nodes(Model& model) {
  add_copies_to_outputs(*model.graph, [&](size_t output) { return is_input_listed_as_output(model, output); });
}

}  // namespace onnxfit

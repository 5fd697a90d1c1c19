#include "passes/pad/padding.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ops/infer.hpp"
#include "passes/pad/regions.hpp"
#include "passes/pad/translator.hpp"
#include "rewrite/canonicalize.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

bool has_port(const Model& model, std::string_view name) {
  return std::ranges::contains(model.inputs, name, &Port::name) ||
         std::ranges::contains(model.outputs, name, &Port::name);
}

/// An output of the model with its live entries first and zeros after them, and its true sizes.
struct PaddedOutput {
  size_t position;
  ValueRef data, sizes;
};

PaddedOutput pad_output(size_t position, Padded x, Translator& t) {
  for (int64_t axis = 0; axis < x.data.rank(); ++axis) x = t.compacted(x, axis);
  ValueRefs sizes;
  for (int64_t axis = 0; axis < x.data.rank(); ++axis)
    sizes.push_back(t.layouts.count(x.layout(axis), x.data.size(axis)));
  return {position, t.filled(x, sequence(0, x.data.rank()), 0), concat(sizes, 0)};
}

std::string remedy_for(const Node& source, const Layout* layout, const std::optional<int64_t>& max_rows) {
  if (!source.subgraphs().empty()) return describe_flattening(source);
  if (!layout) return "give it a fixed size";
  if (max_rows && layout->rows == *max_rows) {
    return fmt::format("keep the first {}, and say in '{}' whether there were more", counted(*max_rows, "row"),
                       overflow_output);
  }
  const std::string rows =
      layout->rows.is_number() ? counted(layout->rows.number(), "row") : layout->rows.text() + " rows";
  return layout->is_prefix ? fmt::format("keep {} and a count", rows) : fmt::format("keep all {} with a mask", rows);
}

class Padder {
 public:
  Padder(Model& model, const PaddingOptions& options) : model_(model), options_(options) {}

  void pad(const Region& region) {
    // Branches and loops that flatten_control_flow() left to this pass count as sources of their own.
    std::vector<const Node*> sources = region.sources;
    for (const Node* node : region.nodes) {
      if (!node->subgraphs().empty() && options_.refuses(*node) && !std::ranges::contains(sources, node))
        sources.push_back(node);
    }
    if (std::ranges::none_of(sources, [&](const Node* source) { return options_.refuses(*source); })) return;
    const size_t first = report_.sources.size();
    for (const Node* source : sources) {
      report_.sources.push_back({source->origin, source->subgraphs().empty() ? describe_result(*source) : "",
                                 count_downstream(*source), true, ""});
    }

    Builder b(Builder::InPlace{}, *region.nodes[0], options_.rewrite_options, "pad");
    Translator translator(b, options_.max_rows);
    try {
      for (Node* node : region.nodes) {
        b.move_to(*node);
        translator.translate(*node);
      }
      commit(region, pad_outputs(translator), translator);
      for (size_t i = 0; i < sources.size(); ++i) {
        report_.sources[first + i].remedy_or_reason =
            remedy_for(*sources[i], translator.outcomes[sources[i]], options_.max_rows);
      }
    } catch (const Declined& declined) {
      for (DynamicSource& source : std::span(report_.sources).subspan(first)) {
        source.padded = false;
        source.remedy_or_reason = declined.reason;
      }
    }
  }

  PaddingReport finish() {
    if (report_.sources.empty()) return {};
    std::ranges::sort(size_outputs_);
    for (const auto& [position, sizes] : size_outputs_) {
      const std::string name = model_.outputs[position].name;
      report_.padded_outputs.push_back(name);
      model_.add_output(name + "_shape", sizes);
    }
    if (!overflows_.empty()) {
      Builder b(Builder::InPlace{}, model_.graph->terminator(), options_.rewrite_options, "pad");
      ValueRef any;
      for (Value* overflow : overflows_) any = any ? any | b.ref(overflow) : b.ref(overflow);
      model_.add_output(std::string(overflow_output), carry(any, index_type).value());
    }
    remove_dead_code(*model_.graph);
    model_.graph->sweep();
    infer(*model_.graph);
    return std::move(report_);
  }

 private:
  std::vector<PaddedOutput> pad_outputs(Translator& translator) const {
    std::vector<PaddedOutput> outputs;
    for (size_t position = 0; position < model_.outputs.size(); ++position) {
      const Padded twin = translator[model_.graph->outputs()[position]];
      if (twin.is_plain()) continue;
      const std::string name = model_.outputs[position].name + "_shape";
      require(!has_port(model_, name), fmt::format("the name '{}', which the true size would go by, is taken", name));
      outputs.push_back(pad_output(position, twin, translator));
    }
    require(translator.overflows().empty() || !has_port(model_, overflow_output),
            fmt::format("the name '{}' is taken", overflow_output));
    return outputs;
  }

  void commit(const Region& region, const std::vector<PaddedOutput>& outputs, Translator& translator) {
    for (const PaddedOutput& output : outputs) {
      model_.graph->terminator().set_input(output.position, output.data.value());
      model_.outputs[output.position].declared = Fact::of(output.data.type(), output.data.shape());
      size_outputs_.emplace_back(output.position, output.sizes.value());
    }
    for (const ValueRef& overflow : translator.overflows()) overflows_.push_back(overflow.value());
    for (Node* node : region.nodes) translator.replace_plain_results(*node);
    report_.assumptions.insert_range(translator.b.assumptions());
  }

  Model& model_;
  const PaddingOptions& options_;
  PaddingReport report_;
  std::vector<std::pair<size_t, Value*>> size_outputs_;
  std::vector<Value*> overflows_;
};

}  // namespace

PaddingReport pad_dynamic_shapes(Model& model, const PaddingOptions& options) {
  Padder padder(model, options);
  for (const Region& region : dynamic_regions(*model.graph)) padder.pad(region);
  return padder.finish();
}

}  // namespace onnxfit

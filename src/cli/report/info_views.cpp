#include "cli/report/info_views.hpp"

#include <fmt/format.h>

#include "cli/report/json.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

using Rows = std::vector<std::vector<Page::Cell>>;

/// 3.3e9 is "3.3 billion".
std::string in_words(double count) {
  for (const auto& [unit, word] :
       {std::pair(1e12, "trillion"), {1e9, "billion"}, {1e6, "million"}, {1e3, "thousand"}}) {
    if (count >= unit) return fmt::format("{:.1f} {}", count / unit, word);
  }
  return fmt::format("{:.0f}", count);
}

void write_summary(Page& page, const InfoResult& result) {
  page.add(result.model, Tone::strong)
      .line(
          fmt::format(": opset {}, IR version {}, {}", result.opset, result.ir_version, counted(result.nodes, "node")));
  Rows rows;
  for (const auto& input : result.inputs) rows.push_back({{"  input", Tone::faint}, {input.name + " " + input.form}});
  for (const auto& output : result.outputs)
    rows.push_back({{"  output", Tone::faint}, {output.name + " " + output.form}});
  rows.push_back({{"  weights", Tone::faint},
                  {fmt::format("{}, {}", counted(result.parameters, "number"), byte_size(result.weight_bytes))}});
  rows.push_back({{"  memory", Tone::faint}, {byte_size(result.peak_bytes) + " of other tensors at the peak"}});
  rows.push_back({{"  work", Tone::faint},
                  {fmt::format("{} multiply-adds{}", in_words(result.multiply_adds),
                               result.is_static ? "" : ", with a guess for each size that is not static")}});
  page.table(rows);

  rows = {{{"  operator", Tone::faint}, {"nodes", Tone::faint}, {"work", Tone::faint}}};
  for (const auto& [op, nodes, work] : result.operators)
    rows.push_back({{"  " + op}, {fmt::format("{:5}", nodes)}, {fmt::format("{:3.0f}%", 100 * work)}});
  page.gap().table(rows);
}

Json listed(const std::vector<InfoResult::Tensor>& tensors) {
  Json list = Json::array();
  for (const auto& [name, form, source, node] : tensors)
    list.push_back({{"name", name}, {"form", form}, {"source", source}, {"node", node}});
  return list;
}

}  // namespace

void write(Page& page, const InfoResult& result) {
  if (result.tensors.empty()) {
    write_summary(page, result);
  } else {
    Rows rows = {{{"tensor", Tone::faint}, {"form", Tone::faint}, {"from", Tone::faint}}};
    for (const auto& tensor : result.tensors) rows.push_back({{tensor.name}, {tensor.form}, {tensor.source}});
    page.table(rows);
  }
  for (const std::string& note : result.notes) page.gap().add("note", Tone::strong).line(": " + note);
}

void to_json(Json& json, const InfoResult& result) {
  Json operators = Json::array();
  for (const auto& [op, nodes, work] : result.operators)
    operators.push_back({{"op", op}, {"nodes", nodes}, {"work", work}});
  json = {{"model", result.model},
          {"opset", result.opset},
          {"ir_version", result.ir_version},
          {"inputs", listed(result.inputs)},
          {"outputs", listed(result.outputs)},
          {"nodes", result.nodes},
          {"operators", operators},
          {"parameters", result.parameters},
          {"weight_bytes", result.weight_bytes},
          {"peak_bytes", result.peak_bytes},
          {"multiply_adds", result.multiply_adds},
          {"is_static", result.is_static},
          {"tensors", listed(result.tensors)},
          {"notes", result.notes}};
}

std::string json_of(const InfoResult& result) { return document("info", result); }

}  // namespace onnxfit

#include "cli/report/json.hpp"
#include "cli/report/shapes_views.hpp"

namespace onnxfit {
namespace {

Json described(const SizeLimit& limit) {
  const SourceLine& source = limit.source;
  return {{"kind", limit.kind},
          {"op", limit.op},
          {"node", limit.node},
          {"weight", limit.weight},
          {"weight_type", limit.weight_type},
          {"problem", limit.problem},
          {"source", {{"file", source.file}, {"line", source.line}, {"code", source.code}, {"module", source.module}}}};
}

Json described(const SizeRepair& repair) {
  return {{"op", repair.op},
          {"node", repair.node},
          {"what", repair.what},
          {"before", repair.before},
          {"after", repair.after}};
}

Json described(const AxisSizes& axis) {
  return {{"input", axis.input},
          {"axis", axis.axis},
          {"declared", axis.declared},
          {"as_is", axis.as_is},
          {"repaired", axis.repaired},
          {"tried_up_to", axis.tried_up_to},
          {"limit", axis.limit ? described(*axis.limit) : Json()},
          {"limit_after_repair", axis.limit_after_repair ? described(*axis.limit_after_repair) : Json()}};
}

Json described(const SizeCoupling& coupling) {
  return {{"condition", coupling.condition}, {"limit", described(coupling.limit)}, {"examples", coupling.examples}};
}

Json described(const SizeRelation& relation) {
  return {{"condition", relation.condition}, {"op", relation.op}, {"node", relation.node}};
}

template <class Item>
Json described(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(described(item));
  return list;
}

Json described(const SizeVerdict& asked) {
  return {{"verdict", asked.verdict}, {"limits", described(asked.limits)},  {"repairs", described(asked.repairs)},
          {"nearest", asked.nearest}, {"alternatives", asked.alternatives}, {"next_command", asked.next_command}};
}

}  // namespace

void to_json(Json& json, const Resizing& resizing) {
  json = {{"repairs", described(resizing.repairs)}, {"checked", resizing.checked}, {"notes", resizing.notes}};
}

std::string json_of(const ShapesResult& result) {
  return document("shapes", {{"model", result.model},
                             {"axes", described(result.axes)},
                             {"couplings", described(result.couplings)},
                             {"relations", described(result.relations)},
                             {"asked", result.asked ? described(*result.asked) : Json()},
                             {"notes", result.notes}});
}

}  // namespace onnxfit

#include "cli/report/compiler_views.hpp"
#include "cli/report/json.hpp"

namespace onnxfit {

void to_json(Json& json, const Confirmation& confirmation) {
  json = {{"verdict", name_of(confirmation.verdict)},
          {"compiler", confirmation.compiler},
          {"message", confirmation.message},
          {"log", confirmation.log},
          {"seconds", confirmation.seconds},
          {"input_sets", confirmation.input_sets},
          {"stand_in", confirmation.stand_in},
          {"compiled", confirmation.compiled.string()},
          {"figures", Json::object()}};
  for (const auto& [name, figure] : confirmation.figures) json["figures"][name] = figure;
}

std::string json_of(const InstalledCompiler& compiler) {
  return document(
      "install",
      {{"name", compiler.name}, {"description", compiler.description}, {"folder", compiler.folder.string()}});
}

std::string json_of(const ReduceResult& result) {
  Json nodes = Json::array();
  for (const auto& [name, op] : result.nodes) nodes.push_back({{"name", name}, {"op", op}});
  return document("reduce", {{"model", result.model},
                             {"target", result.target},
                             {"output", result.output},
                             {"reason", result.reason},
                             {"nodes_before", result.nodes_before},
                             {"nodes", nodes},
                             {"compiles", result.compiles},
                             {"whole", result.whole},
                             {"piece", result.nodes.empty() ? Json() : Json(result.piece)}});
}

std::string json_of(const ExplainResult& result) {
  return document("explain", {{"model", result.model},
                              {"target", result.target},
                              {"explained", result.explained},
                              {"causes", result.causes},
                              {"further_causes", result.further_causes},
                              {"next_command", result.next_command}});
}

std::string json_of(const ProbeResult& result) {
  Json disagreements = Json::array();
  for (const auto& [model, predicted, answer] : result.disagreements) {
    disagreements.push_back({{"model", model}, {"predicted", predicted}, {"answer", answer}});
  }
  return document("probe", {{"target", result.target},
                            {"compiler", result.compiler},
                            {"output", result.output},
                            {"models", result.models},
                            {"accepted", result.accepted},
                            {"resumed", result.resumed},
                            {"disagreements", disagreements}});
}

std::string json_of(const CostSurveyResult& result) {
  return document("cost-survey", {{"target", result.target},
                                  {"compiler", result.compiler},
                                  {"output", result.output},
                                  {"figure", result.figure},
                                  {"graphs", result.graphs},
                                  {"forms", result.forms},
                                  {"pairs", result.pairs},
                                  {"picked", result.picked},
                                  {"picked_before", result.picked_before}});
}

std::string json_of(const SurveyResult& result) {
  Json causes = Json::array(), needless = Json::array();
  for (const auto& [constraint, answer] : result.causes)
    causes.push_back({{"constraint", constraint}, {"answer", answer}});
  for (const auto& [cause, model] : result.needless) needless.push_back({{"cause", cause}, {"model", model}});
  return document("survey", {{"target", result.target},
                             {"compiler", result.compiler},
                             {"output", result.output},
                             {"graphs", result.graphs},
                             {"resumed", result.resumed},
                             {"since_last_cause", result.since_last_cause},
                             {"is_settled", result.is_settled},
                             {"causes", causes},
                             {"needless", needless}});
}

}  // namespace onnxfit

#include "cli/report/fit_views.hpp"
#include "cli/report/json.hpp"

namespace onnxfit {
namespace {

constexpr int report_format = 1;

Json described(const TargetDescription& target) {
  Json refusals = Json::array();
  for (const auto& [id, ops, why, effect, evidence, witness] : target.refusals) {
    refusals.push_back(
        {{"id", id}, {"ops", ops}, {"why", why}, {"effect", effect}, {"evidence", evidence}, {"witness", witness}});
  }
  return {{"name", target.name},
          {"description", target.description},
          {"aliases", target.aliases},
          {"lowest_opset", target.lowest_opset},
          {"highest_opset", target.highest_opset},
          {"preferred_opset", target.preferred_opset},
          {"open_shapes", target.open_shapes},
          {"half_floats", target.half_floats},
          {"measured", target.is_measured},
          {"operators", target.operators},
          {"refusals", refusals}};
}

}  // namespace

std::string document(std::string_view kind, const Json& body) {
  Json whole = {{"format", report_format}, {"kind", kind}};
  whole.update(body);
  return whole.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

void to_json(Json& json, const Cause& cause) {
  const SourceLine& source = cause.source;
  json = {{"code", cause.code},
          {"constraint", cause.constraint},
          {"summary", cause.summary},
          {"op", cause.op},
          {"nodes", cause.nodes},
          {"source", {{"file", source.file}, {"line", source.line}, {"code", source.code}, {"module", source.module}}},
          {"downstream_nodes", cause.downstream_nodes},
          {"effect", cause.effect},
          {"compiler_says", cause.compiler_says},
          {"evidence", cause.evidence},
          {"fixable", cause.fixable},
          {"remedy", cause.remedy},
          {"exactness", cause.exactness},
          {"rules", cause.rules},
          {"declined", cause.declined},
          {"extra_work", cause.extra_work}};
}

void to_json(Json& json, const Warning& warning) { json = {{"code", warning.code}, {"message", warning.message}}; }

void to_json(Json& json, const InterfaceChange& change) {
  json = {{"name", change.name},        {"port", change.is_input ? "input" : "output"},
          {"before", change.before},    {"after", change.after},
          {"padded", change.is_padded}, {"how", change.how}};
}

void to_json(Json& json, const Verification& verification) {
  using enum Verification::Status;
  json = {{"status", verification.status == equal       ? "equal"
                     : verification.status == different ? "different"
                                                        : "unverified"},
          {"input_sets", verification.input_sets},
          {"largest_error", verification.largest_error},
          {"snr", verification.snr ? Json(*verification.snr) : Json()},
          {"output", verification.output},
          {"first_tensor", verification.first_tensor},
          {"reason", verification.reason},
          {"notes", verification.notes}};
}

void to_json(Json& json, const CheckResult& result) {
  json = {{"model", result.model},
          {"target", result.target},
          {"fits", result.fits},
          {"fixable", result.fixable},
          {"causes", result.causes},
          {"warnings", result.warnings},
          {"next_command", result.next_command},
          {"confirmation", result.confirmation ? Json(*result.confirmation) : Json()},
          {"estimate", Json()}};
  if (const auto& estimate = result.estimate) {
    json["estimate"] = {{"fitted", estimate->fitted},
                        {"extra_work", estimate->extra_work},
                        {"host_share", estimate->host_share},
                        {"measured", estimate->measured ? Json(*estimate->measured) : Json()}};
  }
}

std::string json_of(const CheckResult& result) { return document("check", result); }

std::string json_of(const CheckTable& table) {
  return document("check-table", {{"models", table.models}, {"targets", table.targets}, {"results", table.results}});
}

std::string json_of(const FixResult& result) {
  return document("fix", {{"fits", result.fits},
                          {"output", result.output},
                          {"opset", result.opset},
                          {"nodes_before", result.nodes_before},
                          {"nodes_after", result.nodes_after},
                          {"extra_work", result.extra_work},
                          {"resizing", result.resizing ? Json(*result.resizing) : Json()},
                          {"interface", result.interface},
                          {"assumptions", result.assumptions},
                          {"notes", result.notes},
                          {"verification", result.verification ? Json(*result.verification) : Json()},
                          {"confirmation", result.confirmation ? Json(*result.confirmation) : Json()},
                          {"learned", result.learned},
                          {"learned_file", result.learned_file},
                          {"original", result.original}});
}

std::string json_of(const VerifyResult& result) {
  Json layers = Json::array();
  for (const auto& [tensor, node, op, snr, drop] : result.layers)
    layers.push_back({{"tensor", tensor}, {"node", node}, {"op", op}, {"snr", snr}, {"drop", drop}});
  return document("verify", {{"original", result.original},
                             {"candidate", result.candidate},
                             {"verification", result.verification},
                             {"layers", layers}});
}

std::string json_of(const TargetDescription& target) {
  Json body = described(target), &options = body["compiler_options"] = Json::array();
  for (const auto& [key, takes, usual, help] : target.compiler_options)
    options.push_back({{"key", key}, {"takes", takes}, {"default", usual}, {"help", help}});
  return document("target", body);
}

std::string json_of(const std::vector<TargetDescription>& targets) {
  Json list = Json::array();
  for (const TargetDescription& target : targets) list.push_back(described(target));
  return document("targets", {{"targets", list}});
}

std::string json_of(const Error& error) {
  return document("error", {{"message", error.what()}, {"next_step", error.next_step()}});
}

}  // namespace onnxfit

#include "runtime/record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/error.hpp"

namespace onnxfit {
namespace {

using Json = nlohmann::ordered_json;
constexpr int record_format = 1;

/// JSON has no infinity and no NaN, so those go as text.
Json encode(double number) { return std::isfinite(number) ? Json(number) : Json(fmt::format("{}", number)); }
double decode_number(const Json& number) {
  return number.is_string() ? std::strtod(number.get<std::string>().c_str(), nullptr) : number.get<double>();
}

Json encode(const Port& port) {
  const Fact& fact = port.declared;
  Json shape = fact.shape ? Json::array() : Json();
  for (const Expr& size : fact.shape.value_or(Shape()))
    shape.push_back(size.is_number() ? Json(size.number()) : Json());
  Json entry = {{"name", port.name}, {"type", name_of(fact.type)}, {"shape", shape}};
  if (fact.bounds != Range()) entry["range"] = Json::array({encode(fact.bounds.low), encode(fact.bounds.high)});
  if (fact.container == Container::sequence) entry["sequence"] = true;
  return entry;
}

Port decode_port(const Json& entry) {
  Port port{entry.at("name").get<std::string>()};
  Fact& fact = port.declared;
  fact.type = type_named(entry.at("type").get<std::string>()).value_or(Type::unknown);
  if (entry.contains("range")) fact.bounds = {decode_number(entry["range"].at(0)), decode_number(entry["range"].at(1))};
  if (entry.value("sequence", false)) fact.container = Container::sequence;
  if (entry.at("shape").is_null()) return port;
  fact.shape.emplace();
  for (const Json& size : entry.at("shape")) {
    fact.shape->push_back(size.is_null() ? Expr::fresh(Source::analysis) : Expr(size.get<int64_t>()));
  }
  return port;
}

Json encode(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) list.push_back(encode(port));
  return list;
}

Json encode_frozen(const std::string& name, const std::optional<Tensor>& value) {
  if (!value || !is_numeric(value->type())) return {{"name", name}};
  Json entry = encode(Port{name, Fact::of(value->type(), Shape(value->dims()))});
  entry["values"] = is_float(value->type()) ? Json::array() : Json(value->ints());
  if (is_float(value->type())) {
    for (const double number : value->doubles()) entry["values"].push_back(encode(number));
  }
  return entry;
}

std::optional<Tensor> decode_frozen(const Json& entry) {
  if (!entry.contains("values")) return std::nullopt;
  const Fact fact = decode_port(entry).declared;
  const Json& values = entry["values"];
  const auto is_size = [](const Expr& size) { return size.is_number() && size.number() >= 0; };
  if (!is_numeric(fact.type) || !fact.shape || !std::ranges::all_of(*fact.shape, is_size)) return std::nullopt;
  if (element_count(fact.shape->dims()) != values.size() || !values.is_array()) return std::nullopt;
  if (!is_float(fact.type)) return Tensor::from_ints(fact.type, fact.shape->dims(), values.get<Dims>());
  std::vector<double> numbers;
  for (const Json& number : values) numbers.push_back(decode_number(number));
  return Tensor::from_doubles(fact.type, fact.shape->dims(), numbers);
}

}  // namespace

std::string encode_record(const Interface& interface) {
  Json record = {
      {"format", record_format}, {"inputs", encode(interface.inputs)}, {"outputs", encode(interface.outputs)}};
  for (const auto& [name, value] : interface.frozen) record["frozen"].push_back(encode_frozen(name, value));
  return record.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Interface decode_record(const std::string& json, const Path& file) {
  try {
    const Json record = Json::parse(json);
    if (record.at("format") != record_format) {
      throw Error(fmt::format("{} describes its interface in format {}", file.string(), record.at("format").dump()),
                  "upgrade onnxfit");
    }
    Interface interface;
    for (const Json& entry : record.at("inputs")) interface.inputs.push_back(decode_port(entry));
    for (const Json& entry : record.at("outputs")) interface.outputs.push_back(decode_port(entry));
    for (const Json& entry : record.value("frozen", Json::array())) {
      interface.frozen[entry.at("name").get<std::string>()] = decode_frozen(entry);
    }
    return interface;
  } catch (const Json::exception&) {
    throw Error(fmt::format("{} has a damaged record of its inputs and outputs", file.string()),
                "make it again from the original model");
  }
}

Interface recorded_interface(const Model& model) {
  const auto record = std::ranges::find(model.metadata, record_key, &Metadata::value_type::first);
  if (record == model.metadata.end()) return {model.inputs, model.outputs};
  Interface interface = decode_record(record->second, model.path);
  std::erase_if(interface.inputs, [&](const Port& port) {
    return !std::ranges::contains(model.inputs, port.name, &Port::name) &&
           interface.frozen.try_emplace(port.name).second;
  });
  for (const Port& port : interface.outputs) {
    const std::string sizes = sizes_output_of(port.name);
    const bool is_added = std::ranges::contains(model.outputs, sizes, &Port::name) &&
                          !std::ranges::contains(interface.outputs, sizes, &Port::name);
    if (is_added) interface.padded.push_back(port.name);
  }
  return interface;
}

}  // namespace onnxfit

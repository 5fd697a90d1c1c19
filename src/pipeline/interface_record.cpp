#include "pipeline/interface_record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/error.hpp"

namespace onnxfit {
namespace {

using Json = nlohmann::ordered_json;
constexpr int record_format = 1;

std::vector<Port> ports_of(const std::vector<Port>& declared, std::span<Value* const> values) {
  std::vector<Port> ports;
  for (size_t i = 0; i < values.size(); ++i) {
    const Fact& fact = values[i]->fact;
    const Fact& known = fact.type == Type::unknown ? declared[i].declared : fact;
    ports.push_back({declared[i].name, {.type = known.type, .container = known.container, .shape = known.shape}});
  }
  return ports;
}

/// Sizes that are no numbers all show as "?", since a rewrite may give the same size another symbol.
std::string form_of(const Fact& fact) {
  Fact shown = fact;
  for (int64_t axis = 0; axis < fact.rank(); ++axis) {
    if (!(*fact.shape)[axis].is_number()) (*shown.shape)[axis] = Expr::symbol("?");
  }
  return shown.text();
}

bool is_changed(const Fact& before, const Fact& after) {
  const bool ranks_differ = before.shape && after.shape && before.rank() != after.rank();
  return ranks_differ || (before.type != after.type && before.type != Type::unknown);
}

Json encode(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const auto& port : ports) {
    Json shape = port.declared.shape ? Json::array() : Json();
    for (const Expr& size : port.declared.shape.value_or(Shape()))
      shape.push_back(size.is_number() ? Json(size.number()) : Json());
    list.push_back({{"name", port.name}, {"type", name_of(port.declared.type)}, {"shape", shape}});
  }
  return list;
}

std::vector<Port> decode(const Json& list) {
  std::vector<Port> ports;
  for (const Json& entry : list) {
    Port& port = ports.emplace_back(entry.at("name").get<std::string>());
    port.declared.type = type_named(entry.at("type").get<std::string>()).value_or(Type::unknown);
    if (entry.at("shape").is_null()) continue;
    port.declared.shape.emplace();
    for (const Json& size : entry.at("shape")) {
      port.declared.shape->push_back(size.is_null() ? Expr::fresh(Source::analysis) : Expr(size.get<int64_t>()));
    }
  }
  return ports;
}

}  // namespace

Interface interface_of(const Model& model) {
  return {ports_of(model.inputs, model.graph->inputs()), ports_of(model.outputs, model.graph->outputs())};
}

std::vector<InterfaceChange> record_interface(const Subject& subject, Fit& fit) {
  const Interface before = interface_of(subject.tidied()), after = interface_of(fit.model);
  std::vector<InterfaceChange> changes;
  for (const auto& [name, tensor] : subject.verify_options().pinned) {
    changes.push_back({.name = name, .is_input = true, .before = Fact::of(tensor).text()});
  }
  const auto compare = [&](const std::vector<Port>& olds, const std::vector<Port>& news, bool is_input) {
    for (const Port& port : news) {
      const auto old = std::ranges::find(olds, port.name, &Port::name);
      const bool is_padded = !is_input && std::ranges::contains(fit.padding.padded_outputs, port.name);
      if (old != olds.end() && !is_padded && !is_changed(old->declared, port.declared)) continue;
      changes.push_back(
          {port.name, is_input, old != olds.end() ? form_of(old->declared) : "", form_of(port.declared), is_padded});
    }
  };
  compare(before.inputs, after.inputs, true);
  compare(before.outputs, after.outputs, false);
  if (changes.empty()) return changes;

  // A model that is fitted a second time keeps the record of its first interface.
  const bool has_record = std::ranges::contains(fit.model.metadata, interface_key, &Metadata::value_type::first);
  Interface first = has_record ? original_interface(fit.model) : before;
  std::erase_if(first.inputs, [&](const Port& port) { return subject.verify_options().pinned.contains(port.name); });
  Json record = Json::parse(encode_interface(first));
  for (const InterfaceChange& change : changes) {
    record["changes"].push_back({{"name", change.name},
                                 {"port", change.is_input ? "input" : "output"},
                                 {"before", change.before},
                                 {"after", change.after},
                                 {"padded", change.is_padded}});
  }
  fit.model.set_metadata(std::string(interface_key), record.dump(-1, ' ', false, Json::error_handler_t::replace));
  return changes;
}

std::string encode_interface(const Interface& interface) {
  const Json record = {
      {"format", record_format}, {"inputs", encode(interface.inputs)}, {"outputs", encode(interface.outputs)}};
  return record.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Interface decode_interface(const std::string& json, const Path& file) {
  try {
    const Json record = Json::parse(json);
    if (record.at("format") != record_format) {
      throw Error(fmt::format("{} describes its interface in format {}", file.string(), record.at("format").dump()),
                  "upgrade onnxfit");
    }
    return {decode(record.at("inputs")), decode(record.at("outputs"))};
  } catch (const Json::exception& error) {
    throw Error(fmt::format("{} has a broken record of its interface: {}", file.string(), error.what()),
                "make it again from the original model");
  }
}

Interface original_interface(const Model& model) {
  const auto record = std::ranges::find(model.metadata, interface_key, &Metadata::value_type::first);
  return record != model.metadata.end() ? decode_interface(record->second, model.path)
                                        : Interface{model.inputs, model.outputs};
}

}  // namespace onnxfit

// For the files of this module that write JSON. docs/reference/report.schema.json describes what they write.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "onnxfit/check.hpp"
#include "onnxfit/shapes.hpp"
#include "onnxfit/verification.hpp"

namespace onnxfit {

using Json = nlohmann::ordered_json;

/// A whole report: "format" and "kind" first, then the members of `body`. Bytes that are no UTF-8 become U+FFFD.
std::string document(std::string_view kind, const Json& body);

void to_json(Json& json, const Cause& cause);
void to_json(Json& json, const Warning& warning);
void to_json(Json& json, const InterfaceChange& change);
void to_json(Json& json, const Resizing& resizing);
void to_json(Json& json, const Verification& verification);
void to_json(Json& json, const Confirmation& confirmation);
void to_json(Json& json, const InfoResult& result);
void to_json(Json& json, const CheckResult& result);

}  // namespace onnxfit

#include "plugin.hpp"

#include <onnx/checker.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/printer.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <regex>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

onnx::ModelProto decoded(const std::string& bytes) {
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes)) throw std::runtime_error("it is not an encoded model");
  return model;
}

std::string parse_text(const std::string& text) {
  onnx::ModelProto model;
  onnx::OnnxParser parser(text.c_str());
  if (const auto status = parser.Parse(model); !status.IsOK()) throw std::runtime_error(status.ErrorMessage());
  if (!parser.EndOfInput()) throw std::runtime_error("there is more text after the model");
  return model.SerializeAsString();
}

std::string print_text(const std::string& bytes) {
  onnx::ModelProto model = decoded(bytes);
  model.clear_producer_name();
  model.clear_producer_version();
  model.mutable_graph()->set_name("g");
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node()) node.clear_name();
  // The printer gives each field of the header a line, and says of each attribute what kind it is.
  const std::regex padding(R"(\n *(?=ir_version|>\n)|\n +(?= opset_import)|: (?:ints?|string)(?= =)| (?= [{\w])|\s+$)");
  const std::string text = std::regex_replace(onnx::ProtoToString(model), padding, "");
  return std::regex_replace(text, std::regex(R"(\s*\n\s*(?=[<{]))"), " ");
}

void fill_in_defaults(onnx::NodeProto& node, const onnx::OpSchema& schema) {
  for (const auto& [name, attribute] : schema.attributes()) {
    const bool given = std::ranges::any_of(node.attribute(), [&](const auto& other) { return other.name() == name; });
    if (!given && attribute.default_value.has_name()) *node.add_attribute() = attribute.default_value;
  }
}

std::vector<onnx::TypeProto> input_types(const onnx::NodeProto& node, const onnx::GraphProto& graph) {
  std::vector<onnx::TypeProto> types(node.input_size());
  for (int position = 0; position < node.input_size(); ++position) {
    for (const auto& input : graph.input()) {
      if (input.name() == node.input(position)) types[position] = input.type();
    }
  }
  return types;
}

/// The newest body, which imports the opset that it was written for.
onnx::FunctionProto body_of(const onnx::OpSchema& schema, const onnx::NodeProto& node, const onnx::GraphProto& graph) {
  onnx::FunctionProto body;
  int opset = 0;
  if (schema.HasContextDependentFunction()) {
    opset = schema.context_dependent_function_opset_versions().back();
    const onnx::FunctionBodyBuildContextImpl context(node, input_types(node, graph));
    if (!schema.BuildContextDependentFunction(context, body, opset)) throw std::runtime_error("no body for this form");
  } else if (schema.HasFunction()) {
    opset = schema.function_opset_versions().back();
    body = *schema.GetFunction(opset);
  } else {
    throw std::runtime_error("no body");
  }
  body.clear_opset_import();
  body.add_opset_import()->set_version(opset);
  return body;
}

std::string define_node(const std::string& request) {
  onnx::ModelProto model = decoded(request);
  onnx::NodeProto& node = *model.mutable_graph()->mutable_node(0);
  const auto* schema =
      onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(model.opset_import(0).version()));
  if (schema == nullptr) throw std::runtime_error("no schema");
  fill_in_defaults(node, *schema);

  onnx::FunctionProto& function = *model.add_functions() = body_of(*schema, node, model.graph());
  function.set_name(node.op_type());
  function.set_domain("body");
  node.set_domain("body");
  return model.SerializeAsString();
}

std::string check_model(const std::string& request) {
  onnx::checker::check_model(decoded(request), /*full_check=*/true);
  return {};
}

bool serve(std::string (*service)(const std::string&), const char* request, size_t size, OnnxfitReply reply,
           void* context) {
  std::string answer;
  bool succeeded = true;
  try {
    answer = service(std::string(request, size));
  } catch (const std::exception& failure) {
    answer = failure.what();
    succeeded = false;
  }
  reply(context, answer.data(), answer.size());
  return succeeded;
}

}  // namespace

bool onnxfit_parse_text(const char* request, size_t size, OnnxfitReply reply, void* context) {
  return serve(parse_text, request, size, reply, context);
}

bool onnxfit_print_text(const char* request, size_t size, OnnxfitReply reply, void* context) {
  return serve(print_text, request, size, reply, context);
}

bool onnxfit_define_node(const char* request, size_t size, OnnxfitReply reply, void* context) {
  return serve(define_node, request, size, reply, context);
}

bool onnxfit_check_model(const char* request, size_t size, OnnxfitReply reply, void* context) {
  return serve(check_model, request, size, reply, context);
}

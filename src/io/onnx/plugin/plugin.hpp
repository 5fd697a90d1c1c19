// The C interface of the plugin that holds libonnx.
#pragma once

#include <cstddef>

extern "C" {

using OnnxfitReply = void (*)(void* context, const char* bytes, size_t size);

/// Calls `reply` once: with the answer if it returns true, else with the reason.
using OnnxfitService = bool(const char* request, size_t size, OnnxfitReply reply, void* context);

/// ONNX text -> ModelProto.
[[gnu::visibility("default")]] OnnxfitService onnxfit_parse_text;
/// ModelProto -> ONNX text.
[[gnu::visibility("default")]] OnnxfitService onnxfit_print_text;
/// A ModelProto of one node -> the same, calling a local function that is ONNX's definition of the operator.
[[gnu::visibility("default")]] OnnxfitService onnxfit_define_node;
/// ModelProto -> nothing, if ONNX's checker and strict shape inference pass it.
[[gnu::visibility("default")]] OnnxfitService onnxfit_check_model;
}

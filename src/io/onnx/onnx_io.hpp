#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ir/model.hpp"

namespace onnxfit {

/// Reads a model into the internal form: local functions inlined, nodes sorted, weights left in the mapped file.
/// Only inputs and constants have facts until infer() runs. Throws Error.
Model load_model(const Path& path);
Model decode_model(std::string bytes);
/// From ONNX's text format. Loads libonnx.
Model parse_model(std::string_view text);
/// The encoded ModelProto that the text stands for, untouched by onnxfit's own reader and writer.
std::string encode_text(std::string_view text);
/// The other way round, on few lines and without the names of nodes. Loads libonnx.
std::string decode_as_text(std::string_view encoded);
/// What ONNX's own checker and strict shape inference hold against an encoded model, if anything. Loads libonnx.
std::optional<std::string> checker_complaint(std::string_view encoded);

struct SaveOptions {
  /// Weights go to PATH.data. They do anyway when the model passes 2 GB.
  bool external_data = false;
  /// Declares the shape of every tensor, for viewers. Otherwise only those that a reader could not infer.
  bool declare_all_shapes = false;
  /// Spells each node that no rewrite has touched as its file did, quirks and all. The opset must still be the file's.
  bool as_written = false;
};

/// Writes each node as export_node(node, model.opset), gives every node and tensor a unique name, and declares the
/// inferred type and shape of the outputs. The same model gives the same bytes. Returns how many bytes it wrote. Throws
/// Error. It replaces whatever is there, so a command saves through ModelOutput.
int64_t save_model(const Model& model, const Path& path, const SaveOptions& options = {});
/// Where save_model() puts the weights that are not in the model's own file.
Path data_path(const Path& model);
std::string encode_model(const Model& model, const SaveOptions& options = {});

/// The lowest IR version that can hold the model at its opset.
int lowest_ir_version(const Model& model);

/// ONNX's definition of the node in simpler operators, in the internal form, with one input for each of the node's
/// inputs (unused where the node leaves it out). Null if it has none. Loads libonnx, but only if there is one.
std::unique_ptr<Graph> function_body(const Node& node);

}  // namespace onnxfit

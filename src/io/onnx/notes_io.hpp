// Doc strings, metadata and denotations, from and to the messages that have them.
#pragma once

#include <string_view>

#include "io/onnx/fields.hpp"
#include "io/onnx/wire.hpp"
#include "ir/notes.hpp"

namespace onnxfit::proto {

/// The numbers that one kind of message gives to doc_string and metadata_props.
struct NoteFields {
  int doc, metadata;
};
inline constexpr NoteFields function_notes{function::doc, function::metadata}, graph_notes{graph::doc, graph::metadata},
    node_notes{node::doc, node::metadata}, tensor_notes{tensor::doc, tensor::metadata},
    value_notes{value_info::doc, value_info::metadata};

Notes read_notes(std::string_view encoded, NoteFields fields);
wire::Message& write_notes(wire::Message& out, const Notes& notes, NoteFields fields);

/// The notes and denotations of a ValueInfoProto.
TensorNotes read_declared_notes(std::string_view encoded);
AttributeNotes read_attribute_notes(std::string_view encoded);

wire::Message entry_message(std::string_view key, std::string_view text);

}  // namespace onnxfit::proto

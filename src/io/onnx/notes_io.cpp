#include "io/onnx/notes_io.hpp"

#include <algorithm>

namespace onnxfit::proto {

using wire::bytes_in;
using wire::Field;
using wire::Fields;

Notes read_notes(std::string_view encoded, NoteFields fields) {
  Notes notes;
  for (const Field& field : Fields(encoded)) {
    if (field.number == fields.doc) notes.doc = field.bytes();
    if (field.number == fields.metadata)
      notes.metadata.emplace_back(bytes_in(field.bytes(), entry::key), bytes_in(field.bytes(), entry::value));
  }
  return notes;
}

wire::Message& write_notes(wire::Message& out, const Notes& notes, NoteFields fields) {
  if (!notes.doc.empty()) out.bytes(fields.doc, notes.doc);
  for (const auto& [key, text] : notes.metadata) out.message(fields.metadata, entry_message(key, text));
  return out;
}

TensorNotes read_declared_notes(std::string_view encoded) {
  const std::string_view declared_type = bytes_in(encoded, value_info::type);
  TensorNotes notes{.name = std::string(bytes_in(encoded, value_info::name)),
                    .declared = read_notes(encoded, value_notes),
                    .denotation = std::string(bytes_in(declared_type, type::denotation))};
  for (const Field& axis : Fields(bytes_in(bytes_in(declared_type, type::tensor), tensor_type::shape))) {
    if (axis.number == shape::dim) notes.axis_denotations.emplace_back(bytes_in(axis.bytes(), dim::denotation));
  }
  if (std::ranges::all_of(notes.axis_denotations, &std::string::empty)) notes.axis_denotations.clear();
  return notes;
}

AttributeNotes read_attribute_notes(std::string_view encoded) {
  AttributeNotes notes;
  for (const Field& field : Fields(encoded)) {
    switch (field.number) {
      case attribute::doc: notes.doc = field.bytes(); break;
      case attribute::t: notes.contents = read_notes(field.bytes(), tensor_notes); break;
      case attribute::g: notes.contents = read_notes(field.bytes(), graph_notes); break;
      default: break;
    }
  }
  return notes;
}

wire::Message entry_message(std::string_view key, std::string_view text) {
  wire::Message out;
  out.bytes(entry::key, key).bytes(entry::value, text);
  return out;
}

}  // namespace onnxfit::proto

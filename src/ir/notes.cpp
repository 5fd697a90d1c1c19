#include "ir/notes.hpp"

#include <fmt/format.h>

namespace onnxfit {

void Notes::append_to(Metadata& entries, std::string_view owner) const {
  if (!doc.empty()) entries.emplace_back(fmt::format("{}/doc_string", owner), doc);
  for (const auto& [key, text] : metadata) entries.emplace_back(fmt::format("{}/{}", owner, key), text);
}

void Notes::merge(const Notes& other, std::string_view owner) {
  if (empty()) {
    *this = other;
  } else {
    other.append_to(metadata, owner);
  }
}

void TensorNotes::merge(const TensorNotes& other) {
  declared.merge(other.declared, other.name);
  stored.merge(other.stored, other.name);
  if (denotation.empty()) denotation = other.denotation;
  if (axis_denotations.empty()) axis_denotations = other.axis_denotations;
  if (quantization.empty()) quantization = other.quantization;
}

}  // namespace onnxfit

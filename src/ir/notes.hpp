// What a file says about its parts that has no bearing on what they compute.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/tensor/tensor.hpp"

namespace onnxfit {

using Metadata = std::vector<std::pair<std::string, std::string>>;

struct Notes {
  std::string doc;
  Metadata metadata;

  bool operator==(const Notes&) const = default;
  bool empty() const { return doc.empty() && metadata.empty(); }
  /// For notes that have lost their `owner`: they become the entries `owner/doc_string` and `owner/KEY`.
  void append_to(Metadata& entries, std::string_view owner) const;
  /// Takes the notes of `owner` as they are if there are none yet, else as entries under its name.
  void merge(const Notes& other, std::string_view owner);
};

struct AttributeNotes {
  std::string doc;
  /// Those of the tensor or the graph that it holds.
  Notes contents;
};

/// A stored tensor that a quantization annotation names, though no node need read it.
struct QuantizationParameter {
  /// "SCALE_TENSOR"
  std::string key;
  std::string name;
  Tensor tensor;
  Notes notes;
};

struct TensorNotes {
  /// The tensor's name in the file.
  std::string name;
  /// Those of its ValueInfoProto, and of its TensorProto or Constant node.
  Notes declared, stored;
  /// "IMAGE"
  std::string denotation;
  /// "DATA_BATCH", one for each axis; empty if no axis has one.
  std::vector<std::string> axis_denotations;
  std::vector<QuantizationParameter> quantization;

  bool has_declared() const { return !declared.empty() || !denotation.empty() || !axis_denotations.empty(); }
  /// Takes those of another tensor that holds the same values. Of two denotations or quantizations, the first stays.
  void merge(const TensorNotes& other);
};

}  // namespace onnxfit

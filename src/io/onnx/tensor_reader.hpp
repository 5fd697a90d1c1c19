#pragma once

#include <memory>
#include <string_view>

#include "io/onnx/external_data.hpp"
#include "ir/tensor/tensor.hpp"

namespace onnxfit::proto {

/// Decodes the tensors of one model. They borrow their bytes wherever the file has them laid out as in memory.
/// Throws Error and wire::Malformed.
class TensorReader {
 public:
  /// `owner` keeps the model's bytes alive.
  TensorReader(std::shared_ptr<const void> owner, Path model) : owner_(std::move(owner)), files_(std::move(model)) {}

  /// `name` is for messages.
  Tensor dense(std::string_view encoded, std::string_view name);
  Tensor sparse(std::string_view encoded, std::string_view name);

  const ExternalFiles& files() const { return files_; }
  bool saw_sparse() const { return saw_sparse_; }

 private:
  struct Record;
  Tensor from_external_file(Record& record);
  Tensor from_typed_fields(Record& record) const;

  std::shared_ptr<const void> owner_;
  ExternalFiles files_;
  int64_t densified_bytes_ = 0;
  bool saw_sparse_ = false;
};

}  // namespace onnxfit::proto

// ONNX Runtime's C API, and nothing else.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reference/reference.hpp"

struct OrtSession;

namespace onnxfit {

/// Throws ReferenceError.
class LoadedModel {
 public:
  explicit LoadedModel(const Path& path);
  /// External data is looked for in `folder`.
  LoadedModel(Bytes encoded, const Path& folder);

  NamedTensors run(const NamedTensors& inputs, std::optional<std::chrono::seconds> limit) const;

  /// Files that have to outlive the session.
  std::unique_ptr<TemporaryFolder> scratch;

 private:
  void read_signature();

  std::shared_ptr<OrtSession> session_;
  std::vector<std::string> inputs_, outputs_;
};

}  // namespace onnxfit

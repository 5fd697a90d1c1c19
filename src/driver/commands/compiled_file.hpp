// The compiled file that `fix --confirm` keeps beside a model. A hidden receipt says that onnxfit wrote it, and of
// which model, since nothing in the file itself does.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "support/files.hpp"

namespace onnxfit {

/// "net.onnx" and ".blob" give "net.blob".
Path compiled_path(const Path& model, std::string_view extension);
/// "net.onnx" gives ".net.onnx.receipt".
Path receipt_path(const Path& model);

/// For a compiled file that lies beside `model`.
void write_receipt(const Path& model, std::string_view extension);

struct Receipt {
  Path compiled;
  size_t model_hash = 0;

  /// Whether it was compiled from the same bytes as those of this model.
  bool is_for(const Path& model) const;
};

/// None unless onnxfit left a compiled file beside the model, and that file has not changed since.
std::optional<Receipt> receipt_of(const Path& model);

/// The files beside a model that are named as its compiled files would be, whoever wrote them.
std::vector<Path> compiled_files_beside(const Path& model);

}  // namespace onnxfit

#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.hpp"

namespace onnxfit::proto {

/// The files beside a model that hold its weights.
class ExternalFiles {
 public:
  /// `model` is empty for a model that is in memory, which can have none.
  explicit ExternalFiles(Path model) : model_(std::move(model)) {}

  /// Throws Error if the file is missing, or is not the model's to read: a model from a stranger must not be able to
  /// pull the user's other files into the output.
  const std::shared_ptr<const MappedFile>& open(std::string_view location);

  /// Those that were opened, with links resolved.
  const std::vector<Path>& paths() const { return paths_; }

 private:
  Path resolve(std::string_view location) const;

  Path model_;
  std::map<std::string, std::shared_ptr<const MappedFile>, std::less<>> opened_;
  std::vector<Path> paths_;
};

}  // namespace onnxfit::proto

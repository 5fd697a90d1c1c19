#include "io/onnx/external_data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "io/onnx/records.hpp"
#include "support/text.hpp"

namespace onnxfit::proto {
namespace {

namespace fs = std::filesystem;

bool is_within(const Path& file, const Path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

Error outside(std::string_view location) {
  return Error(fmt::format("its external data {} lies outside the model's folder", in_quotes(location)),
               "put the data file itself in the model's folder, and have the model name it by a relative path");
}

}  // namespace

// A model hub's cache keeps snapshots/main/model.onnx and its data as links into one folder of blobs. So there are two
// folders that count as the model's: the one that it was named in, and the one that it really is in.
Path ExternalFiles::resolve(std::string_view location) const {
  if (model_.empty())
    throw Error("it has external data, which a model in memory cannot reach", "load it from its file");
  if (location.empty() || location.contains('\0')) throw invalid_model("a tensor's external data names no file");
  std::string from_windows(location);
  std::ranges::replace(from_windows, '\\', '/');

  std::error_code failure;
  const std::array folders{fs::canonical(fs::absolute(model_).parent_path(), failure),
                           fs::canonical(model_, failure).parent_path()};
  const auto is_allowed = [&](const Path& file) { return is_within(file, folders[0]) || is_within(file, folders[1]); };
  for (const Path& folder : folders) {
    for (const Path& relative : {Path(location), Path(from_windows)}) {
      if (!is_allowed((folder / relative).lexically_normal())) throw outside(location);
      const Path file = fs::canonical(folder / relative, failure);
      if (failure) continue;
      if (!is_allowed(file)) throw outside(location);
      if (fs::is_regular_file(file, failure)) return file;
    }
  }
  throw Error(fmt::format("its external data {} is missing", in_quotes(location)),
              fmt::format("copy or download that file too, to {}", printable((folders[0] / from_windows).string())));
}

const std::shared_ptr<const MappedFile>& ExternalFiles::open(std::string_view location) {
  if (const auto found = opened_.find(location); found != opened_.end()) return found->second;
  paths_.push_back(resolve(location));
  return opened_.emplace(location, MappedFile::open(paths_.back())).first->second;
}

}  // namespace onnxfit::proto

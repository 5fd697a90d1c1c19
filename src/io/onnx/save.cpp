#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "io/onnx/model_writer.hpp"
#include "io/onnx/onnx_io.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

/// Protobuf's readers stop just short of 2 GB.
constexpr uint64_t largest_message = std::numeric_limits<int32_t>::max() - (1 << 20);

template <class Source>
void stream_to(AtomicFile& file, const Source& source) {
  constexpr uint64_t megabyte = 1 << 20;
  Progress progress("saving megabytes", source.size() / megabyte);
  uint64_t written = 0;
  file.expect(source.size());
  source.stream([&](Bytes piece) {
    file.write(piece);
    progress.advance((written + piece.size()) / megabyte - written / megabyte);
    written += piece.size();
  });
}

int64_t save_with_data_file(const Model& model, const Path& path, const SaveOptions& options) {
  proto::DataFile data(data_path(path).filename().string());
  const wire::Message message = proto::model_message(model, options, &data);
  if (message.size() > largest_message) {
    throw Error(fmt::format("{} would pass 2 GB even without its weights", printable(path.string())),
                "export the model in parts");
  }
  AtomicFile file(path);
  stream_to(file, message);
  if (data.size() == 0) {
    file.commit();
    return message.size();
  }
  AtomicFile data_file(data_path(path));
  stream_to(data_file, data);
  data_file.commit();
  file.commit();
  return message.size() + data.size();
}

}  // namespace

int64_t save_model(const Model& model, const Path& path, const SaveOptions& options) {
  if (!options.external_data) {
    const wire::Message message = proto::model_message(model, options, nullptr);
    if (message.size() <= largest_message) {
      AtomicFile file(path);
      stream_to(file, message);
      file.commit();
      return message.size();
    }
  }
  return save_with_data_file(model, path, options);
}

Path data_path(const Path& model) { return Path(model) += ".data"; }

std::string encode_model(const Model& model, const SaveOptions& options) {
  return proto::model_message(model, options, nullptr).flattened();
}

int lowest_ir_version(const Model& model) {
  // The first opset of each IR version from 5 on.
  constexpr std::array first_opsets{10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 4 + static_cast<int>(std::ranges::upper_bound(first_opsets, model.opset) - first_opsets.begin());
}

}  // namespace onnxfit

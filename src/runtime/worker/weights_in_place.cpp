#include "runtime/worker/weights_in_place.hpp"

#include "io/onnx/fields.hpp"
#include "io/onnx/wire.hpp"
#include "support/files.hpp"

namespace onnxfit {
namespace {

constexpr size_t smallest_mapped = 256 << 10;

/// A copy of `message` in which `change` has rewritten each field of that number.
wire::Message with_fields(std::string_view message, int number, const auto& change) {
  wire::Message copy;
  for (const wire::Field& field : wire::Fields(message))
    field.number == number ? change(field, copy) : void(copy.encoded(field.encoded));
  return copy;
}

}  // namespace

std::optional<std::string> with_weights_in_place(const Path& model) try {
  // ONNX Runtime refuses a data file that is a link to another folder.
  if (is_symlink(model) || hard_link_count(model) > 1) return std::nullopt;
  const auto file = MappedFile::open(model);
  const std::string_view whole = as_text(file->bytes());
  bool has_gained = false;
  const auto point_at_data = [&](const wire::Field& data, wire::Message& tensor) {
    const auto add = [&](std::string_view key, std::string_view value) {
      tensor.message(proto::tensor::external_data,
                     wire::Message().bytes(proto::entry::key, key).bytes(proto::entry::value, value));
    };
    add("location", model.filename().string());
    add("offset", std::to_string(data.bytes().data() - whole.data()));
    add("length", std::to_string(data.bytes().size()));
  };
  const auto change_weight = [&](const wire::Field& weight, wire::Message& graph) {
    if (wire::bytes_in(weight.bytes(), proto::tensor::raw_data).size() < smallest_mapped ||
        wire::integer_in(weight.bytes(), proto::tensor::location) == proto::stored_outside) {
      graph.encoded(weight.encoded);
      return;
    }
    has_gained = true;
    graph.message(weight.number, with_fields(weight.bytes(), proto::tensor::raw_data, point_at_data)
                                     .integer(proto::tensor::location, proto::stored_outside));
  };
  const auto change_graph = [&](const wire::Field& graph, wire::Message& copy) {
    copy.message(graph.number, with_fields(graph.bytes(), proto::graph::initializer, change_weight));
  };
  const wire::Message copy = with_fields(whole, proto::model::graph, change_graph);
  return has_gained ? std::optional(copy.flattened()) : std::nullopt;
} catch (const wire::Malformed&) {
  return std::nullopt;  // ONNX Runtime will say what is wrong with it
}

}  // namespace onnxfit

#include "io/onnx/type_reader.hpp"

#include <fmt/format.h>

#include "io/onnx/limits.hpp"
#include "io/onnx/records.hpp"
#include "io/onnx/wire.hpp"
#include "support/text.hpp"

namespace onnxfit::proto {
namespace {

using wire::Field;
using wire::Fields;

/// The size of an axis that is no number. `name` is empty if the file gives none that tells it from other axes.
using OpenSize = std::function<Expr(std::string_view name, int64_t axis)>;

/// Exporters write these on axes that have nothing to do with each other.
bool is_placeholder(std::string_view name) {
  const std::string word = lowercase(trimmed(name));
  return word.find_first_not_of("?*-0123456789") == std::string::npos || word == "none" || word == "unk" ||
         word == "unknown" || word == "dynamic";
}

Shape read_shape(std::string_view encoded, const OpenSize& open_size) {
  Shape shape;
  for (const Field& axis : Fields(encoded)) {
    if (axis.number != shape::dim) continue;
    if (shape.rank() == limits::rank) throw invalid_model(fmt::format("a shape has more than {} axes", limits::rank));
    int64_t size = -1;
    std::string_view name;
    for (const Field& field : Fields(axis.bytes())) {
      if (field.number == dim::value) size = field.integer();
      if (field.number == dim::param && !is_placeholder(field.bytes())) name = field.bytes();
    }
    shape.push_back(size >= 0 ? Expr(size) : open_size(name, shape.rank()));
  }
  return shape;
}

Fact read_tensor_type(std::string_view encoded, const OpenSize& open_size) {
  Fact fact;
  for (const Field& field : Fields(encoded)) {
    if (field.number == tensor_type::element) fact.type = type_numbered(field.integer());
    if (field.number == tensor_type::shape) fact.shape = read_shape(field.bytes(), open_size);
  }
  return fact;
}

Fact read_type(std::string_view encoded, const OpenSize& open_size) {
  for (const Field& field : Fields(encoded)) {
    switch (field.number) {
      case type::tensor: return read_tensor_type(field.bytes(), open_size);
      case type::sequence:
      case type::optional: {
        const auto member = wire::bytes_in(wire::bytes_in(field.bytes(), container_type::member), type::tensor);
        return {.type = type_numbered(wire::integer_in(member, tensor_type::element)),
                .container = field.number == type::sequence ? Container::sequence : Container::optional};
      }
      case type::map:
      case type::opaque:
      case type::sparse_tensor: return {.container = Container::other};
      default: break;
    }
  }
  return {};
}

}  // namespace

void TypeReader::reserve_names(std::string_view encoded) {
  read_type(encoded, [&](std::string_view name, int64_t) {
    if (!name.empty()) input_axes_.emplace(name);
    return Expr();
  });
}

Fact TypeReader::input(std::string_view encoded, std::string_view input_name) {
  return read_type(encoded, [&](std::string_view name, int64_t axis) {
    if (!name.empty()) return Expr::symbol(std::string(name));
    std::string made_up = fmt::format("{}_dim{}", input_name, axis);
    while (!input_axes_.insert(made_up).second) made_up += '_';
    return Expr::symbol(made_up);
  });
}

Fact TypeReader::output(std::string_view encoded) const {
  return read_type(encoded, [](std::string_view name, int64_t) {
    return name.empty() ? Expr::fresh(Source::analysis) : Expr::symbol(std::string(name));
  });
}

Fact TypeReader::inner(std::string_view encoded) const {
  return read_type(encoded, [&](std::string_view name, int64_t) {
    return input_axes_.contains(name) ? Expr::symbol(std::string(name)) : Expr::fresh(Source::analysis);
  });
}

}  // namespace onnxfit::proto

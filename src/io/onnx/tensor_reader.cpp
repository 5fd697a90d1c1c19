#include "io/onnx/tensor_reader.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "io/onnx/foreign_files.hpp"
#include "io/onnx/limits.hpp"
#include "io/onnx/records.hpp"
#include "io/onnx/wire.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"

namespace onnxfit::proto {

using wire::Field;
using wire::Fields;
using wire::Kind;

struct TensorReader::Record {
  std::string_view encoded, name;
  Type type = Type::unknown;
  Dims dims;

  uint64_t size() const { return byte_count(type, element_count(dims)); }
  std::string text() const { return fmt::format("tensor {}, {}[{}],", in_quotes(name), type, fmt::join(dims, ",")); }
  void require_size(uint64_t bytes) const {
    if (bytes != size()) throw invalid_model(fmt::format("{} needs {} bytes but has {}", text(), size(), bytes));
  }
};

namespace {

void check_dims(const Dims& dims, std::string_view name) {
  if (std::ssize(dims) > limits::rank) {
    throw invalid_model(fmt::format("tensor {} has more than {} axes", in_quotes(name), limits::rank));
  }
  // Strides must fit even where an axis of 0 leaves no elements.
  std::optional<int64_t> span = 1;
  for (const int64_t size : dims) {
    span = size < 0 ? std::nullopt : checked_mul(*span, std::max<int64_t>(size, 1));
    if (!span)
      throw invalid_model(fmt::format("tensor {} cannot have shape [{}]", in_quotes(name), fmt::join(dims, ",")));
  }
}

/// The field that holds the elements where raw_data does not, and how each is encoded.
std::pair<int, Kind> typed_field(Type type) {
  switch (type) {
    case Type::f32:
    case Type::c64: return {tensor::float_data, Kind::fixed32};
    case Type::f64:
    case Type::c128: return {tensor::double_data, Kind::fixed64};
    case Type::i64: return {tensor::int64_data, Kind::varint};
    case Type::u32:
    case Type::u64: return {tensor::uint64_data, Kind::varint};
    default: return {tensor::int32_data, Kind::varint};
  }
}

uint64_t whole_number(std::string_view text, std::string_view name) {
  uint64_t number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure == std::errc() && end == text.data() + text.size()) return number;
  throw invalid_model(
      fmt::format("tensor {} has {} as its external offset or length", in_quotes(name), in_quotes(text)));
}

/// Where each value of a sparse tensor goes. Indices are either these places or rows of coordinates.
Dims places_of(const Tensor& indices, int64_t count, const Dims& dims, std::string_view name) {
  const Dims extents = indices.rank() == 2 ? dims : Dims{element_count(dims)};
  const int64_t width = std::ssize(extents);
  const auto misfit = [&] { return invalid_model(fmt::format("sparse tensor {} has bad indices", in_quotes(name))); };
  if (count > 0 && (!is_integer(indices.type()) || !is_numeric(indices.type()))) throw misfit();
  if (count > 0 && indices.count() != count * width) throw misfit();
  Dims places(count);
  for (int64_t i = 0; i < count * width; ++i) {
    const int64_t coordinate = indices.int_at(i), extent = extents[i % width];
    if (coordinate < 0 || coordinate >= extent) throw misfit();
    places[i / width] = places[i / width] * extent + coordinate;
  }
  return places;
}

}  // namespace

Tensor TensorReader::dense(std::string_view encoded, std::string_view name) {
  Record record{encoded, name};
  std::string_view raw;
  int64_t type_number = 0;
  bool is_external = false;
  for (const Field& field : Fields(encoded)) {
    switch (field.number) {
      case tensor::dims: field.append_to(record.dims); break;
      case tensor::type: type_number = field.integer(); break;
      case tensor::raw_data: raw = field.bytes(); break;
      case tensor::location: is_external = field.integer() == stored_outside; break;
      default: break;
    }
  }
  record.type = type_numbered(type_number);
  if (record.type == Type::unknown) {
    throw invalid_model(fmt::format("tensor {} has the unknown element type {}", in_quotes(name), type_number));
  }
  check_dims(record.dims, name);

  if (record.type == Type::string) {
    std::vector<std::string> strings;
    for (const Field& field : Fields(encoded)) {
      if (field.number == tensor::string_data) strings.emplace_back(field.bytes());
    }
    if (std::ssize(strings) == element_count(record.dims)) return Tensor::from_strings(record.dims, strings);
    throw invalid_model(fmt::format("{} has {}", record.text(), counted(std::ssize(strings), "string")));
  }
  if (is_external) return from_external_file(record);
  if (raw.empty()) return from_typed_fields(record);
  record.require_size(raw.size());
  return {record.type, std::move(record.dims), as_bytes(raw), owner_};
}

Tensor TensorReader::from_typed_fields(Record& record) const {
  const auto [number, kind] = typed_field(record.type);
  // Elements narrower than a byte come packed, a byte to each number.
  const size_t width = std::max(bits_of(record.type) / 8, 1);
  std::vector<std::byte> bytes;
  for (const Field& field : Fields(record.encoded)) {
    if (field.number != number) continue;
    std::string_view rest = field.numbers(kind);
    if (kind != Kind::varint) {
      if (bytes.empty() && rest.size() == record.size() && field.kind == Kind::bytes) {
        return {record.type, std::move(record.dims), as_bytes(rest), owner_};
      }
      bytes.insert(bytes.end(), as_bytes(rest).begin(), as_bytes(rest).end());
      continue;
    }
    while (!rest.empty()) {
      const uint64_t value = wire::take_varint(rest);
      const auto* low_bytes = reinterpret_cast<const std::byte*>(&value);
      bytes.insert(bytes.end(), low_bytes, low_bytes + width);
    }
  }
  record.require_size(bytes.size());
  return {record.type, std::move(record.dims), std::move(bytes)};
}

Tensor TensorReader::from_external_file(Record& record) {
  std::string_view location;
  uint64_t offset = 0, length = 0;
  for (const Field& field : Fields(record.encoded)) {
    if (field.number != tensor::external_data) continue;
    const auto key = wire::bytes_in(field.bytes(), entry::key), value = wire::bytes_in(field.bytes(), entry::value);
    if (key == "location") location = value;
    if (key == "offset") offset = whole_number(value, record.name);
    if (key == "length") length = whole_number(value, record.name);
  }
  if (length != 0) record.require_size(length);

  const auto& file = files_.open(location);
  const Bytes all = file->bytes();
  if (is_lfs_pointer(as_text(all))) {
    throw Error(fmt::format("its external data {} is a Git LFS pointer", in_quotes(location)), "run `git lfs pull`");
  }
  if (offset > all.size() || record.size() > all.size() - offset) {
    throw Error(fmt::format("its external data {} is cut short: it has {} bytes, and {} needs {} from offset {}",
                            in_quotes(location), all.size(), record.text(), record.size(), offset),
                "copy or download that file again, from the same export as the model");
  }
  const Bytes bytes = all.subspan(offset, record.size());
  return {record.type, std::move(record.dims), bytes, file};
}

Tensor TensorReader::sparse(std::string_view encoded, std::string_view name) {
  saw_sparse_ = true;
  Dims dims;
  for (const Field& field : Fields(encoded)) {
    if (field.number == sparse::dims) field.append_to(dims);
  }
  check_dims(dims, name);
  const Tensor values = dense(wire::bytes_in(encoded, sparse::values), name);
  const Tensor indices = values.count() > 0 ? dense(wire::bytes_in(encoded, sparse::indices), name) : Tensor();
  const Dims places = places_of(indices, values.count(), dims, name);

  const int64_t width = bits_of(values.type()) / 8, size = byte_count(values.type(), element_count(dims));
  if (width == 0) {
    throw Error(fmt::format("sparse tensor {} holds {}, which onnxfit cannot unpack", in_quotes(name), values.type()),
                "save the tensor dense");
  }
  // calloc leaves the zeros to the system, so they take no memory.
  const bool is_allowed = size <= limits::densified_bytes - densified_bytes_;
  const std::shared_ptr<void> memory(is_allowed ? std::calloc(size + 1, 1) : nullptr, std::free);
  if (!memory) {
    throw Error(fmt::format("sparse tensor {} would take {} once dense", in_quotes(name), byte_size(size)),
                fmt::format("keep the sparse tensors under {} in all", byte_size(limits::densified_bytes)));
  }
  densified_bytes_ += size;
  auto* bytes = static_cast<std::byte*>(memory.get());
  for (size_t i = 0; i < places.size(); ++i) std::memcpy(bytes + places[i] * width, &values.bytes()[i * width], width);
  return {values.type(), std::move(dims), Bytes(bytes, size), memory};
}

}  // namespace onnxfit::proto

#include "io/onnx/wire.hpp"

#include <bit>
#include <cstring>

namespace onnxfit::wire {

static_assert(std::endian::native == std::endian::little, "tensors borrow little-endian bytes from the file");

namespace {

constexpr uint64_t largest_field_number = (1U << 29U) - 1;
constexpr size_t smallest_borrowed = 512;

std::string_view take_bytes(std::string_view& rest, uint64_t count) {
  if (count > rest.size()) throw Malformed(rest.data(), count - rest.size());
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

}  // namespace

uint64_t take_varint(std::string_view& rest) {
  constexpr size_t longest = 10;
  uint64_t value = 0;
  for (size_t i = 0; i < longest; ++i) {
    if (i == rest.size()) throw Malformed(rest.begin(), 1);
    const auto byte = static_cast<uint8_t>(rest[i]);
    value |= uint64_t{byte & 0x7fU} << (7 * i);
    if (byte < 0x80) {
      rest.remove_prefix(i + 1);
      return value;
    }
  }
  throw Malformed(rest.begin());
}

int64_t Field::integer() const {
  if (kind != Kind::varint) throw Malformed(encoded.begin());
  return static_cast<int64_t>(varint);
}

std::string_view Field::bytes() const {
  if (kind != Kind::bytes) throw Malformed(encoded.begin());
  return payload;
}

std::string_view Field::numbers(Kind element) const {
  const size_t width = element == Kind::fixed32 ? 4 : element == Kind::fixed64 ? 8 : 1;
  if (kind != element && (kind != Kind::bytes || payload.size() % width != 0)) throw Malformed(encoded.begin());
  return payload;
}

void Field::append_to(std::vector<int64_t>& integers) const {
  for (auto rest = numbers(Kind::varint); !rest.empty();) integers.push_back(static_cast<int64_t>(take_varint(rest)));
}

void Field::append_to(std::vector<float>& floats) const {
  for (auto rest = numbers(Kind::fixed32); !rest.empty(); rest.remove_prefix(sizeof(float))) {
    std::memcpy(&floats.emplace_back(), rest.data(), sizeof(float));
  }
}

Fields& Fields::operator++() {
  field_.number = 0;
  if (rest_.empty()) return *this;
  const char* start = rest_.data();
  const uint64_t tag = take_varint(rest_);
  if (tag >> 3U == 0 || tag >> 3U > largest_field_number) throw Malformed(start);
  field_.number = static_cast<int>(tag >> 3U);
  field_.kind = static_cast<Kind>(tag & 7U);
  switch (field_.kind) {
    case Kind::varint: {
      const char* value = rest_.data();
      field_.varint = take_varint(rest_);
      field_.payload = {value, rest_.begin()};
      break;
    }
    case Kind::fixed32: field_.payload = take_bytes(rest_, 4); break;
    case Kind::fixed64: field_.payload = take_bytes(rest_, 8); break;
    case Kind::bytes: field_.payload = take_bytes(rest_, take_varint(rest_)); break;
    default: throw Malformed(start);
  }
  field_.encoded = {start, rest_.begin()};
  return *this;
}

std::string_view bytes_in(std::string_view message, int number) {
  std::string_view found;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field.bytes();
  }
  return found;
}

int64_t integer_in(std::string_view message, int number) {
  int64_t found = 0;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field.integer();
  }
  return found;
}

void Message::put_varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7U) own_.push_back(static_cast<char>(value | 0x80U));
  own_.push_back(static_cast<char>(value));
}

void Message::put_tag(int number, Kind kind) {
  put_varint(static_cast<uint64_t>(number) << 3U | static_cast<uint64_t>(kind));
}

Message& Message::integer(int number, int64_t value) {
  put_tag(number, Kind::varint);
  put_varint(static_cast<uint64_t>(value));
  return *this;
}

Message& Message::real(int number, float value) {
  put_tag(number, Kind::fixed32);
  return encoded(as_text(std::as_bytes(std::span(&value, 1))));
}

Message& Message::bytes(int number, std::string_view value) {
  put_tag(number, Kind::bytes);
  put_varint(value.size());
  return encoded(value);
}

Message& Message::message(int number, const Message& value) {
  put_tag(number, Kind::bytes);
  put_varint(value.size());
  for (const auto& [position, tensor] : value.borrowed_) borrowed_.push_back({own_.size() + position, tensor});
  borrowed_size_ += value.borrowed_size_;
  return encoded(value.own_);
}

Message& Message::contents(int number, const Tensor& tensor) {
  if (tensor.bytes().size() < smallest_borrowed) return bytes(number, as_text(tensor.bytes()));
  put_tag(number, Kind::bytes);
  put_varint(tensor.bytes().size());
  borrowed_.push_back({own_.size(), tensor});
  borrowed_size_ += tensor.bytes().size();
  return *this;
}

Message& Message::encoded(std::string_view fields) {
  own_ += fields;
  return *this;
}

void Message::stream(const std::function<void(Bytes)>& sink) const {
  const Bytes own = as_bytes(own_);
  size_t done = 0;
  for (const auto& [position, tensor] : borrowed_) {
    sink(own.subspan(done, position - done));
    sink(tensor.bytes());
    done = position;
  }
  sink(own.subspan(done));
}

std::string Message::flattened() const {
  std::string whole;
  whole.reserve(size());
  stream([&](Bytes piece) { whole += as_text(piece); });
  return whole;
}

void Message::clear() {
  own_.clear();
  borrowed_.clear();
  borrowed_size_ = 0;
}

}  // namespace onnxfit::wire

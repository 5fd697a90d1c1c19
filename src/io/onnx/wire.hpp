// Protobuf's wire format, read in place and written without copying large payloads.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor/tensor.hpp"

namespace onnxfit::wire {

/// Bytes that are no protobuf message, or not the one expected.
class Malformed : public std::runtime_error {
 public:
  explicit Malformed(const char* where, uint64_t missing_bytes = 0)
      : std::runtime_error("malformed protobuf"), at(where), missing(missing_bytes) {}
  const char* at;
  /// How far a field runs past the end of its message.
  uint64_t missing;
};

enum class Kind : uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

/// Reads one varint off the front of `rest`.
uint64_t take_varint(std::string_view& rest);

/// The accessors throw Malformed if the field is of another kind.
struct Field {
  int number = 0;
  Kind kind = Kind::varint;
  uint64_t varint = 0;
  /// The value's own bytes, whatever its kind. So a repeated number reads the same packed or not.
  std::string_view payload;
  /// With the tag and the length.
  std::string_view encoded;

  int64_t integer() const;
  std::string_view bytes() const;
  /// One number of `element` kind, or a packed run of them.
  std::string_view numbers(Kind element) const;
  void append_to(std::vector<int64_t>& integers) const;
  void append_to(std::vector<float>& floats) const;
};

/// for (const Field& field : Fields(message)) ...
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) { ++*this; }
  Fields begin() const { return *this; }
  std::default_sentinel_t end() const { return {}; }
  bool operator==(std::default_sentinel_t) const { return field_.number == 0; }
  const Field& operator*() const { return field_; }
  Fields& operator++();

 private:
  std::string_view rest_;
  Field field_;
};

/// The last field of that number, which holds bytes; empty if there is none.
std::string_view bytes_in(std::string_view message, int number);
int64_t integer_in(std::string_view message, int number);

/// A message being written.
class Message {
 public:
  Message& integer(int number, int64_t value);
  Message& real(int number, float value);
  Message& bytes(int number, std::string_view value);
  Message& message(int number, const Message& value);
  /// A field that holds the tensor's bytes, which are not copied if they are many.
  Message& contents(int number, const Tensor& tensor);
  /// Fields that are encoded already.
  Message& encoded(std::string_view fields);

  uint64_t size() const { return own_.size() + borrowed_size_; }
  /// Gives the bytes to `sink` in order, a piece at a time.
  void stream(const std::function<void(Bytes)>& sink) const;
  std::string flattened() const;
  /// Keeps the memory, for the next message.
  void clear();

 private:
  void put_varint(uint64_t value);
  void put_tag(int number, Kind kind);

  struct Borrowed {
    size_t position;  // in own_
    Tensor tensor;
  };
  std::string own_;
  std::vector<Borrowed> borrowed_;
  uint64_t borrowed_size_ = 0;
};

}  // namespace onnxfit::wire

#include "ir/tensor/elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/tensor/tensor.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

template <class T>
T load(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(std::byte* data, int64_t index, T value) {
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

uint16_t to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16U & 1U)) >> 16U;  // to nearest, ties to even
}

/// What x86 gives: the lowest integer for anything out of range.
int64_t truncate(double value) {
  return std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min();
}

int64_t load_packed(Type type, const std::byte* data, int64_t index) {
  const int bits = bits_of(type);
  const int64_t field = load<uint8_t>(data, index * bits / 8) >> (index * bits % 8) & ((1 << bits) - 1);
  return is_signed(type) && field >= 1 << (bits - 1) ? field - (1 << bits) : field;
}

void store_packed(Type type, std::byte* data, int64_t index, int64_t value) {
  const int bits = bits_of(type);
  data[index * bits / 8] |= static_cast<std::byte>((value & ((1 << bits) - 1)) << (index * bits % 8));
}

void require_numeric(Type type) {
  if (!is_numeric(type)) bug("a tensor of " + std::string(name_of(type)) + " was used as numbers");
}

}  // namespace

double round_to_half(double value) { return static_cast<_Float16>(value); }

int64_t load_int(Type type, const std::byte* data, int64_t index) {
  switch (type) {
    case Type::i64:
    case Type::u64: return load<int64_t>(data, index);
    case Type::i32: return load<int32_t>(data, index);
    case Type::u32: return load<uint32_t>(data, index);
    case Type::i16: return load<int16_t>(data, index);
    case Type::u16: return load<uint16_t>(data, index);
    case Type::i8: return load<int8_t>(data, index);
    case Type::u8: return load<uint8_t>(data, index);
    case Type::boolean: return load<uint8_t>(data, index) != 0 ? 1 : 0;
    default: require_numeric(type);
  }
  return is_float(type) ? truncate(load_double(type, data, index)) : load_packed(type, data, index);
}

double load_double(Type type, const std::byte* data, int64_t index) {
  switch (type) {
    case Type::f32: return load<float>(data, index);
    case Type::f64: return load<double>(data, index);
    case Type::f16: return load<_Float16>(data, index);
    case Type::bf16: return std::bit_cast<float>(uint32_t{load<uint16_t>(data, index)} << 16U);
    case Type::u64: return static_cast<double>(load<uint64_t>(data, index));
    default: return static_cast<double>(load_int(type, data, index));
  }
}

void store_int(Type type, std::byte* data, int64_t index, int64_t value) {
  switch (type) {
    case Type::i64:
    case Type::u64: return store(data, index, value);
    case Type::i32:
    case Type::u32: return store(data, index, static_cast<uint32_t>(value));
    case Type::i16:
    case Type::u16: return store(data, index, static_cast<uint16_t>(value));
    case Type::i8:
    case Type::u8: return store(data, index, static_cast<uint8_t>(value));
    case Type::boolean: return store(data, index, static_cast<uint8_t>(value != 0));
    case Type::f32: return store(data, index, static_cast<float>(value));  // through double it would round twice
    default: require_numeric(type);
  }
  if (is_float(type)) return store_double(type, data, index, static_cast<double>(value));
  store_packed(type, data, index, value);
}

void store_double(Type type, std::byte* data, int64_t index, double value) {
  switch (type) {
    case Type::f32: return store(data, index, static_cast<float>(value));
    case Type::f64: return store(data, index, value);
    case Type::f16: return store(data, index, static_cast<_Float16>(value));
    case Type::bf16: return store(data, index, to_bfloat(static_cast<float>(value)));
    case Type::boolean: return store(data, index, static_cast<uint8_t>(value != 0));
    case Type::u64:
      if (value >= 0x1p63 && value < 0x1p64) return store(data, index, static_cast<uint64_t>(value));
      [[fallthrough]];
    default: store_int(type, data, index, truncate(value));
  }
}

}  // namespace onnxfit

#include "ir/tensor/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <limits>
#include <numeric>

#include "ir/tensor/elements.hpp"
#include "support/error.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

constexpr int64_t saturated = std::numeric_limits<int64_t>::max();

/// A tensor whose element i is written by `store(data, i)`.
template <class Store>
Tensor generate(Type type, Dims dims, Store store) {
  const int64_t count = element_count(dims);
  std::vector<std::byte> bytes(byte_count(type, count));
  std::byte* data = bytes.data();
  for (int64_t i = 0; i < count; ++i) store(data, i);
  return {type, std::move(dims), std::move(bytes)};
}

void expect_count(const Dims& dims, size_t count) {
  if (element_count(dims) != count) bug("a tensor was given the wrong number of elements");
}

template <class Read>
Range range_of(int64_t count, Read read) {
  Range range{infinity, -infinity, true, true};
  for (int64_t i = 0; i < count; ++i) {
    const double value = read(i);
    if (value < range.low) range.low = value;
    if (value > range.high) range.high = value;
    if (std::isnan(value)) range.has_no_nan = false;
    range.whole = range.whole && value == std::floor(value);
  }
  return range.low <= range.high ? range : Range{0, 0, range.whole, range.has_no_nan};
}

Range range_of(const Tensor& tensor) {
  if (tensor.type() != Type::f32) return range_of(tensor.count(), [&](int64_t i) { return tensor.double_at(i); });
  // Nearly all weights are floats, which this reads several times as fast.
  return range_of(tensor.count(), [bytes = tensor.bytes().data()](int64_t i) {
    float value = 0;
    std::memcpy(&value, bytes + i * sizeof value, sizeof value);
    return value;
  });
}

constexpr size_t large_bytes = 16384, most_known_ranges = 32;

struct KnownRange {
  /// While it lives, the bytes are still the same ones.
  std::weak_ptr<const void> owner;
  Bytes bytes;
  Type type;
  Range range;
};

}  // namespace

int64_t element_count(std::span<const int64_t> dims) {
  int64_t count = 1;
  for (const int64_t size : dims) {
    if (__builtin_mul_overflow(count, size, &count)) count = saturated;
  }
  return count;
}

Dims strides_of(std::span<const int64_t> dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) {
    strides[axis - 1] = checked_mul(strides[axis], dims[axis]).value_or(saturated);
  }
  return strides;
}

Dims sequence(int64_t begin, int64_t end) {
  Dims values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

int64_t byte_count(Type type, int64_t elements) {
  const auto bits = checked_mul(elements, bits_of(type));
  return bits ? ceil_div(*bits, 8) : saturated;
}

Tensor::Tensor(Type type, Dims dims, Bytes bytes, std::shared_ptr<const void> owner)
    : type_(type), dims_(std::move(dims)), bytes_(bytes), owner_(std::move(owner)) {}

Tensor::Tensor(Type type, Dims dims, std::vector<std::byte> bytes) : type_(type), dims_(std::move(dims)) {
  auto owned = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  bytes_ = *owned;
  owner_ = std::move(owned);
}

Tensor Tensor::from_ints(Type type, Dims dims, const std::vector<int64_t>& values) {
  expect_count(dims, values.size());
  return generate(type, std::move(dims), [&](std::byte* data, int64_t i) { store_int(type, data, i, values[i]); });
}

Tensor Tensor::from_doubles(Type type, Dims dims, const std::vector<double>& values) {
  expect_count(dims, values.size());
  return generate(type, std::move(dims), [&](std::byte* data, int64_t i) { store_double(type, data, i, values[i]); });
}

// Each string is held as its length, in eight bytes, and then its characters.
Tensor Tensor::from_strings(Dims dims, const std::vector<std::string>& values) {
  expect_count(dims, values.size());
  std::vector<std::byte> bytes;
  for (const std::string& value : values) {
    const uint64_t length = value.size();
    bytes.append_range(std::as_bytes(std::span(&length, 1)));
    bytes.append_range(as_bytes(value));
  }
  return {Type::string, std::move(dims), std::move(bytes)};
}

std::vector<std::string> Tensor::strings() const {
  std::vector<std::string> values;
  for (Bytes rest = bytes_; !rest.empty();) {
    const int64_t length = load_int(Type::i64, rest.data(), 0);
    values.emplace_back(as_text(rest.subspan(sizeof length, length)));
    rest = rest.subspan(sizeof length + length);
  }
  return values;
}

Tensor Tensor::filled(Type type, Dims dims, double value) {
  // The ends of int64's range stand for themselves, although a double cannot tell the upper one from 2^63.
  if (type == Type::i64 && value >= 0x1p63) {
    return generate(type, std::move(dims), [&](std::byte* data, int64_t i) { store_int(type, data, i, saturated); });
  }
  return generate(type, std::move(dims), [&](std::byte* data, int64_t i) { store_double(type, data, i, value); });
}

Tensor Tensor::list(const std::vector<int64_t>& values) { return from_ints(Type::i64, {std::ssize(values)}, values); }

int64_t Tensor::int_at(int64_t index) const { return load_int(type_, bytes_.data(), index); }
double Tensor::double_at(int64_t index) const { return load_double(type_, bytes_.data(), index); }

std::vector<int64_t> Tensor::ints() const {
  std::vector<int64_t> values(count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = int_at(i);
  return values;
}

std::vector<double> Tensor::doubles() const {
  std::vector<double> values(count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = double_at(i);
  return values;
}

Tensor Tensor::cast(Type type) const {
  if (type == type_) return *this;
  if (is_float(type_) || (type_ == Type::u64 && is_float(type))) {
    return generate(type, dims_, [&](std::byte* data, int64_t i) { store_double(type, data, i, double_at(i)); });
  }
  return generate(type, dims_, [&](std::byte* data, int64_t i) { store_int(type, data, i, int_at(i)); });
}

Range Tensor::range() const {
  if (!is_numeric(type_)) return {};
  if (bytes_.size() < large_bytes || owner_ == nullptr) return range_of(*this);
  // A search asks about the same few weights thousands of times.
  thread_local std::deque<KnownRange> recent;
  const auto is_of_this = [&](const KnownRange& known) {
    return known.bytes.data() == bytes_.data() && known.bytes.size() == bytes_.size() && known.type == type_ &&
           known.owner.lock() == owner_;
  };
  if (const auto found = std::ranges::find_if(recent, is_of_this); found != recent.end()) return found->range;
  if (recent.size() == most_known_ranges) recent.pop_back();
  return recent.emplace_front(owner_, bytes_, type_, range_of(*this)).range;
}

std::optional<double> Tensor::uniform() const {
  if (!is_numeric(type_) || count() == 0) return std::nullopt;
  if (bits_of(type_) < 8) return cast(Type::i8).uniform();
  // All elements are the same exactly when the bytes equal themselves shifted by one element.
  const size_t width = bits_of(type_) / 8;
  if (std::memcmp(bytes_.data(), bytes_.data() + width, bytes_.size() - width) != 0) return std::nullopt;
  return double_at(0);
}

Tensor Tensor::reshaped(Dims dims) const {
  expect_count(dims, count());
  return {type_, std::move(dims), bytes_, owner_};
}

size_t Tensor::hash() const {
  size_t hash = std::hash<std::string_view>()(as_text(bytes_.first(std::min<size_t>(bytes_.size(), 256))));
  for (const int64_t size : dims_) hash = hash_combine(hash, size);
  return hash_combine(hash, static_cast<size_t>(type_));
}

bool Tensor::operator==(const Tensor& other) const {
  if (type_ != other.type_ || dims_ != other.dims_ || bytes_.size() != other.bytes_.size()) return false;
  return bytes_.data() == other.bytes_.data() || as_text(bytes_) == as_text(other.bytes_);
}

}  // namespace onnxfit

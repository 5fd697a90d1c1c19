#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/tensor/range.hpp"
#include "ir/tensor/type.hpp"
#include "support/files.hpp"

namespace onnxfit {

using Dims = std::vector<int64_t>;

/// Saturates instead of overflowing.
int64_t element_count(std::span<const int64_t> dims);
/// Row-major, in elements: [2,3,4] -> [12,4,1].
Dims strides_of(std::span<const int64_t> dims);
/// begin, begin + 1, ..., end - 1.
Dims sequence(int64_t begin, int64_t end);
/// Saturates instead of overflowing. Types narrower than a byte are packed.
int64_t byte_count(Type type, int64_t elements);

/// An immutable array, row-major. Copies share their bytes, which may lie unaligned in a mapped file.
class Tensor {
 public:
  Tensor() = default;
  /// Borrows `bytes`, which `owner` keeps alive.
  Tensor(Type type, Dims dims, Bytes bytes, std::shared_ptr<const void> owner);
  Tensor(Type type, Dims dims, std::vector<std::byte> bytes);

  /// The values are converted to `type` as Cast converts them.
  static Tensor from_ints(Type type, Dims dims, const std::vector<int64_t>& values);
  static Tensor from_doubles(Type type, Dims dims, const std::vector<double>& values);
  static Tensor from_strings(Dims dims, const std::vector<std::string>& values);
  static Tensor filled(Type type, Dims dims, double value);
  /// An int64 vector.
  static Tensor list(const std::vector<int64_t>& values);

  Type type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int64_t rank() const { return std::ssize(dims_); }
  int64_t count() const { return element_count(dims_); }
  Bytes bytes() const { return bytes_; }

  // These need is_numeric(type()).
  int64_t int_at(int64_t index) const;
  double double_at(int64_t index) const;
  std::vector<int64_t> ints() const;
  std::vector<double> doubles() const;
  Tensor cast(Type type) const;
  /// Reads every element.
  Range range() const;
  /// The value of every element, if there is at least one and all are the same.
  std::optional<double> uniform() const;

  std::vector<std::string> strings() const;
  Tensor reshaped(Dims dims) const;

  /// Reads at most a few hundred bytes, so that large weights stay on the disk.
  size_t hash() const;
  /// Bit for bit.
  bool operator==(const Tensor& other) const;

 private:
  Type type_ = Type::unknown;
  Dims dims_;
  Bytes bytes_;
  std::shared_ptr<const void> owner_;
};

/// The members of a sequence `s` go by "s[0]", "s[1]", ...; an empty optional has no entry.
using NamedTensors = std::map<std::string, Tensor>;

/// The float16 nearest to `value`; infinite past 65504.
double round_to_half(double value);

}  // namespace onnxfit

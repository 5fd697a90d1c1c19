#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace onnxfit {

/// An element type. The numbers are ONNX's.
enum class Type : uint8_t {
  // clang-format off
  unknown, f32, u8, i8, u16, i16, i32, i64, string, boolean, f16, f64, u32, u64, c64, c128, bf16,
  f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, u4, i4, f4e2m1, f8e8m0, u2, i2,
  // clang-format on
};
inline constexpr int type_count = static_cast<int>(Type::i2) + 1;

/// As ONNX's text format has it: "float", "int64", "bool".
std::string_view name_of(Type type);
/// Also takes NumPy's "float32" and "float64".
std::optional<Type> type_named(std::string_view name);
/// Type::unknown for a number that ONNX has not given out.
Type type_numbered(int64_t number);
constexpr int64_t number_of(Type type) { return static_cast<int64_t>(type); }
inline std::string_view format_as(Type type) { return name_of(type); }

/// 0 for strings.
int bits_of(Type type);
bool is_float(Type type);
/// Not bool.
bool is_integer(Type type);
bool is_signed(Type type);
/// Whether Tensor can read and write it as numbers: bool, integers, float16, bfloat16, float and double.
bool is_numeric(Type type);

/// The largest finite value of float16, bfloat16, float or double.
double largest_of(Type type);

}  // namespace onnxfit

#include "ir/tensor/type.hpp"

#include <array>

#include "ir/tensor/range.hpp"

namespace onnxfit {
namespace {

enum class Kind : uint8_t { other, signed_integer, unsigned_integer, floating };

struct Description {
  std::string_view name;
  int bits;
  Kind kind;
};

using enum Kind;
constexpr std::array<Description, type_count> descriptions = {{
    {"undefined", 0, other},
    {"float", 32, floating},
    {"uint8", 8, unsigned_integer},
    {"int8", 8, signed_integer},
    {"uint16", 16, unsigned_integer},
    {"int16", 16, signed_integer},
    {"int32", 32, signed_integer},
    {"int64", 64, signed_integer},
    {"string", 0, other},
    {"bool", 8, other},
    {"float16", 16, floating},
    {"double", 64, floating},
    {"uint32", 32, unsigned_integer},
    {"uint64", 64, unsigned_integer},
    {"complex64", 64, other},
    {"complex128", 128, other},
    {"bfloat16", 16, floating},
    {"float8e4m3fn", 8, floating},
    {"float8e4m3fnuz", 8, floating},
    {"float8e5m2", 8, floating},
    {"float8e5m2fnuz", 8, floating},
    {"uint4", 4, unsigned_integer},
    {"int4", 4, signed_integer},
    {"float4e2m1", 4, floating},
    {"float8e8m0", 8, floating},
    {"uint2", 2, unsigned_integer},
    {"int2", 2, signed_integer},
}};

const Description& describe(Type type) { return descriptions[static_cast<size_t>(type)]; }

}  // namespace

std::string_view name_of(Type type) { return describe(type).name; }

std::optional<Type> type_named(std::string_view name) {
  if (name == "float32") return Type::f32;
  if (name == "float64") return Type::f64;
  for (int number = 1; number < type_count; ++number) {
    if (descriptions[number].name == name) return type_numbered(number);
  }
  return std::nullopt;
}

Type type_numbered(int64_t number) {
  return number > 0 && number < type_count ? static_cast<Type>(number) : Type::unknown;
}

int bits_of(Type type) { return describe(type).bits; }
bool is_float(Type type) { return describe(type).kind == floating; }
bool is_integer(Type type) { return describe(type).kind == signed_integer || describe(type).kind == unsigned_integer; }
bool is_signed(Type type) { return describe(type).kind == signed_integer || is_float(type); }
bool is_numeric(Type type) {
  return type == Type::boolean || is_integer(type) || (is_float(type) && bits_of(type) >= 16);
}

double largest_of(Type type) {
  if (type == Type::f16) return largest_half;
  if (type == Type::bf16) return 0x1.fep127;
  return type == Type::f64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
}

Range Range::of(Type type) {
  if (type == Type::boolean) return {0, 1, true};
  if (!is_integer(type)) return {};
  const double span = std::ldexp(1, bits_of(type));
  return is_signed(type) ? Range{-span / 2, span / 2 - 1, true} : Range{0, span - 1, true};
}

Range Range::exact_in(Type type) {
  if (!is_float(type)) return of(type);
  const int digits = type == Type::f64    ? 53
                     : type == Type::f32  ? 24
                     : type == Type::f16  ? 11
                     : type == Type::bf16 ? 8
                                          : 0;
  return {-std::ldexp(1, digits), std::ldexp(1, digits), true};
}

}  // namespace onnxfit

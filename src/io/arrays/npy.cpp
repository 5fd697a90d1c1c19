#include "io/arrays/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "support/integers.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

struct Code {
  std::string_view text;
  Type type;
};
constexpr Code codes[] = {{"b1", Type::boolean}, {"i1", Type::i8},  {"i2", Type::i16}, {"i4", Type::i32},
                          {"i8", Type::i64},     {"u1", Type::u8},  {"u2", Type::u16}, {"u4", Type::u32},
                          {"u8", Type::u64},     {"f2", Type::f16}, {"f4", Type::f32}, {"f8", Type::f64}};

struct Header {
  /// "<f4"
  std::string_view element;
  bool column_major = false;
  Dims dims;
};

std::optional<int64_t> number_in(std::string_view text) {
  int64_t number = 0;
  const bool read = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  return read && number >= 0 ? std::optional(number) : std::nullopt;
}

/// What follows `'key':` in the dictionary.
std::string_view entry(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  return colon == std::string_view::npos ? "" : trimmed(dictionary.substr(colon + 1));
}

// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::optional<Header> parse_header(std::string_view dictionary) {
  const std::string_view element = entry(dictionary, "descr"), shape = entry(dictionary, "shape");
  if (element.empty() || !shape.starts_with('(')) return std::nullopt;
  Header header{.element = element.substr(1, element.find(element[0], 1) - 1),
                .column_major = entry(dictionary, "fortran_order").starts_with("True")};
  for (const std::string_view size : split_at(shape.substr(1, shape.find(')') - 1), ',')) {
    if (trimmed(size).empty()) continue;
    const auto number = number_in(trimmed(size));
    if (!number) return std::nullopt;
    header.dims.push_back(*number);
  }
  return header.element.size() >= 2 ? std::optional(header) : std::nullopt;
}

std::vector<std::byte> in_row_major(Bytes data, const Header& header, size_t width) {
  if (!header.column_major) return {data.begin(), data.end()};
  std::vector<std::byte> ordered(data.size());
  const Dims strides = strides_of(header.dims);
  for (size_t from = 0; from * width < data.size(); ++from) {
    size_t to = 0;
    for (size_t axis = 0, rest = from; axis < strides.size(); rest /= header.dims[axis++]) {
      to += rest % header.dims[axis] * strides[axis];
    }
    std::memcpy(&ordered[to * width], &data[from * width], width);
  }
  return ordered;
}

void append_utf8(std::string& text, uint32_t point) {
  const int extra = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr uint32_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(lead[extra] | point >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80U | (point >> (6 * i) & 0x3fU));
}

std::u32string code_points(std::string_view text) {
  std::u32string points;
  for (const unsigned char byte : text) {
    if ((byte & 0xc0U) == 0x80 && !points.empty()) {
      points.back() = points.back() << 6U | (byte & 0x3fU);
    } else {
      points += static_cast<char32_t>(byte < 0x80 ? byte : byte & (0x7fU >> std::countl_one(byte)));
    }
  }
  return points;
}

/// Fixed-width text, padded with zeros: 'U' has four bytes a character and 'S' one.
Tensor decode_strings(const Dims& dims, const std::vector<std::byte>& data, size_t width, size_t unit) {
  std::vector<std::string> words(data.size() / width);
  for (size_t at = 0; at < data.size(); at += unit) {
    uint32_t point = 0;
    std::memcpy(&point, &data[at], unit);
    if (point == 0) continue;
    if (unit == 1) words[at / width] += static_cast<char>(point);
    if (unit == 4) append_utf8(words[at / width], point);
  }
  return Tensor::from_strings(dims, words);
}

std::string with_header(std::string_view element, const Dims& dims, std::string_view data) {
  std::string dictionary = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", element,
                                       fmt::join(dims, ", "), dims.size() == 1 ? "," : "");
  const size_t before = magic.size() + 4;
  dictionary.resize(ceil_div(before + dictionary.size() + 1, 64) * 64 - before, ' ');
  dictionary.back() = '\n';
  const char version_and_size[] = {1, 0, static_cast<char>(dictionary.size() % 256),
                                   static_cast<char>(dictionary.size() / 256)};
  return std::string(magic).append(version_and_size, 4).append(dictionary).append(data);
}

std::string encode_strings(const Tensor& tensor) {
  std::vector<std::u32string> words;
  size_t width = 1;
  for (const std::string& word : tensor.strings())
    width = std::max(width, words.emplace_back(code_points(word)).size());
  std::u32string data;
  for (const std::u32string& word : words) data.append(word).append(width - word.size(), 0);
  return with_header(fmt::format("U{}", width), tensor.dims(), as_text(std::as_bytes(std::span(data))));
}

}  // namespace

std::expected<Tensor, std::string> decode_npy(std::string_view file) {
  if (!file.starts_with(magic) || file.size() < magic.size() + 6) return std::unexpected("is not in NumPy's format");
  const size_t size_bytes = file[magic.size()] == 1 ? 2 : 4, begin = magic.size() + 2 + size_bytes;
  uint32_t header_size = 0;
  std::memcpy(&header_size, &file[magic.size() + 2], size_bytes);
  const auto header = parse_header(file.substr(begin, header_size));
  if (!header || begin + header_size > file.size()) return std::unexpected("has a damaged header");

  const std::string_view code = header->element.substr(1);
  const Code* known = std::ranges::find(codes, code, &Code::text);
  const bool is_text = code[0] == 'U' || code[0] == 'S';
  const int64_t length = number_in(code.substr(1)).value_or(0);
  if ((known == std::end(codes) && !is_text) || length == 0 || length > INT32_MAX) {
    return std::unexpected(code == "O" ? "holds Python objects" : "has a type that no model takes");
  }
  const size_t width = code[0] == 'U' ? 4 * length : length, unit = code[0] == 'U' ? 4 : is_text ? 1 : width;
  const Bytes stored = as_bytes(file.substr(begin + header_size));
  if (checked_mul(element_count(header->dims), width) != std::ssize(stored)) {
    return std::unexpected("does not have as many bytes as its shape needs");
  }

  std::vector<std::byte> data = in_row_major(stored, *header, width);
  if (header->element[0] == '>') {
    for (auto at = data.begin(); at != data.end(); at += unit) std::reverse(at, at + unit);
  }
  return is_text ? decode_strings(header->dims, data, width, unit) : Tensor(known->type, header->dims, std::move(data));
}

std::expected<std::string, std::string> encode_npy(const Tensor& tensor) {
  if (tensor.type() == Type::string) return encode_strings(tensor);
  if (tensor.type() == Type::bf16) return encode_npy(tensor.cast(Type::f32));
  const Code* known = std::ranges::find(codes, tensor.type(), &Code::type);
  if (known == std::end(codes)) return std::unexpected(fmt::format("is {}, which NumPy lacks", tensor.type()));
  return with_header(known->text, tensor.dims(), as_text(tensor.bytes()));
}

}  // namespace onnxfit

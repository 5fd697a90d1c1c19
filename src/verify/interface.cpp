#include "verify/interface.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace onnxfit {
namespace {

bool align(std::span<const int64_t> dims, std::span<const Expr> pattern, Dims& result) {
  if (pattern.empty()) return element_count(dims) == 1;
  const auto takes = [&](int64_t size, std::span<const int64_t> rest) {
    if (pattern[0].is_number() && pattern[0].number() != size) return false;
    result.push_back(size);
    if (align(rest, pattern.subspan(1), result)) return true;
    result.pop_back();
    return false;
  };
  // A surplus axis goes from the front, and a missing one comes there, where the pattern leaves the choice.
  if (dims.size() > pattern.size() && dims[0] == 1 && align(dims.subspan(1), pattern, result)) return true;
  if (dims.size() < pattern.size() && pattern[0] == 1 && takes(1, dims)) return true;
  if (!dims.empty() && takes(dims[0], dims.subspan(1))) return true;
  return dims.size() < pattern.size() && pattern[0] != 1 && takes(1, dims);
}

std::expected<Tensor, std::string> cropped(const Tensor& padded, const Tensor& sizes) {
  if (!is_numeric(padded.type()) || !is_numeric(sizes.type()))
    return std::unexpected("is padded, but holds no numbers");
  const Dims live = sizes.ints(), &full = padded.dims();
  if (!std::ranges::equal(live, full, [](int64_t size, int64_t bound) { return 0 <= size && size <= bound; })) {
    return std::unexpected(
        fmt::format("has shape [{}], but is said to hold [{}]", fmt::join(full, ","), fmt::join(live, ",")));
  }
  const Dims strides = strides_of(full);
  const size_t width = byte_count(padded.type(), 1);
  std::vector<std::byte> kept;
  for (int64_t i = 0, count = padded.count(); i < count; ++i) {
    bool inside = true;
    for (size_t axis = 0; inside && axis < full.size(); ++axis) inside = i / strides[axis] % full[axis] < live[axis];
    const Bytes element = padded.bytes().subspan(i * width, width);
    if (inside) kept.insert(kept.end(), element.begin(), element.end());
    if (!inside && padded.double_at(i) != 0) return std::unexpected("is padded with something other than zeros");
  }
  return Tensor(padded.type(), live, std::move(kept));
}

}  // namespace

std::optional<Dims> aligned(const Dims& dims, const Shape& pattern) {
  Dims result;
  if (align(dims, pattern, result)) return result;
  if (!pattern.is_static()) return std::nullopt;
  // [1,3] as [3,1].
  Dims ours = dims, theirs = pattern.dims();
  std::erase(ours, 1);
  std::erase(theirs, 1);
  return ours == theirs ? std::optional(pattern.dims()) : std::nullopt;
}

Tensor conformed(const Tensor& tensor, const Fact& port) {
  const auto dims = port.shape ? aligned(tensor.dims(), *port.shape) : std::nullopt;
  const Tensor shaped = dims ? tensor.reshaped(*dims) : tensor;
  const bool converts = port.type != tensor.type() && is_numeric(port.type) && is_numeric(tensor.type());
  return converts ? shaped.cast(port.type) : shaped;
}

std::expected<NamedTensors, std::string> adapt_inputs(const NamedTensors& given, const std::vector<Port>& ports) {
  NamedTensors adapted;
  for (const Port& port : ports) {
    const auto found = given.find(port.name);
    if (found == given.end() && port.declared.container != Container::tensor) {
      const auto is_member = [&](const auto& entry) { return entry.first.starts_with(port.name + "["); };
      std::ranges::copy_if(given, std::inserter(adapted, adapted.end()), is_member);
      continue;
    }
    if (found == given.end()) return std::unexpected(fmt::format("needs an input '{}'", port.name));
    if (const auto& shape = port.declared.shape; shape && !aligned(found->second.dims(), *shape)) {
      return std::unexpected(
          fmt::format("takes '{}' as {}, not [{}]", port.name, shape->text(), fmt::join(found->second.dims(), ",")));
    }
    adapted[port.name] = conformed(found->second, port.declared);
  }
  return adapted;
}

std::expected<NamedTensors, std::string> without_padding(NamedTensors outputs, const std::vector<Port>& original) {
  for (const Port& port : original) {
    const auto padded = outputs.find(port.name), sizes = outputs.find(port.name + "_shape");
    if (padded == outputs.end() || sizes == outputs.end()) continue;
    if (std::ranges::contains(original, sizes->first, &Port::name)) continue;
    const auto live = cropped(padded->second, sizes->second);
    if (!live) return std::unexpected(fmt::format("'{}' {}", port.name, live.error()));
    padded->second = *live;
    outputs.erase(sizes);
  }
  return outputs;
}

std::expected<NamedTensors, std::string> restore_outputs(NamedTensors outputs, const std::vector<Port>& original) {
  auto restored = without_padding(std::move(outputs), original);
  if (!restored) return restored;
  for (const Port& port : original) {
    const auto found = restored->find(port.name);
    if (found != restored->end()) found->second = conformed(found->second, port.declared);
  }
  return restored;
}

bool overflowed(const NamedTensors& outputs) {
  const auto flag = outputs.find(std::string(overflow_flag));
  return flag != outputs.end() && is_numeric(flag->second.type()) && flag->second.range().magnitude() > 0;
}

}  // namespace onnxfit

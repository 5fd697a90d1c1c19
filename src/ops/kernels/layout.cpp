// Operators that move elements in a pattern fixed by shapes and attributes.
#include <algorithm>
#include <cstring>

#include "ops/kernels/kernels.hpp"
#include "support/integers.hpp"

namespace onnxfit::kernels {
namespace {

Tensors reshape(const Call& call) {
  expect(call[0].count() == element_count(call.result_dims()));
  return {call[0].reshaped(call.result_dims())};
}

Tensor permuted(const Tensor& x, const Dims& permutation) {
  expect(std::ssize(permutation) == x.rank());
  const Dims own = strides_of(x.dims());
  Dims dims, strides;
  for (const int64_t axis : permutation) {
    dims.push_back(x.dims()[from_front(axis, x.rank())]);
    strides.push_back(own[from_front(axis, x.rank())]);
  }
  return strided(x, dims, strides);
}

Tensors transpose(const Call& call) {
  Dims reversed = sequence(0, call[0].rank());
  std::ranges::reverse(reversed);
  return {permuted(call[0], call.node.attr<Dims>("perm", reversed))};
}

Tensors depth_to_space(const Call& call) {
  const Dims& d = call[0].dims();
  const int64_t block = call.attr("blocksize");
  expect(d.size() == 4 && block > 0 && d[1] % (block * block) == 0);
  const int64_t channels = d[1] / (block * block);
  const Tensor moved = call.node.attr<std::string>("mode", "DCR") == "DCR"
                           ? permuted(call[0].reshaped({d[0], block, block, channels, d[2], d[3]}), {0, 3, 4, 1, 5, 2})
                           : permuted(call[0].reshaped({d[0], channels, block, block, d[2], d[3]}), {0, 1, 4, 2, 5, 3});
  return {moved.reshaped({d[0], channels, d[2] * block, d[3] * block})};
}

Tensors expand(const Call& call) { return {broadcast_to(call[0], call.result_dims())}; }

/// Each axis is read as [repeats, size], with a stride of 0 over the repeats.
Tensors tile(const Call& call) {
  const Tensor& x = call[0];
  const Dims repeats = call.ints(1), own = strides_of(x.dims());
  expect(std::ssize(repeats) == x.rank());
  Dims dims, strides;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    dims.insert(dims.end(), {repeats[axis], x.dims()[axis]});
    strides.insert(strides.end(), {0, own[axis]});
  }
  expect(element_count(dims) == element_count(call.result_dims()));
  return {strided(x, dims, strides).reshaped(call.result_dims())};
}

/// The ends are not read: inference has turned them into the result's sizes.
Tensors slice(const Call& call) {
  const Tensor& x = call[0];
  const Dims starts = call.ints(1), dims = call.result_dims();
  const Dims axes = call.has(3) ? call.ints(3) : sequence(0, std::ssize(starts));
  const Dims steps = call.has(4) ? call.ints(4) : Dims(starts.size(), 1);
  expect(axes.size() == starts.size() && steps.size() == starts.size() && std::ssize(dims) == x.rank() &&
         x.count() > 0);
  Dims strides = strides_of(x.dims());
  int64_t offset = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = from_front(axes[i], x.rank()), size = x.dims()[axis];
    offset += std::clamp<int64_t>(starts[i] < 0 ? starts[i] + size : starts[i], 0, size - 1) * strides[axis];
    if (dims[axis] > 1) strides[axis] *= steps[i];
  }
  return {strided(x, dims, strides, offset)};
}

Tensors split(const Call& call) {
  const Dims strides = strides_of(call[0].dims());
  const int64_t axis = call.axis();
  Tensors parts;
  int64_t begin = 0;
  for (size_t i = 0; i < call.node.outputs().size(); ++i) {
    parts.push_back(strided(call[0], call.result_dims(i), strides, begin * strides[axis]));
    begin += parts.back().dims()[axis];
  }
  return parts;
}

Tensors concat(const Call& call) {
  const Dims dims = call.result_dims();
  const Type type = call.result_type();
  const int64_t outer = count_between(dims, 0, from_front(call.attr("axis"), std::ssize(dims)));
  const size_t total = element_count(dims) * element_size(type);
  std::vector<std::byte> bytes;
  bytes.reserve(total);
  for (int64_t row = 0; row < outer; ++row) {
    for (size_t i = 0; i < call.node.inputs().size(); ++i) {
      const size_t length = call[i].bytes().size() / outer;
      const Bytes part = call[i].bytes().subspan(row * length, length);
      bytes.insert(bytes.end(), part.begin(), part.end());
    }
  }
  expect(bytes.size() == total);
  return {Tensor(type, dims, std::move(bytes))};
}

/// Negative amounts crop first; the modes then read what is left.
Tensors pad(const Call& call) {
  Tensor x = call[0];
  const Dims pads = call.ints(1), axes = call.has(3) ? call.ints(3) : sequence(0, x.rank());
  const std::string mode = call.node.attr<std::string>("mode", "constant");
  expect(pads.size() == 2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = from_front(axes[i], x.rank()), before = pads[i], after = pads[i + axes.size()];
    if (before == 0 && after == 0) continue;
    const int64_t first = std::max<int64_t>(-before, 0), kept = x.dims()[axis] - first + std::min<int64_t>(after, 0);
    expect(kept > 0 || (kept == 0 && mode == "constant"));
    expect(mode != "reflect" || std::max(before, after) < kept);
    Dims positions;
    for (int64_t at = -std::max<int64_t>(before, 0); at < kept + std::max<int64_t>(after, 0); ++at) {
      if (at >= 0 && at < kept) {
        positions.push_back(first + at);
      } else if (mode == "edge") {
        positions.push_back(first + (at < 0 ? 0 : kept - 1));
      } else if (mode == "reflect") {
        positions.push_back(first + (at < 0 ? -at : 2 * (kept - 1) - at));
      } else {
        positions.push_back(mode == "wrap" ? first + floor_mod(at, kept) : -1);
      }
    }
    x = take_along(x, axis, positions, call.has(2) ? call[2] : Tensor());
  }
  return {x};
}

Tensors trilu(const Call& call) {
  const Tensor& x = call[0];
  expect(x.rank() >= 2 && (!call.has(1) || call[1].count() == 1));
  const int64_t rows = x.dims()[x.rank() - 2], columns = x.dims().back(), diagonal = call.has(1) ? call.ints(1)[0] : 0;
  const bool upper = call.attr("upper", 1) != 0;
  Dims positions = sequence(0, rows * columns);
  for (int64_t& position : positions) {
    const int64_t above = position % columns - position / columns;
    if (upper ? above < diagonal : above > diagonal) position = -1;
  }
  return {take_rows(x, count_between(x.dims(), 0, x.rank() - 2), 1, positions, x.dims())};
}

Tensors where(const Call& call) {
  const Dims dims = call.result_dims();
  expect(call[0].type() == Type::boolean && call[1].type() == call[2].type());
  const size_t size = element_size(call[1].type());
  const Tensor condition = broadcast_to(call[0], dims), yes = broadcast_to(call[1], dims);
  const Tensor no = broadcast_to(call[2], dims);
  std::vector<std::byte> bytes(no.bytes().begin(), no.bytes().end());
  for (size_t i = 0; i < condition.bytes().size(); ++i) {
    if (condition.bytes()[i] != std::byte{0}) std::memcpy(&bytes[i * size], &yes.bytes()[i * size], size);
  }
  return {Tensor(yes.type(), dims, std::move(bytes))};
}

}  // namespace

Kernels layout_kernels() {
  return {{"Reshape", reshape},   {"Flatten", reshape},  {"Squeeze", reshape},
          {"Unsqueeze", reshape}, {"Identity", reshape}, {"Transpose", transpose},
          {"Expand", expand},     {"Tile", tile},        {"Slice", slice},
          {"Split", split},       {"Concat", concat},    {"Pad", pad},
          {"Trilu", trilu},       {"Where", where},      {"DepthToSpace", depth_to_space}};
}

}  // namespace onnxfit::kernels

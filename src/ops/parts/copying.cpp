// The loops that move bytes.
#include <algorithm>
#include <cstring>

#include "ops/parts/kernels.hpp"

namespace onnxfit::ops {
namespace {

struct Walk {
  int64_t size, stride;
};

/// Drops axes of size 1 and joins neighbours that are read in order. At least two axes remain.
std::vector<Walk> coalesced(const Dims& dims, const Dims& strides) {
  std::vector<Walk> walks;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) continue;
    if (!walks.empty() && walks.back().stride == dims[axis] * strides[axis]) {
      walks.back() = {walks.back().size * dims[axis], strides[axis]};
    } else {
      walks.push_back({dims[axis], strides[axis]});
    }
  }
  while (walks.size() < 2) walks.insert(walks.begin(), {1, 1});
  return walks;
}

/// In square tiles, so that a transpose stays in the cache.
template <int64_t Size>
void copy_tiles(std::byte* to, const std::byte* from, Walk rows, Walk columns) {
  constexpr int64_t tile = 32;
  for (int64_t top = 0; top < rows.size; top += tile) {
    for (int64_t left = 0; left < columns.size; left += tile) {
      const int64_t bottom = std::min(top + tile, rows.size), right = std::min(left + tile, columns.size);
      for (int64_t row = top; row < bottom; ++row) {
        for (int64_t column = left; column < right; ++column) {
          std::memcpy(to + (row * columns.size + column) * Size,
                      from + (row * rows.stride + column * columns.stride) * Size, Size);
        }
      }
    }
  }
}

void copy_plane(std::byte* to, const std::byte* from, Walk rows, Walk columns, int64_t size) {
  if (columns.stride == 1) {
    for (int64_t row = 0; row < rows.size; ++row) {
      std::memcpy(to + row * columns.size * size, from + row * rows.stride * size, columns.size * size);
    }
    return;
  }
  switch (size) {
    case 1: return copy_tiles<1>(to, from, rows, columns);
    case 2: return copy_tiles<2>(to, from, rows, columns);
    case 4: return copy_tiles<4>(to, from, rows, columns);
    case 8: return copy_tiles<8>(to, from, rows, columns);
    default: return copy_tiles<16>(to, from, rows, columns);
  }
}

}  // namespace

size_t element_size(Type type) {
  expect(bits_of(type) >= 8);
  return bits_of(type) / 8;
}

Dims offsets_of(const Dims& dims, const Dims& strides) {
  Dims offsets{0};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dims longer;
    longer.reserve(offsets.size() * dims[axis]);
    for (const int64_t base : offsets) {
      for (int64_t i = 0; i < dims[axis]; ++i) longer.push_back(base + i * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Tensor strided(const Tensor& x, const Dims& dims, const Dims& strides, int64_t offset) {
  const int64_t size = element_size(x.type()), count = element_count(dims);
  if (count == 0) return {x.type(), dims, std::vector<std::byte>()};
  int64_t first = offset, last = offset;
  for (size_t axis = 0; axis < dims.size(); ++axis)
    (strides[axis] < 0 ? first : last) += (dims[axis] - 1) * strides[axis];
  expect(first >= 0 && last < x.count());

  const std::vector<Walk> walks = coalesced(dims, strides);
  const Walk rows = walks[walks.size() - 2], columns = walks.back();
  if (columns.size == count && columns.stride == 1) {
    return {x.type(), dims, x.bytes().subspan(offset * size, count * size), std::make_shared<Tensor>(x)};
  }
  Dims outer_dims, outer_strides;
  for (const Walk& walk : std::span(walks).first(walks.size() - 2)) {
    outer_dims.push_back(walk.size);
    outer_strides.push_back(walk.stride);
  }
  std::vector<std::byte> bytes(count * size);
  std::byte* to = bytes.data();
  for (const int64_t plane : offsets_of(outer_dims, outer_strides)) {
    copy_plane(to, x.bytes().data() + (offset + plane) * size, rows, columns, size);
    to += rows.size * columns.size * size;
  }
  return {x.type(), dims, std::move(bytes)};
}

Tensor broadcast_to(const Tensor& x, const Dims& dims) {
  if (x.dims() == dims) return x;
  const int64_t added = std::ssize(dims) - x.rank();
  expect(added >= 0);
  const Dims own = strides_of(x.dims());
  Dims strides(dims.size(), 0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.dims()[axis] == 1) continue;
    expect(x.dims()[axis] == dims[added + axis]);
    strides[added + axis] = own[axis];
  }
  return strided(x, dims, strides);
}

Tensor take_rows(const Tensor& x, int64_t outer, int64_t block, const Dims& positions, Dims dims,
                 const Tensor& filler) {
  const size_t size = element_size(x.type()), row_bytes = block * size;
  expect(element_count(dims) == outer * std::ssize(positions) * block);
  std::vector<std::byte> bytes(element_count(dims) * size);
  if (bytes.empty()) return {x.type(), std::move(dims), std::move(bytes)};
  const int64_t rows = x.count() / (outer * block);
  std::byte* to = bytes.data();
  for (int64_t i = 0; i < outer; ++i) {
    for (const int64_t position : positions) {
      expect(position < rows);
      if (position >= 0) {
        std::memcpy(to, x.bytes().data() + (i * rows + position) * row_bytes, row_bytes);
      } else if (!filler.bytes().empty()) {
        expect(filler.type() == x.type());
        for (int64_t k = 0; k < block; ++k) std::memcpy(to + k * size, filler.bytes().data(), size);
      }
      to += row_bytes;
    }
  }
  return {x.type(), std::move(dims), std::move(bytes)};
}

Tensor take_along(const Tensor& x, int64_t axis, const Dims& positions, const Tensor& filler) {
  Dims dims = x.dims();
  dims[axis] = std::ssize(positions);
  return take_rows(x, count_between(dims, 0, axis), count_between(dims, axis + 1, x.rank()), positions, dims, filler);
}

}  // namespace onnxfit::ops

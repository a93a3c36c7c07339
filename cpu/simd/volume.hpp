#pragma once

// The transforms along z between a PlaneStack and the grid.

#include "cpu/simd/planes.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// One row of ky in a PlaneStack and in the sums.
struct GridRow {
  GridRow(const PlaneStack& stack, int row)
      : size(stack.shape.fft.size),
        length(size / 2 + 1),
        ky(row - size / 2),
        scale(static_cast<float>(1 / (1.0 * size * size * size))),
        planes{as_blocks(stack.data) + row * stack.shape.blocks, stack.plane_floats / (2 * kLanes), stack.first_z,
               stack.planes} {}

  /// Of a block in the sums, in the plane with this index.
  std::size_t offset(int block, int plane) const {
    return (static_cast<std::size_t>(plane) * size + ky + size / 2) * length + block * kLanes;
  }
  int voxels_from(int block) const { return length - block * kLanes; }

  int size;
  int length;
  int ky;
  float scale;
  Rows<Block> planes;
};

inline constexpr int kPlanesAhead = 8;

inline void synthesize_row(const PlaneStack& stack, int row_index, const float* num, const float* den, float* scratch) {
  const Fft fft(stack.shape.fft, scratch);
  const GridRow row(stack, row_index);
  for (int first = 0; first < stack.shape.blocks; first += kChunkBlocks) {
    const Columns columns(fft, fft.free_blocks(), first, stack.shape.blocks);
    const int voxels = smaller(kChunkColumns, row.voxels_from(first));
    for (int plane = 0; plane < row.size; ++plane) {
      const std::size_t ahead = row.offset(first, smaller(plane + kPlanesAhead, row.size - 1));
      if (num != nullptr) {
        prefetch_unaligned(num + 2 * ahead, 2 * voxels);
      } else {
        prefetch_unaligned(den + ahead, voxels);
      }
      for (int b = 0; b < columns.count(); ++b) {
        const std::size_t at = row.offset(first + b, plane);
        const int count = row.voxels_from(first + b);
        const Block value =
            num != nullptr ? load_pairs(num + 2 * at, count) : Block{load_first(den + at, count), Floats{}};
        columns.buffer(b)[fft.index(plane - row.size / 2)] = value * row.scale;
      }
    }
    for (int b = 0; b < columns.count(); ++b) fft.run(columns.buffer(b));
    columns.write(row.planes, -1);
  }
}

inline void normal_row(const PlaneStack& stack, int row_index, float* normal, float* scratch) {
  const Fft fft(stack.shape.fft, scratch);
  const GridRow row(stack, row_index);
  for (int first = 0; first < stack.shape.blocks; first += kChunkBlocks) {
    const Columns columns(fft, fft.free_blocks(), first, stack.shape.blocks);
    columns.read(row.planes);
    for (int b = 0; b < columns.count(); ++b) {
      Block* data = columns.buffer(b);
      for (int z = 1; 2 * z < row.size; ++z) data[row.size - z] = {data[z].re, -data[z].im};
      fft.run(data);
    }
    for (int plane = 0; plane < row.size; ++plane) {
      prefetch_unaligned(normal + row.offset(first, smaller(plane + kPlanesAhead, row.size - 1)),
                         smaller(kChunkColumns, row.voxels_from(first)));
      const int at = fft.position(plane - row.size / 2);
      for (int b = 0; b < columns.count(); ++b)
        store_first(normal + row.offset(first + b, plane), columns.buffer(b)[at].re, row.voxels_from(first + b));
    }
  }
}

/// Transforms one row of the stack along z, and calls use(block, kz, values) for every kz of the grid.
template <class Use>
RECFOURIER_INLINE void for_each_analyzed(const PlaneStack& stack, const GridRow& row, float* scratch, Use use) {
  const Fft fft(stack.shape.fft, scratch);
  for (int first = 0; first < stack.shape.blocks; first += kChunkBlocks) {
    const Columns columns(fft, fft.free_blocks(), first, stack.shape.blocks);
    columns.read(row.planes);
    columns.transform(row.planes.first, row.planes.count);
    for (int kz = -(row.size / 2); kz < row.size - row.size / 2; ++kz) {
      for (int b = 0; b < columns.count(); ++b) use(first + b, kz, columns.buffer(b)[fft.position(kz)]);
    }
  }
}

inline void analyze_row(const PlaneStack& stack, int row_index, float* num, float* scratch) {
  const GridRow row(stack, row_index);
  const int reach = (row.size - 1) / 2;
  for_each_analyzed(stack, row, scratch, [&](int block, int kz, const Block& values) {
    const Ints held = lane_numbers() + block * kLanes <= (smaller(kz, row.ky) < -reach ? -1 : reach);
    const Block value = values * (held ? splat(1) : Floats{});
    float* to = num + 2 * row.offset(block, kz + row.size / 2);
    store_first(to, zip<0>(value.re, value.im), 2 * row.voxels_from(block));
    store_first(to + kLanes, zip<1>(value.re, value.im), 2 * row.voxels_from(block) - kLanes);
  });
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

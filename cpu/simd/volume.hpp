#pragma once

// The transforms along z, with the finish's filters applied on the way.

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
  Ints distance_sq(int block, int kz) const {
    const Ints kx = lane_numbers() + block * kLanes;
    return kx * kx + (ky * ky + kz * kz);
  }
  /// Whether the divisor is zero all along a block's columns.
  bool outside(int block, const ShellDivisor* divisor) const {
    return divisor != nullptr && block * kLanes * block * kLanes + ky * ky > divisor->radius_sq;
  }

  int size;
  int length;
  int ky;
  float scale;
  Rows<Block> planes;
};

/// table[round(|k|)] for adjacent kx, whose shells are at most kLanes - 1 apart.
RECFOURIER_INLINE Floats shell_values(const float* table, Ints distance_sq) {
  Ints shell = truncated(square_root(to_floats(distance_sq)));
  shell -= distance_sq > shell * shell + shell;  // Exact, where adding 0.5 in float32 is not.
  return pick(load(table + shell[0]), shell - shell[0]);
}

RECFOURIER_INLINE Floats divisor_values(const ShellDivisor& divisor, Floats den, Ints distance_sq, float scale) {
  const Floats total = den + shell_values(divisor.offset, distance_sq);
  const Ints used = (distance_sq <= divisor.radius_sq) & (den > divisor.least_den) & (total >= __FLT_MIN__);
  return used ? (divisor.lift != nullptr ? (den + shell_values(divisor.lift, distance_sq)) * scale : splat(scale)) /
                    total
              : Floats{};
}

inline constexpr int kPlanesAhead = 8;

inline void synthesize_row(const PlaneStack& stack, int row_index, const float* num, const float* den,
                           const ShellDivisor* divisor, float* scratch) {
  const Fft fft(stack.shape.fft, scratch);
  const GridRow row(stack, row_index);
  for (int first = 0; first < stack.shape.blocks; first += kChunkBlocks) {
    const Columns columns(fft, fft.free_blocks(), first, stack.shape.blocks);
    int used = columns.count();
    for (; used > 0 && row.outside(first + used - 1, divisor); --used) {
      clear(columns.buffer(used - 1), columns.buffer(used - 1) + row.size);
    }
    for (int plane = 0; plane < row.size; ++plane) {
      const std::size_t ahead = row.offset(first, smaller(plane + kPlanesAhead, row.size - 1));
      const int voxels = smaller(used * kLanes, row.voxels_from(first));
      if (num != nullptr) prefetch_unaligned(num + 2 * ahead, 2 * voxels);
      if (num == nullptr || divisor != nullptr) prefetch_unaligned(den + ahead, voxels);
      const int kz = plane - row.size / 2;
      for (int b = 0; b < used; ++b) {
        const std::size_t at = row.offset(first + b, plane);
        const int count = row.voxels_from(first + b);
        Floats factor = splat(row.scale);
        if (divisor != nullptr) {
          factor = divisor_values(*divisor, load_first(den + at, count), row.distance_sq(first + b, kz), row.scale);
        }
        const Block value = num != nullptr ? load_pairs(num + 2 * at, count) : Block{load_first(den + at, count), {}};
        columns.buffer(b)[fft.index(kz)] = value * factor;
      }
    }
    for (int b = 0; b < used; ++b) fft.run(columns.buffer(b));
    columns.write(row.planes, -1);
  }
}

RECFOURIER_INLINE std::size_t normal_offset(const PlaneShape& shape, int row, int block) {
  return (static_cast<std::size_t>(row) * shape.blocks + block) * shape.fft.size * kLanes;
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
      float* out = normal + normal_offset(stack.shape, row_index, first + b);
      for (int plane = 0; plane < row.size; ++plane) {
        const int kz = plane - row.size / 2;
        store(out + plane * kLanes, data[fft.position(kz)].re);
      }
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

inline void filter_row(const PlaneStack& stack, int row_index, const float* filter, const ShellDivisor* divisor,
                       const float* offset, float* scratch) {
  const Fft fft(stack.shape.fft, scratch);
  const GridRow row(stack, row_index);
  for (int first = 0; first < stack.shape.blocks; first += kChunkBlocks) {
    const Columns back(fft, fft.free_blocks(), first, stack.shape.blocks);
    int used = back.count();
    for (; used > 0 && row.outside(first + used - 1, divisor); --used) {
      clear(back.buffer(used - 1), back.buffer(used - 1) + row.size);
    }
    const Columns forward(fft, back.buffer(kChunkBlocks), first, first + used);
    forward.read(row.planes);
    forward.transform(row.planes.first, row.planes.count);
    for (int plane = 0; plane < row.size; ++plane) {
      const int kz = plane - row.size / 2;
      if (divisor != nullptr) {
        prefetch_unaligned(filter + row.offset(first, smaller(plane + 2 * kPlanesAhead, row.size - 1)),
                           smaller(used * kLanes, row.voxels_from(first)));
      }
      for (int b = 0; b < used; ++b) {
        const int block = first + b;
        Floats factor;
        if (divisor != nullptr) {
          const Floats den = load_first(filter + row.offset(block, plane), row.voxels_from(block));
          factor = divisor_values(*divisor, den, row.distance_sq(block, kz), row.scale);
        } else {
          const float* normal = filter + normal_offset(stack.shape, row_index, block) + plane * kLanes;
          prefetch(normal + 2 * kPlanesAhead * kLineFloats, 1);
          factor = row.scale * (load(normal) + shell_values(offset, row.distance_sq(block, kz)));
        }
        back.buffer(b)[fft.index(kz)] = forward.buffer(b)[fft.position(kz)] * factor;
      }
    }
    for (int b = 0; b < used; ++b) fft.run(back.buffer(b));
    back.write(row.planes, -1);
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

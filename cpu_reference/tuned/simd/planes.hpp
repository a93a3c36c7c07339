#pragma once

// Padded 2-D transforms that skip the rows that are zero and the columns that are not kept.

#include "cpu_reference/tuned/simd/fft.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

inline constexpr int kChunkBlocks = kChunkColumns / kLanes;

RECFOURIER_INLINE int wrap(int k, int size) { return k < 0 ? k + size : k; }

/// Rows of blocks in memory, which stand for the coordinates from `first` up.
template <class T>
struct Rows {
  T* data;
  std::size_t stride;
  int first;
  int count;

  T* row(int i) const { return data + i * stride; }
};

template <class T>
Rows<T> centred_rows(T* data, std::size_t stride, int count) {
  return {data, stride, -(count / 2), count};
}

/// Zeroes the points of a transform's input that lie outside `count` coordinates from `first` <= 0.
RECFOURIER_INLINE void pad(Block* data, int size, int first, int count) {
  clear(data + first + count, data + first + size);
}

/// Adjacent blocks of columns, each copied to a buffer of its own to be transformed.
class Columns {
 public:
  Columns(const FftTables& fft, Block* buffers, int first_block, int end_block)
      : fft_(fft), buffers_(buffers), first_(first_block), count_(smaller(end_block - first_block, kChunkBlocks)) {}

  int count() const { return count_; }
  /// One spare block keeps the buffers out of each other's cache sets.
  Block* buffer(int i) const { return buffers_ + i * (fft_.buffer_blocks + 1); }

  template <class T>
  void read(const Rows<T>& rows) const {
    for (int b = 0; b < count_; ++b) pad(buffer(b), fft_.size, rows.first, rows.count);
    for (int i = 0; i < rows.count; ++i) {
      fetch_ahead(rows, i);
      const Block* from = rows.row(i) + first_;
      const int at = wrap(rows.first + i, fft_.size);
      for (int b = 0; b < count_; ++b) buffer(b)[at] = from[b];
    }
  }

  void transform_all() const {
    for (int b = 0; b < count_; ++b) transform(fft_, buffer(b));
  }

  /// `direction` is 1 for the forward transform and -1 for the inverse.
  void write(const Rows<Block>& rows, int direction) const {
    for (int i = 0; i < rows.count; ++i) {
      fetch_ahead(rows, i);
      Block* to = rows.row(i) + first_;
      const int at = fft_.position[wrap(direction * (rows.first + i), fft_.size)];
      for (int b = 0; b < count_; ++b) to[b] = buffer(b)[at];
    }
  }

 private:
  template <class T>
  RECFOURIER_INLINE void fetch_ahead(const Rows<T>& rows, int i) const {
    constexpr int kRowsAhead = 6;
    if (i + kRowsAhead >= rows.count) return;
    prefetch(reinterpret_cast<const float*>(rows.row(i + kRowsAhead) + first_), count_ * 2 * kLanes);
  }

  const FftTables fft_;
  Block* buffers_;
  int first_;
  int count_;
};

inline void transform_columns(const PlaneShape& shape, const Rows<const Block>& in, const Rows<Block>& out,
                              int direction, Block* buffers) {
  for (int block = 0; block < shape.blocks; block += kChunkBlocks) {
    const Columns columns(shape.fft, buffers, block, shape.blocks);
    columns.read(in);
    columns.transform_all();
    columns.write(out, direction);
  }
}

/// Transposes kLanes vectors from one list of places to another.
template <class Get, class Put>
RECFOURIER_INLINE void transpose(Get get, Put put) {
  Floats rows[kLanes];
  RECFOURIER_UNROLL
  for (int i = 0; i < kLanes; ++i) rows[i] = get(i);
  transpose(rows);
  RECFOURIER_UNROLL
  for (int i = 0; i < kLanes; ++i) put(i, rows[i]);
}

RECFOURIER_INLINE Floats& part_of(Block& block, int part) { return part == 0 ? block.re : block.im; }

// Two real rows A and B, kLanes apart, go through one complex transform as Z = A + iB.

inline void forward_rows(const PlaneShape& shape, const float* real, float background, Block* out, Block* data) {
  const FftTables& fft = shape.fft;
  const int box = shape.box;
  for (int y0 = 0; y0 < box; y0 += 2 * kLanes) {
    pad(data, fft.size, -(box / 2), box);
    for (int part = 0; part < 2; ++part) {
      const int y = y0 + part * kLanes;
      for (int x = 0; x < box; x += kLanes) {
        transpose(
            [&](int i) { return y + i < box ? load_first(real + (y + i) * box + x, box - x) - background : Floats{}; },
            [&](int i, Floats column) {
              if (x + i < box) part_of(data[wrap(x + i - box / 2, fft.size)], part) = column;
            });
      }
    }
    transform(fft, data);
    for (int block = 0; block < shape.blocks; ++block) {
      Block spectra[2][kLanes];
      for (int i = 0; i < kLanes; ++i) {
        const int k = smaller(block * kLanes + i, fft.size / 2);
        const Block plus = data[fft.position[k]] * 0.5F;
        const Block minus = data[fft.position[wrap(-k, fft.size)]] * 0.5F;
        spectra[0][i] = {plus.re + minus.re, plus.im - minus.im};
        spectra[1][i] = {plus.im + minus.im, minus.re - plus.re};
      }
      for (int piece = 0; piece < 4; ++piece) {
        const int y = y0 + piece / 2 * kLanes;
        transpose([&](int i) { return part_of(spectra[piece / 2][i], piece % 2); },
                  [&](int i, Floats row) {
                    if (y + i < box) part_of(out[(y + i) * shape.blocks + block], piece % 2) = row;
                  });
      }
    }
  }
}

inline void inverse_rows(const PlaneShape& shape, Block* in, float* real, Block* data) {
  const FftTables& fft = shape.fft;
  const int box = shape.box;
  for (int y0 = 0; y0 < box; y0 += 2 * kLanes) {
    for (int block = 0; block < shape.blocks; ++block) {
      Block spectra[2][kLanes];
      for (int piece = 0; piece < 4; ++piece) {
        const int y = y0 + piece / 2 * kLanes;
        transpose(
            [&](int i) { return y + i < box ? part_of(in[(y + i) * shape.blocks + block], piece % 2) : Floats{}; },
            [&](int i, Floats column) { part_of(spectra[piece / 2][i], piece % 2) = column; });
      }
      for (int i = 0, k = block * kLanes; i < kLanes && 2 * k <= fft.size; ++i, ++k) {
        const Block a = spectra[0][i];
        const Block b = spectra[1][i];
        if (k == 0 || 2 * k == fft.size) {
          data[k] = {a.re, b.re};
        } else {
          data[k] = {a.re - b.im, a.im + b.re};
          data[fft.size - k] = {a.re + b.im, b.re - a.im};
        }
      }
    }
    transform(fft, data);
    for (int part = 0; part < 2; ++part) {
      const int y = y0 + part * kLanes;
      for (int x = 0; x < box; x += kLanes) {
        transpose(
            [&](int i) { return part_of(data[fft.position[wrap(box / 2 - smaller(x + i, box - 1), fft.size)]], part); },
            [&](int i, Floats row) {
              if (y + i < box) store_first(real + (y + i) * box + x, row, box - x);
            });
      }
    }
  }
}

// Scratch holds the plane that is transformed in x only, and then the buffers.

inline void forward_plane(const PlaneShape& shape, const float* real, float background, float* spectrum,
                          float* scratch) {
  Block* half_done = as_blocks(scratch);
  Block* buffers = half_done + shape.box * shape.blocks;
  forward_rows(shape, real, background, half_done, buffers);
  transform_columns(shape, centred_rows<const Block>(half_done, shape.blocks, shape.box),
                    centred_rows(as_blocks(spectrum), shape.blocks, shape.rows), 1, buffers);
}

inline void inverse_plane(const PlaneShape& shape, const float* spectrum, float* real, float* scratch) {
  Block* half_done = as_blocks(scratch);
  Block* buffers = half_done + shape.box * shape.blocks;
  transform_columns(shape, centred_rows(as_blocks(spectrum), shape.blocks, shape.rows),
                    centred_rows(half_done, shape.blocks, shape.box), -1, buffers);
  inverse_rows(shape, half_done, real, buffers);
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

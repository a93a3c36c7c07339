#pragma once

// Padded 2-D transforms that skip the rows that are zero and the columns that are not kept.

#include "cpu/simd/fft.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

inline constexpr int kChunkBlocks = kChunkColumns / kLanes;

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

/// Adjacent blocks of columns, each in a buffer of its own to be transformed.
class Columns {
 public:
  Columns(const Fft& fft, Block* buffers, int first_block, int end_block)
      : fft_(fft), buffers_(buffers), first_(first_block), count_(smaller(end_block - first_block, kChunkBlocks)) {}

  int count() const { return count_; }
  Block* buffer(int i) const { return buffers_ + i * fft_.column_blocks(); }

  /// Leaves the other coordinates as they are.
  template <class T>
  void read(const Rows<T>& rows) const {
    for (int i = 0; i < rows.count; ++i) {
      fetch_ahead(rows, i);
      const Block* from = rows.row(i) + first_;
      const int at = fft_.index(rows.first + i);
      for (int b = 0; b < count_; ++b) buffer(b)[at] = from[b];
    }
  }

  /// Of `count` coordinates from `first`, with zeros for the others.
  void transform(int first, int count) const {
    for (int b = 0; b < count_; ++b) fft_.run_padded(buffer(b), first, count);
  }

  /// `direction` is 1 for the forward transform and -1 for the inverse.
  void write(const Rows<Block>& rows, int direction) const {
    for (int i = 0; i < rows.count; ++i) {
      fetch_ahead(rows, i);
      Block* to = rows.row(i) + first_;
      const int at = fft_.position(direction * (rows.first + i));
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

  const Fft fft_;
  Block* buffers_;
  int first_;
  int count_;
};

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

/// Leaves the input of the columns' transforms, with y at y mod `column_period`. `Whole` says that no vector crosses
/// the box's centre or its edge. The pixels are halved, since A's transform is (Z(k) + conj Z(-k)) / 2.
template <bool Whole>
void transform_rows(const PlaneShape shape, const Fft fft, const float* real, float background, int column_period,
                    Block* columns) {
  const int box = shape.box;
  const auto inside = [&](int i) { return Whole || i < box; };
  const auto index = [&](int first, int i, int period) {
    const auto wrapped = [&](int coordinate) {
      return std::ptrdiff_t{coordinate < 0 ? coordinate + period : coordinate};
    };
    return Whole ? wrapped(first - box / 2) + i : wrapped(first + i - box / 2);
  };
  Block* data = fft.free_blocks();
  for (int y0 = 0; y0 < box; y0 += 2 * kLanes) {
    for (int part = 0; part < 2; ++part) {
      const int y = y0 + part * kLanes;
      for (int x = 0; x < box; x += kLanes) {
        transpose(
            [&](int i) {
              return inside(y + i)
                         ? 0.5F * load_first(real + (y + i) * box + x, Whole ? kLanes : box - x) - 0.5F * background
                         : Floats{};
            },
            [&](int i, Floats column) {
              if (inside(x + i)) part_of(data[index(x, i, fft.tables.size)], part) = column;
            });
      }
    }
    fft.run_padded(data, -(box / 2), box);
    for (int block = 0; block < shape.blocks; ++block) {
      Block spectra[2][kLanes];
      for (int i = 0; i < kLanes; ++i) {
        const int k = smaller(block * kLanes + i, fft.tables.size / 2);
        const Block plus = data[fft.position(k)];
        const Block minus = data[fft.position(-k)];
        spectra[0][i] = {plus.re + minus.re, plus.im - minus.im};
        spectra[1][i] = {plus.im + minus.im, minus.re - plus.re};
      }
      Block* column = columns + block * fft.column_blocks();
      for (int piece = 0; piece < 4; ++piece) {
        const int y = y0 + piece / 2 * kLanes;
        transpose([&](int i) { return part_of(spectra[piece / 2][i], piece % 2); },
                  [&](int i, Floats row) {
                    if (inside(y + i)) part_of(column[index(y, i, column_period)], piece % 2) = row;
                  });
      }
    }
  }
}

inline void forward_rows(const PlaneShape& shape, const Fft& fft, const float* real, float background,
                         int column_period, Block* columns) {
  (shape.box % (2 * kLanes) == 0 ? transform_rows<true> : transform_rows<false>)(shape, fft, real, background,
                                                                                 column_period, columns);
}

inline void inverse_rows(const PlaneShape shape, const Fft fft, Block* columns, float* real) {
  const int box = shape.box;
  const int size = fft.tables.size;
  const auto place = [&](int i) { return fft.position(box / 2 - smaller(i, box - 1)); };
  Block* data = fft.free_blocks();
  for (int y0 = 0; y0 < box; y0 += 2 * kLanes) {
    for (int block = 0; block < shape.blocks; ++block) {
      Block* column = columns + block * fft.column_blocks();
      Block spectra[2][kLanes];
      for (int piece = 0; piece < 4; ++piece) {
        const int y = y0 + piece / 2 * kLanes;
        transpose([&](int i) { return part_of(column[place(y + i)], piece % 2); },
                  [&](int i, Floats values) { part_of(spectra[piece / 2][i], piece % 2) = values; });
      }
      for (int i = 0, k = block * kLanes; i < kLanes && 2 * k <= size; ++i, ++k) {
        const Block a = spectra[0][i];
        const Block b = spectra[1][i];
        if (k == 0 || 2 * k == size) {
          data[k] = {a.re, b.re};
        } else {
          data[k] = {a.re - b.im, a.im + b.re};
          data[size - k] = {a.re + b.im, b.re - a.im};
        }
      }
    }
    fft.run(data);
    for (int part = 0; part < 2; ++part) {
      const int y = y0 + part * kLanes;
      for (int x = 0; x < box; x += kLanes) {
        transpose([&](int i) { return part_of(data[place(x + i)], part); },
                  [&](int i, Floats row) {
                    if (y + i < box) store_first(real + (y + i) * box + x, row, box - x);
                  });
      }
    }
  }
}

inline void forward_image(const ImageShape& image_shape, const float* real, float background, float* columns,
                          float* scratch) {
  const ImageShape shape = image_shape;  // A copy that no store can alias.
  const int box = shape.plane.box;
  const Fft fft(shape.plane.fft, scratch);
  const Fft sheet_fft(shape.sheet_fft, scratch);
  forward_rows(shape.plane, fft, real, background, shape.sheet_fft.size, as_blocks(columns));
  for (int block = 0; block < shape.plane.blocks; ++block) {
    Block* column = as_blocks(columns) + block * fft.column_blocks();
    if (shape.turns == nullptr) {
      fft.run_padded(column, -(box / 2), box);
      continue;
    }
    // The odd frequencies of a column that is padded twice are the transform of the bare column times exp(-2πi y / P).
    for (int sheet = block < shape.odd_blocks ? 1 : 0; sheet >= 0; --sheet) {
      const SheetTurn* turns = shape.turns + sheet * box;
      const auto turned = [=](std::ptrdiff_t i) __attribute__((always_inline)) {
        return times(column[i], splat_pair(turns[i].re), splat_pair(turns[i].im));
      };
      sheet_fft.run_from(turned, column + sheet * box);
    }
  }
}

// After the transform's own part, scratch holds a buffer for rows, and then one for each block of columns.

inline void forward_plane(const PlaneShape& shape, const float* real, float background, float* spectrum,
                          float* scratch) {
  const Fft fft(shape.fft, scratch);
  Block* buffers = fft.free_blocks() + fft.column_blocks();
  forward_rows(shape, fft, real, background, shape.fft.size, buffers);
  for (int block = 0; block < shape.blocks; block += kChunkBlocks) {
    const Columns columns(fft, buffers + block * fft.column_blocks(), block, shape.blocks);
    columns.transform(-(shape.box / 2), shape.box);
    columns.write(centred_rows(as_blocks(spectrum), shape.blocks, shape.rows), 1);
  }
}

inline void inverse_plane(const PlaneShape& shape, const float* spectrum, float* real, float* scratch) {
  const Fft fft(shape.fft, scratch);
  Block* buffers = fft.free_blocks() + fft.column_blocks();
  const Rows<const Block> rows = centred_rows(as_blocks(spectrum), shape.blocks, shape.rows);
  for (int block = 0; block < shape.blocks; block += kChunkBlocks) {
    const Columns columns(fft, buffers + block * fft.column_blocks(), block, shape.blocks);
    columns.read(rows);
    columns.transform(rows.first, rows.count);
  }
  inverse_rows(shape, fft, buffers, real);
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

#pragma once

// The transforms of a cpu::Sheet. After the Fft's own part, scratch holds a buffer for rows and one for each block of
// columns.

#include "cpu/maps/map_kernels.hpp"
#include "cpu/simd/planes.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

RECFOURIER_INLINE Block* sheet_column(const Fft& fft, int block) {
  return fft.free_blocks() + (block + 1) * fft.column_blocks();
}

/// Frequency k of the real lines A and B, from the transform of A + iB.
RECFOURIER_INLINE void separate(const Fft& fft, const Block* data, int k, Block& a, Block& b) {
  const Block plus = data[fft.position(k)] * 0.5F;
  const Block minus = data[fft.position(-k)] * 0.5F;
  a = {plus.re + minus.re, plus.im - minus.im};
  b = {plus.im + minus.im, minus.re - plus.re};
}

inline void set_row(const FftTables& tables, float* scratch, int row, const float* pairs, int columns) {
  const Fft fft(tables, scratch);
  Block* to = sheet_column(fft, 0) + row;
  for (int x = 0; x < columns; x += kLanes, to += fft.column_blocks()) {
    *to = pairs != nullptr ? load_pairs(pairs + 2 * x, columns - x) : Block{};
  }
}

inline void transform_sheet(const FftTables& tables, float* scratch, int columns) {
  const Fft fft(tables, scratch);
  for (int block = 0; block * kLanes < columns; ++block) fft.run(sheet_column(fft, block));
}

inline void get_row(const FftTables& tables, float* scratch, int frequency, float* pairs, int columns) {
  const Fft fft(tables, scratch);
  const Block* from = sheet_column(fft, 0) + fft.position(frequency);
  for (int x = 0; x < columns; x += kLanes, from += fft.column_blocks()) {
    store_first(pairs + 2 * x, zip<0>(from->re, from->im), 2 * (columns - x));
    store_first(pairs + 2 * x + kLanes, zip<1>(from->re, from->im), 2 * (columns - x) - kLanes);
  }
}

inline void set_from_strip(const FftTables& tables, float* scratch, const Strip& rows) {
  const Fft fft(tables, scratch);
  const Strip strip = rows;
  const int size = fft.tables.size;
  Block* data = fft.free_blocks();
  for (int y0 = 0; y0 < strip.count; y0 += 2 * kLanes) {
    for (int x = 0; x < size; x += kLanes) {
      for (int part = 0, y = y0; part < 2; ++part, y += kLanes) {
        transpose([&](int i) { return y + i < strip.count ? load(strip.data + (y + i) * strip.stride + x) : Floats{}; },
                  [&](int i, Floats values) {
                    if (x + i < size) part_of(data[x + i], part) = values;
                  });
      }
    }
    fft.run(data);
    for (int k = 0; 2 * k <= size; k += kLanes) {
      Block pair[2][kLanes];
      for (int i = 0; i < kLanes; ++i) separate(fft, data, smaller(k + i, size / 2), pair[0][i], pair[1][i]);
      Block* column = sheet_column(fft, k / kLanes) + strip.first;
      for (int piece = 0; piece < 4; ++piece) {
        const int y = y0 + piece / 2 * kLanes;
        transpose([&](int i) { return part_of(pair[piece / 2][i], piece % 2); },
                  [&](int i, Floats values) {
                    if (y + i < strip.count) part_of(column[y + i], piece % 2) = values;
                  });
      }
    }
  }
}

inline void get_into_strip(const FftTables& tables, float* scratch, const Strip& rows, int columns) {
  const Fft fft(tables, scratch);
  const Strip strip = rows;
  const int size = fft.tables.size;
  const auto place = [&](int i) { return fft.position(-smaller(i, size - 1)); };
  Block* data = fft.free_blocks();
  for (int y0 = 0; y0 < strip.count; y0 += 2 * kLanes) {
    clear(data + columns, data + size + 1 - columns);
    for (int first = 0; first < columns; first += kLanes) {
      Block* column = sheet_column(fft, first / kLanes);
      Block pair[2][kLanes];
      for (int piece = 0; piece < 4; ++piece) {
        const int y = strip.first + y0 + piece / 2 * kLanes;
        transpose([&](int i) { return part_of(column[place(y + i)], piece % 2); },
                  [&](int i, Floats values) { part_of(pair[piece / 2][i], piece % 2) = values; });
      }
      for (int k = first; k < smaller(first + kLanes, columns); ++k) {
        const Block& a = pair[0][k - first];
        const Block& b = pair[1][k - first];
        if (k == 0 || 2 * k == size) {
          data[k] = {a.re, b.re};
          continue;
        }
        data[k] = {a.re - b.im, a.im + b.re};
        data[size - k] = {a.re + b.im, b.re - a.im};
      }
    }
    fft.run(data);
    for (int x = 0; x < size; x += kLanes) {
      for (int part = 0, y = y0; part < 2; ++part, y += kLanes) {
        transpose([&](int i) { return part_of(data[place(x + i)], part); },
                  [&](int i, Floats values) { store(strip.data + (y + i) * strip.stride + x, values); });
      }
    }
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

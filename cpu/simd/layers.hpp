#pragma once

// The map's padded transform and its inverse, by way of Layers, with the finish's filters applied between them.

#include "cpu/simd/planes.hpp"
#include "cpu/simd/shells.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// Lines along z through kLayerChunk adjacent voxels of a plane. Two vectors of them, A and B, go through one complex
/// transform as Z = A + iB.
class LineChunk {
 public:
  LineChunk(const Layers& layers, int chunk, float* scratch)
      : layers_(layers),
        fft_(layers.fft, scratch),
        first_(chunk * kLayerChunk),
        voxels_(smaller(layers.box * layers.box - first_, kLayerChunk)),
        blocks_((voxels_ + 2 * kLanes - 1) / (2 * kLanes)) {}

  void split(const float* volume) const {
    for (int z = 0; z < layers_.box; ++z) {
      prefetch_unaligned(volume + offset(smaller(z + kAhead, layers_.box - 1)), voxels_);
      for (int b = 0; b < blocks_; ++b) line(b)[z] = load_block(volume + offset(z), b) * 0.5F;
    }
    for (int b = 0; b < blocks_; ++b) fft_.analyze(line(b), layers_.box, spectrum(b));
    for_each_layer([](const Block& plus, const Block& minus, float* re, float* im, int b) {
      as_blocks(re)[b] = plus + minus;
      as_blocks(im)[b] = {plus.im - minus.im, minus.re - plus.re};
    });
  }

  void join(float* volume) const {
    for_each_layer([&](Block& plus, Block& minus, const float* re, const float* im, int b) {
      // Where kz is -kz, the layer is real.
      const Block turned = &plus == &minus ? Block{} : load_block(im, b);
      cross(load_block(re, b), turned, minus, plus);
    });
    for (int b = 0; b < blocks_; ++b) fft_.synthesize(spectrum(b), line(b), layers_.box);
    for (int z = 0; z < layers_.box; ++z) {
      prefetch_unaligned(volume + offset(smaller(z + kAhead, layers_.box - 1)), voxels_);
      for (int b = 0; b < blocks_; ++b) {
        float* to = volume + offset(z) + 2 * b * kLanes;
        const int count = voxels_ - 2 * b * kLanes;
        store_first(to, line(b)[z].re, count);
        store_first(to + kLanes, line(b)[z].im, count - kLanes);
      }
    }
  }

 private:
  static constexpr int kAhead = 4;

  std::size_t offset(int z) const { return static_cast<std::size_t>(z) * layers_.box * layers_.box + first_; }
  Block* spectrum(int block) const { return fft_.free_blocks() + 2 * block * fft_.column_blocks(); }
  Block* line(int block) const { return spectrum(block) + fft_.column_blocks(); }

  RECFOURIER_INLINE Block load_block(const float* chunk, int block) const {
    const int at = 2 * block * kLanes;
    return {load_first(chunk + at, voxels_ - at), load_first(chunk + at + kLanes, voxels_ - at - kLanes)};
  }

  /// Calls use(Z(kz), Z(-kz), the chunk in the layer's real part, in its imaginary part, the block).
  template <class Use>
  RECFOURIER_INLINE void for_each_layer(Use use) const {
    const int size = fft_.tables.size;
    const auto part = [&](int index) { return layers_.data + index * layers_.part_floats + first_; };
    for (int kz = 0; 2 * kz <= size; ++kz) {
      for (int i = 0; i < 2; ++i) prefetch(part(2 * smaller(kz + kAhead, size / 2) + i), voxels_);
      const int plus = fft_.position(kz);
      const int minus = fft_.position(-kz);
      for (int b = 0; b < blocks_; ++b) use(spectrum(b)[plus], spectrum(b)[minus], part(2 * kz), part(2 * kz + 1), b);
    }
  }

  const Layers layers_;
  const Fft fft_;
  const int first_;
  const int voxels_;
  const int blocks_;
};

inline void split_lines(const Layers& layers, int chunk, const float* volume, float* scratch) {
  LineChunk(layers, chunk, scratch).split(volume);
}

inline void join_lines(const Layers& layers, int chunk, float* volume, float* scratch) {
  LineChunk(layers, chunk, scratch).join(volume);
}

/// One of the Layers on its way to the plane kz of the grid and back. In between it is transformed along x, and held
/// as columns of kLanes adjacent kx.
class Layer {
 public:
  Layer(const Layers& layers, int kz, const ShellFactor& factor, float* scratch)
      : fft_(layers.fft, scratch),
        factor_(factor),
        size_(layers.fft.size),
        box_(layers.box),
        kz_(kz),
        parts_{layers.data + 2 * kz * layers.part_floats, layers.data + (2 * kz + 1) * layers.part_floats},
        spectrum_(fft_.free_blocks()),
        line_(spectrum_ + fft_.column_blocks()),
        column_blocks_((box_ + kLanes - 1) / kLanes * kLanes + kSpareBlocks) {}

  /// The sums hold kx >= 0, so the rest of the plane is the conjugate of what lies at the opposite place.
  struct Column {
    Block* blocks;  ///< By y.
    int sign;       ///< Of its kx. The sums hold its frequencies times this.
    int first;      ///< |kx| in the first lane.
    int count;
    bool is_zero;  ///< For the factor.
  };

  /// Calls use(column) for those that the factor does not clear.
  template <class Use>
  RECFOURIER_INLINE void for_each_column(Use use) const {
    for_every_column([&](const Column& column) __attribute__((always_inline)) {
      if (!column.is_zero) use(column);
    });
  }

  /// Calls use(its transform along y, the same voxels' offset in the sums, the factor there) for every ky.
  template <class Use>
  RECFOURIER_INLINE void for_each_row(const Column column, Use use) const {
    const ShellFactor factor = factor_;  // Copies that no store can alias.
    const Fft fft = fft_;
    Block* const spectrum = spectrum_;
    const int size = size_;
    const auto scale = static_cast<float>(1 / (1.0 * size * size * size));
    const std::ptrdiff_t length = size / 2 + 1;
    const std::size_t middle =
        (std::size_t{1} * ((column.sign * kz_ + size / 2) % size) * size + size / 2) * length + column.first;
    const Ints kx = lane_numbers() + column.first;
    const Ints across_sq = kx * kx + kz_ * kz_;
    const int room_sq = factor.radius_sq - kz_ * kz_ - column.first * column.first;
    for (int ky = 0; 2 * ky <= size; ++ky) {
      if (ky * ky > room_sq) {
        spectrum[fft.position(ky)] = Block{};
        spectrum[fft.position(-ky)] = Block{};
        continue;
      }
      const RowFactor rows(factor, across_sq + ky * ky, scale);
      const auto visit = [&](int row) __attribute__((always_inline)) {
        const std::size_t at = middle + row * length;
        if (factor.values != nullptr) fetch_next_column(factor.values + at, 1);
        use(spectrum[fft.position(column.sign * row)], at, rows.of(at, column.count));
      };
      visit(-ky);
      if (ky > 0 && 2 * ky < size) visit(ky);
    }
  }

  /// For a grid with `floats` in each voxel.
  static RECFOURIER_INLINE void fetch_next_column(const float* voxels, int floats) {
    for (int i = 0; i < floats * kLanes; i += kLineFloats) prefetch(voxels + 2 * floats * kLanes - 1 - i, 1);
  }

  void analyze(const Column& column) const { fft_.analyze(column.blocks, box_, spectrum_); }
  void synthesize(const Column& column) const { fft_.synthesize(spectrum_, column.blocks, box_); }

  void analyze_rows() const {
    for (int y = 0; y < box_; y += kLanes) {
      for (int part = 0; part < 2; ++part) {
        for (int x = 0; x < box_; x += kLanes) {
          const float* from = parts_[part] + y * box_ + x;
          if (y + kLanes < box_) prefetch(parts_[part] + (y + kLanes) * box_ + x * kLanes, kLanes * kLanes);
          transpose([&](int i) { return load(from + i * box_); },
                    [&](int i, Floats values) { part_of(line_[x + i], part) = values; });
        }
      }
      fft_.analyze(line_, box_, spectrum_);
      for_each_column([&](const Column& column) __attribute__((always_inline)) {
        const Block* from[kLanes];
        for (int i = 0; i < kLanes; ++i) from[i] = frequency(column, smaller(i, column.count - 1));
        for (int part = 0; part < 2; ++part) {
          transpose([&](int i) { return part == 0 ? from[i]->re : from[i]->im; },
                    [&](int i, Floats values) { part_of(column.blocks[y + i], part) = values; });
        }
      });
    }
  }

  void synthesize_rows() const {
    for (int y = 0; y < box_; y += kLanes) {
      for_every_column([&](const Column& column) __attribute__((always_inline)) {
        Block unused;
        Block* to[kLanes];
        for (int i = 0; i < kLanes; ++i) to[i] = i < column.count ? frequency(column, i) : &unused;
        for (int i = 0; column.is_zero && i < kLanes; ++i) *to[i] = Block{};
        for (int part = 0; !column.is_zero && part < 2; ++part) {
          transpose([&](int i) { return part_of(column.blocks[y + i], part); },
                    [&](int i, Floats values) { part_of(*to[i], part) = values; });
        }
      });
      fft_.synthesize(spectrum_, line_, box_);
      for (int part = 0; part < 2; ++part) {
        // A vector may run on into the next row, which is written after it.
        for (int x = (box_ - 1) / kLanes * kLanes; x >= 0; x -= kLanes) {
          float* to = parts_[part] + y * box_ + x;
          transpose([&](int i) { return part_of(line_[x + i], part); },
                    [&](int i, Floats values) { store(to + i * box_, values); });
        }
      }
    }
  }

 private:
  template <class Use>
  RECFOURIER_INLINE void for_every_column(Use use) const {
    Block* blocks = line_ + column_blocks_;
    for (int sign = 1; sign >= -1; sign -= 2) {
      const int end = sign > 0 ? size_ - size_ / 2 : size_ / 2 + 1;
      for (int first = sign > 0 ? 0 : 1; first < end; first += kLanes, blocks += column_blocks_)
        use(Column{blocks, sign, first, smaller(end - first, kLanes), first * first + kz_ * kz_ > factor_.radius_sq});
    }
  }

  Block* frequency(const Column& column, int lane) const {
    return spectrum_ + fft_.position(column.sign * (column.first + lane));
  }

  const Fft fft_;
  const ShellFactor factor_;
  const int size_;
  const int box_;
  const int kz_;
  float* const parts_[2];
  Block* const spectrum_;
  Block* const line_;
  const std::ptrdiff_t column_blocks_;
};

inline void synthesize_layer(const Layers& layers, int kz, const float* num, const ShellFactor& factor,
                             float* scratch) {
  const Layer layer(layers, kz, factor, scratch);
  layer.for_each_column([&](const Layer::Column& column) {
    const auto sign = static_cast<float>(column.sign);
    layer.for_each_row(
        column,
        [ num, sign, count = column.count ](Block & value, std::size_t at, Floats gain) __attribute__((always_inline)) {
          Layer::fetch_next_column(num + 2 * at, 2);
          const Block held = load_pairs(num + 2 * at, count);
          value = {held.re * gain, held.im * (gain * sign)};
        });
    layer.synthesize(column);
  });
  layer.synthesize_rows();
}

inline void filter_layer(const Layers& layers, int kz, const ShellFactor& factor, float* scratch) {
  const Layer layer(layers, kz, factor, scratch);
  layer.analyze_rows();
  layer.for_each_column([&](const Layer::Column& column) {
    layer.analyze(column);
    layer.for_each_row(column, [](Block& value, std::size_t /*at*/, Floats gain) { value = value * gain; });
    layer.synthesize(column);
  });
  layer.synthesize_rows();
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

#pragma once

// A map's transform, and central slices of it. The formulas are in core/views.hpp.

#include "cpu/simd/samples.hpp"
#include "cpu/simd/volume.hpp"
#include "recfourier/core/projector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

// A voxel lies at along_x(kx) + along_y(ky) + kLayerFloats · along_z(kz), for numbers or vectors of them.

template <class Int>
RECFOURIER_INLINE Int along_x(Int kx) {
  const Int line = (kx + 1) / MapSpectrum::kLineStarts;
  return line * MapSpectrum::kPageFloats + 2 * (kx + 1 - line * MapSpectrum::kLineStarts);
}

static_assert(MapSpectrum::kPageEdge == 8);

template <class Int>
RECFOURIER_INLINE Int along_y(const MapSpectrum& spectrum, Int ky) {
  const Int i = ky + spectrum.extent;
  return (i >> 3) * spectrum.row_floats + (i & 7) * MapSpectrum::kLineFloats;
}

template <class Int>
RECFOURIER_INLINE Int along_z(const MapSpectrum& spectrum, Int kz) {
  const Int i = kz + spectrum.extent;
  return (i >> 3) * spectrum.plane_layers + (i & 7);
}

RECFOURIER_INLINE float* layer_at(const MapSpectrum& spectrum, int layer) {
  return spectrum.data + std::ptrdiff_t{layer} * MapSpectrum::kLayerFloats;
}

RECFOURIER_INLINE void store_voxel(const MapSpectrum& spectrum, int kx, int ky, int kz, float re, float im) {
  float* to = layer_at(spectrum, along_z(spectrum, kz)) + along_y(spectrum, ky) + along_x(kx);
  to[0] = re;
  to[1] = im;
  if (kx + 1 < MapSpectrum::kLineStarts || (kx + 1) % MapSpectrum::kLineStarts >= 2) return;
  to += 2 * MapSpectrum::kLineStarts - MapSpectrum::kPageFloats;
  to[0] = re;
  to[1] = im;
}

inline void spectrum_row(const PlaneStack& stack, int row_index, const MapSpectrum& spectrum, float* scratch) {
  const GridRow row(stack, row_index);
  const int reach = (row.size - 1) / 2;
  for_each_analyzed(stack, row, scratch, [&](int block, int kz, const Block& value) {
    if (kz < -reach) return;
    const int kx = block * kLanes;
    for (int lane = 0; lane < smaller(kLanes, reach + 1 - kx); ++lane) {
      store_voxel(spectrum, kx + lane, row.ky, kz, value.re[lane], value.im[lane]);
    }
    if (kx == 0) store_voxel(spectrum, -1, -row.ky, -kz, value.re[1], -value.im[1]);
  });
}

/// Where a block of samples lies in the half of the spectrum that is held, and what they take from there.
struct __attribute__((may_alias)) Taps {
  Ints layers[3];   ///< For each kz.
  Ints offsets[3];  ///< For each ky, with the lowest kx.
  Floats weights[3][3];
  Floats sign;  ///< -1 where the sample is the conjugate of what lies at the opposite place.
};

/// Four complex numbers along kx, of which a sample needs three.
using Run = float __attribute__((vector_size(8 * sizeof(float))));
inline constexpr int kRunFloats = 8;

static_assert(4 * sizeof(Taps) + kLanes * sizeof(Run) <= sizeof(float) * kLanes * kSliceScratchFloats);

/// Reads a slice row by row. The voxels are seldom in the cache, so those of the next row are fetched meanwhile.
template <bool Plain, int Bands>
class SliceReader {
 public:
  SliceReader(const SampleSource& source, const View& view, const MapSpectrum& spectrum, int blocks, float* scratch)
      : source_(source),
        view_(view),
        spectrum_(spectrum),
        blocks_(blocks),
        taps_(reinterpret_cast<Taps*>(scratch)),
        runs_(reinterpret_cast<float*>(taps_ + 2 * Bands * blocks)) {}

  void read(Block* slice) const {
    const int reach = source_.rule.reach;
    locate_row(-reach);
    for (int py = -reach; py <= reach; ++py, slice += blocks_) {
      const int count = samples_in(py);
      const int used = (count + kLanes - 1) / kLanes;
      locate_row(py + 1);
      for (int band = 0; band < Bands; ++band) {
        const Taps* taps = taps_of(py, band);
        const Taps* next = taps_of(py + 1, band);
        for (int block = 0; block < used; ++block) add_up_runs(taps[block], next[block], runs_of(block));
        for (int block = 0; block < used; ++block) {
          const Block value = times(interpolated(taps[block], runs_of(block)), transfer(block, py, count, band));
          slice[block] = band == 0 ? value : slice[block] + value;
        }
      }
      clear(slice + used, slice + blocks_);
    }
  }

 private:
  int samples_in(int py) const {
    const int left_sq = source_.terms.radius_sq - py * py;
    return left_sq < 0 ? 0 : smaller(static_cast<int>(__builtin_sqrt(left_sq)), source_.rule.reach) + 1;
  }
  Taps* taps_of(int py, int band) const { return taps_ + ((py & 1) * Bands + band) * blocks_; }
  float* runs_of(int block) const { return runs_ + block * kLanes * kRunFloats; }
  static Floats columns_of(int block) { return to_floats(lane_numbers() + block * kLanes); }

  void locate_row(int py) const {
    const int count = larger(samples_in(py), samples_in(py - 1));
    for (int band = 0; band < Bands; ++band) {
      for (int block = 0; block * kLanes < count; ++block) {
        // Lanes past the row's end repeat its last sample, whose voxels are fetched anyway.
        const Floats x = smaller(columns_of(block), splat(static_cast<float>(count - 1)));
        locate(x, splat(static_cast<float>(py)), band, taps_of(py, band)[block]);
      }
    }
  }

  RECFOURIER_INLINE void locate(Floats x, Floats y, int band, Taps& taps) const {
    constexpr auto kGamma = static_cast<float>(kSplineGamma);
    constexpr auto kTie = static_cast<float>(kSplineTieVoxels);
    const Floats limit = splat(static_cast<float>(spectrum_.extent - 1));
    Ints lowest[3];
    Floats sign{};
    RECFOURIER_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      Floats q = x * view_.along_x[axis] + y * view_.along_y[axis];
      if (Bands == 2) q += frequency_sq(source_.terms, x, y) * (band == 0 ? view_.bend[axis] : -view_.bend[axis]);
      if (axis == 0) sign = q < 0 ? splat(-1) : splat(1);
      q = larger(smaller(q * sign, limit), -limit);
      const Floats nearest = rounded(q < 0 ? q + kTie : q - kTie);
      const Floats t = q - nearest;
      lowest[axis] = truncated(nearest) - 1;
      taps.weights[axis][0] = 0.5F * (0.5F - t) * (0.5F - t) + kGamma;
      taps.weights[axis][1] = (0.75F - 2 * kGamma) - t * t;
      taps.weights[axis][2] = 0.5F * (0.5F + t) * (0.5F + t) + kGamma;
    }
    taps.sign = sign;
    RECFOURIER_UNROLL
    for (int i = 0; i < 3; ++i) {
      taps.layers[i] = along_z(spectrum_, lowest[2] + i);
      taps.offsets[i] = along_y(spectrum_, lowest[1] + i) + along_x(lowest[0]);
    }
  }

  /// Interpolates along ky and kz, a sample at a time.
  RECFOURIER_INLINE void add_up_runs(const Taps& taps, const Taps& next, float* runs) const {
    for (int lane = 0; lane < kLanes; ++lane) {
      Run total{};
      RECFOURIER_UNROLL
      for (int z = 0; z < 3; ++z) {
        const float* layer = layer_at(spectrum_, taps.layers[z][lane]);
        const float* ahead = layer_at(spectrum_, next.layers[z][lane]);
        Run in_plane{};
        RECFOURIER_UNROLL
        for (int y = 0; y < 3; ++y) {
          __builtin_prefetch(ahead + next.offsets[y][lane]);
          Run values;
          __builtin_memcpy(&values, layer + taps.offsets[y][lane], sizeof values);
          in_plane = y == 0 ? values * taps.weights[1][y][lane] : in_plane + values * taps.weights[1][y][lane];
        }
        total = z == 0 ? in_plane * taps.weights[2][z][lane] : total + in_plane * taps.weights[2][z][lane];
      }
      __builtin_memcpy(runs + lane * kRunFloats, &total, sizeof total);
    }
  }

  /// And along kx, a block at a time.
  static RECFOURIER_INLINE Block interpolated(const Taps& taps, const float* runs) {
    Floats parts[kMaxLanes];
    RECFOURIER_UNROLL
    for (int first = 0; first < kRunFloats; first += kLanes) {
      transpose([&](int lane) { return load(runs + lane * kRunFloats + first); },
                [&](int i, Floats part) { parts[first + i] = part; });
    }
    const Floats* along_x = taps.weights[0];
    return {parts[0] * along_x[0] + parts[2] * along_x[1] + parts[4] * along_x[2],
            (parts[1] * along_x[0] + parts[3] * along_x[1] + parts[5] * along_x[2]) * taps.sign};
  }

  RECFOURIER_INLINE Block transfer(int block, int py, int count, int band) const {
    const SpectrumTerms& terms = source_.terms;
    const Floats x = columns_of(block);
    const Floats y = splat(static_cast<float>(py));
    const Floats kept = x < static_cast<float>(count) ? splat(1) : Floats{};
    Samples unit{.value = {splat(1), Floats{}},
                 .gain = kept * terms.value_scale,
                 .phase_turns = x * terms.shift_x_turns + y * terms.shift_y_turns,
                 .weight = kept};
    if (source_.rule.ctf == CtfMode::weighted) {
      apply_ctf<Plain>(source_, x, y, unit);
      if (!Plain && source_.optics->premultiplied) unit.gain *= unit.weight;
    }
    const Block turned = phase_factor(-unit.phase_turns) * unit.gain;
    return Bands == 1 ? turned : times(turned, unit.value.re, band == 0 ? -unit.value.im : unit.value.im);
  }

  // Copies, so that no store can alias them.
  const SampleSource source_;
  const View view_;
  const MapSpectrum spectrum_;
  const int blocks_;
  Taps* const taps_;
  float* const runs_;
};

inline void read_slice(const SampleSource& source, const View& view, const MapSpectrum& spectrum,
                       const PlaneShape& shape, float* slice, float* scratch) {
  if (source.terms.plain) {
    SliceReader<true, 1>(source, view, spectrum, shape.blocks, scratch).read(as_blocks(slice));
  } else if (source.terms.side_band == 0) {
    SliceReader<false, 1>(source, view, spectrum, shape.blocks, scratch).read(as_blocks(slice));
  } else {
    SliceReader<false, 2>(source, view, spectrum, shape.blocks, scratch).read(as_blocks(slice));
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

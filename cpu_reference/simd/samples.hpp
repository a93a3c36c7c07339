#pragma once

// The vectorised twin of core/samples.hpp.

#include "recfourier/cpu_reference/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

inline double masked_sum(const float* pixels, const float* mask, std::size_t count) {
  double totals[kMaxLanes] = {};
  for (std::size_t first = 0; first < count; first += kMaxLanes) {
#pragma omp simd
    for (int i = 0; i < kMaxLanes; ++i) totals[i] += pixels[first + i] * mask[first + i];
  }
  double total = 0;
  for (const double part : totals) total += part;
  return total;
}

/// sin(2π turns) for at most a quarter of a turn, by Taylor's series. Good to 1e-7.
RECFOURIER_INLINE Floats small_sine(Floats turns) {
  const Floats angle = turns * 6.28318530718F;
  const Floats square = angle * angle;
  Floats sum = square * (-1.0F / 39916800) + 1.0F / 362880;
  sum = sum * square - 1.0F / 5040;
  sum = sum * square + 1.0F / 120;
  sum = sum * square - 1.0F / 6;
  return sum * square * angle + angle;
}

RECFOURIER_INLINE Floats sine(Floats turns) {
  const Floats near = turns - rounded(turns);
  return small_sine(larger(smaller(near, 0.5F - near), -0.5F - near));
}

RECFOURIER_INLINE Floats cosine(Floats turns) { return small_sine(0.25F - magnitude(turns - rounded(turns))); }

/// Good to 2e-7, beside what rounding x costs. Saturates at 2^±126.
RECFOURIER_INLINE Floats exponential(Floats x) {
  const Floats power = larger(smaller(x * 1.44269504089F, splat(126)), splat(-126));
  const Floats whole = rounded(power);
  const Floats rest = (power - whole) * 0.69314718056F;
  Floats sum = splat(1);
  RECFOURIER_UNROLL
  for (int n = 6; n > 0; --n) sum = sum * (rest * (1.0F / static_cast<float>(n))) + 1;
  return sum * reinterpret_cast<Floats>((truncated(whole) + 127) << 23);
}

/// Four floats from each of a part's rows.
RECFOURIER_INLINE Floats load_rows(const float* const* rows, int offset) {
#if RECFOURIER_LANES == 4
  return load(rows[0] + offset);
#else
  const auto two_rows = [&](int i) { return _mm256_loadu2_m128(rows[i + 1] + offset, rows[i] + offset); };
#if RECFOURIER_LANES == 8
  return two_rows(0);
#else
  return _mm512_insertf32x8(_mm512_maskz_broadcast_f32x8(0xFF, two_rows(0)), two_rows(2), 1);
#endif
#endif
}

RECFOURIER_INLINE Floats plain_ctf(const SpectrumTerms& t, Floats x, Floats y) {
  const Floats k2 = (t.k2_xx * x + t.k2_xy * y) * x + t.k2_yy * y * y;
  const Floats chi_turns = t.chi_0 + t.chi_4 * k2 * k2 + (t.chi_xx * x + t.chi_xy * y) * x + t.chi_yy * y * y;
  const Floats c = t.ctf.scale * sine(chi_turns);
  return t.decay_angstrom2 == 0 ? c : c * exponential(t.decay_angstrom2 * k2);
}

inline void plain_samples(const SampleRule& rule, const SpectrumTerms& spectrum_terms, const PlaneShape& shape,
                          const float* transform, const Tiles& tiles, float* values, float* weights) {
  const SpectrumTerms terms = spectrum_terms;  // A copy that no store can alias.
  for (int tile_row = 0; tile_row < 2 * tiles.half_rows; ++tile_row) {
    const int py = (tile_row - tiles.half_rows) * kTileEdge;
    const float* rows[kTileEdge];
    for (int i = 0; i < kTileEdge; ++i) {
      // A row past the transform has no density, so any other can stand in for it.
      const int row = larger(smaller(py + i + shape.rows / 2, shape.rows - 1), 0);
      rows[i] = transform + static_cast<std::size_t>(row) * shape.blocks * 2 * kLanes;
    }
    for (int tile = tiles.row_start[tile_row], px = 0; tile < tiles.row_start[tile_row + 1]; ++tile, px += kTileEdge) {
      const int offset = px / kLanes * 2 * kLanes + px % kLanes;
      RECFOURIER_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const Floats x = part_columns() + static_cast<float>(px);
        const Floats y = part_rows(part) + static_cast<float>(py);
        const int at = tile * kTileSamples + part * kLanes;
        const Floats density = load(tiles.density + at);
        Floats gain = density * terms.value_scale;
        if (rule.ctf == CtfMode::weighted) {
          const Floats c = plain_ctf(terms, x, y);
          gain *= rule.phase_flipped ? magnitude(c) : c;
          stream(weights + at, density * c * c);
        }
        const Floats turns = x * terms.shift_x_turns + y * terms.shift_y_turns;
        const float* const* own_rows = rows + part * kLanes / kTileEdge;
        const Block coefficient{load_rows(own_rows, offset), load_rows(own_rows, offset + kLanes)};
        const Block value = times(coefficient, gain * cosine(turns), -gain * sine(turns));
        stream(values + at + tile * kTileSamples, value.re);
        stream(values + at + (tile + 1) * kTileSamples, value.im);
      }
    }
  }
  finish_streaming();
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

#pragma once

// The shortest forward transforms, in registers.

#include "cpu/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

inline constexpr float kHalfRoot2 = 0.70710678118654752F;

/// a - ib and a + ib.
RECFOURIER_INLINE void cross(Block a, Block b, Block& minus, Block& plus) {
  minus = {a.re + b.im, a.im - b.re};
  plus = {a.re - b.im, a.im + b.re};
}

RECFOURIER_INLINE void butterfly4(Block a, Block b, Block c, Block d, Block* out, int stride) {
  out[0] = (a + c) + (b + d);
  out[2 * stride] = (a + c) - (b + d);
  cross(a - c, b - d, out[stride], out[3 * stride]);
}

/// `sums` and `differences` are those of the points t and t + 4.
RECFOURIER_INLINE void butterfly8(const Block (&sums)[4], const Block (&differences)[4], Block (&y)[8]) {
  butterfly4(sums[0], sums[1], sums[2], sums[3], y, 2);
  const Block b = differences[1];
  const Block d = differences[3];
  Block even[2];
  cross(differences[0], differences[2], even[0], even[1]);
  const Block b_turned{b.re + b.im, b.im - b.re};  // √2 b exp(-iπ/4)
  const Block d_turned{d.re - d.im, d.re + d.im};  // -√2 d exp(-3iπ/4)
  const Block odd = (b_turned - d_turned) * kHalfRoot2;
  y[1] = even[0] + odd;
  y[5] = even[0] - odd;
  cross(even[1], (b_turned + d_turned) * kHalfRoot2, y[3], y[7]);
}

/// Four butterflies of the points 4 apart, and four of their results.
template <bool Padded>
RECFOURIER_INLINE void butterfly16(const Block (&x)[16], Block (&y)[16]) {
  constexpr float kCosine = 0.92387953251128674F;  // Of π / 8.
  constexpr float kSine = 0.38268343236508977F;
  Block z[4][4];
  RECFOURIER_UNROLL
  for (int t = 0; t < 4; ++t) {
    if constexpr (Padded) {
      z[t][0] = x[t] + x[t + 12];
      z[t][2] = x[t] - x[t + 12];
      cross(x[t], x[t + 12], z[t][3], z[t][1]);
    } else {
      butterfly4(x[t], x[t + 4], x[t + 8], x[t + 12], z[t], 1);
    }
  }
  // z[t][k] is multiplied by exp(-2πi t k / 16).
  const auto eighth = [](Block a) { return Block{a.re + a.im, a.im - a.re} * kHalfRoot2; };
  const auto three_eighths = [](Block a) { return Block{(a.im - a.re) * kHalfRoot2, (a.re + a.im) * -kHalfRoot2}; };
  butterfly4(z[0][0], z[1][0], z[2][0], z[3][0], y, 4);
  butterfly4(z[0][1], times(z[1][1], kCosine, -kSine), eighth(z[2][1]), times(z[3][1], kSine, -kCosine), y + 1, 4);
  butterfly4(z[0][2], eighth(z[1][2]), {z[2][2].im, -z[2][2].re}, three_eighths(z[3][2]), y + 2, 4);
  butterfly4(z[0][3], times(z[1][3], kSine, -kCosine), three_eighths(z[2][3]), times(z[3][3], -kCosine, kSine), y + 3,
             4);
}

/// With `Padded`, the middle half of x counts as zero.
template <int Radix, bool Padded>
RECFOURIER_INLINE void butterfly(const Block (&x)[Radix], Block (&y)[Radix], const float* roots) {
  if constexpr (Radix == 16) {
    butterfly16<Padded>(x, y);
  } else if constexpr (Padded) {
    static_assert(Radix == 8);
    butterfly8({x[0], x[1], x[6], x[7]}, {x[0], x[1], -x[6], -x[7]}, y);
  } else if constexpr (Radix == 2) {
    y[0] = x[0] + x[1];
    y[1] = x[0] - x[1];
  } else if constexpr (Radix == 4) {
    butterfly4(x[0], x[1], x[2], x[3], y, 1);
  } else if constexpr (Radix == 8) {
    butterfly8({x[0] + x[4], x[1] + x[5], x[2] + x[6], x[3] + x[7]},
               {x[0] - x[4], x[1] - x[5], x[2] - x[6], x[3] - x[7]}, y);
  } else {
    // An odd radix: points t and -t share their cosines and sines.
    constexpr int kHalf = Radix / 2;
    y[0] = x[0];
    RECFOURIER_UNROLL
    for (int k = 1; k <= kHalf; ++k) {
      y[0] = y[0] + (x[k] + x[Radix - k]);
      Block cosines = x[0];
      Block sines{};
      RECFOURIER_UNROLL
      for (int t = 1; t <= kHalf; ++t) {
        const float* root = roots + 2 * (k * t % Radix);
        cosines = cosines + (x[t] + x[Radix - t]) * root[0];
        sines = sines + (x[t] - x[Radix - t]) * root[1];
      }
      cross(cosines, sines, y[Radix - k], y[k]);
    }
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

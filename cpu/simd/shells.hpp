#pragma once

// Factors and totals that go by a voxel's shell, round(|k|).

#include "cpu/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

RECFOURIER_INLINE Ints shells_of(Ints distance_sq) {
  const Ints below = truncated(square_root(to_floats(distance_sq)));
  return below - (distance_sq > below * below + below);  // Exact, where adding 0.5 in float32 is not.
}

/// For adjacent kx, whose shells are at most kLanes - 1 apart.
RECFOURIER_INLINE Floats shell_values(const float* table, Ints shells) {
  return pick(load(table + shells[0]), shells - shells[0]);
}

/// A ShellFactor at kLanes adjacent kx, in the rows that are equally far from the axis.
class RowFactor {
 public:
  RECFOURIER_INLINE RowFactor(const ShellFactor& factor, Ints distance_sq, float scale)
      : factor_(factor),
        scale_(scale),
        shells_(shells_of(distance_sq)),
        least_(distance_sq <= factor.radius_sq ? splat(factor.least_den) : splat(__builtin_inff())) {
    if (factor.offset != nullptr) offset_ = shell_values(factor.offset, shells_);
    if (factor.lift != nullptr) lift_ = shell_values(factor.lift, shells_);
  }

  RECFOURIER_INLINE Ints shells() const { return shells_; }

  /// Times the scale, for `count` voxels from `at`.
  RECFOURIER_INLINE Floats of(std::size_t at, int count) const {
    if (factor_.values == nullptr) return splat(scale_);
    const Floats value = load_first(factor_.values + at, count);
    const Floats total = value + offset_;
    if (!factor_.divides) return scale_ * total;
    const Floats dividend = factor_.lift != nullptr ? (value + lift_) * scale_ : splat(scale_);
    return ((value > least_) & (total >= __FLT_MIN__)) ? dividend / total : Floats{};
  }

 private:
  const ShellFactor& factor_;
  float scale_;
  Ints shells_;
  Floats least_;
  Floats offset_{};
  Floats lift_{};
};

/// Without `Divided`, only den is added up.
template <bool Divided>
void add_plane_totals(const float* num, const ShellFactor divisor, int size, int kz, int shell_count, double* totals) {
  const int reach = (size - 1) / 2;
  const auto row = [&](int y, int z) {
    return (static_cast<std::size_t>(z + size / 2) * size + y + size / 2) * (size / 2 + 1);
  };
  for (int ky = 0; ky <= reach; ++ky) {
    // These four rows cross the same shells. On an axis some of them are one and the same.
    const std::size_t rows[4] = {row(ky, kz), row(-ky, kz), row(ky, -kz), row(-ky, -kz)};
    const double share = (ky == 0 ? 0.5 : 1) * (kz == 0 ? 0.5 : 1);
    const int room_sq = shell_count * (shell_count - 1) - ky * ky - kz * kz;
    const int end = room_sq < 0 ? 0 : smaller(static_cast<int>(__builtin_sqrt(room_sq)), reach) + 1;
    for (int first = 0; first < end; first += kLanes) {
      const Ints kx = lane_numbers() + first;
      const RowFactor factor(divisor, kx * kx + (ky * ky + kz * kz), 1);
      const int count = smaller(end - first, kLanes);
      Doubles four[3] = {};
      RECFOURIER_UNROLL
      for (int i = 0; i < 4; ++i) {
        const std::size_t at = rows[i] + first;
        const std::ptrdiff_t ahead = (i % 2 == 0 ? 2 : -2) * (ky + 2 <= reach ? size / 2 + 1 : 0);
        prefetch(divisor.values + at + ahead, 1);
        const Doubles den = __builtin_convertvector(load_first(divisor.values + at, count), Doubles);
        four[0] += den;
        if constexpr (Divided) {
          prefetch(num + 2 * (at + ahead), 2 * kLanes);
          const Block value = load_pairs(num + 2 * at, count);
          const Doubles q = __builtin_convertvector(factor.of(at, count), Doubles);
          const Doubles re = __builtin_convertvector(value.re, Doubles);
          const Doubles im = __builtin_convertvector(value.im, Doubles);
          four[1] += (re * re + im * im) * q;
          four[2] += den * q * q;
        }
      }
      constexpr int kKinds = Divided ? 3 : 1;
      RECFOURIER_UNROLL
      for (int kind = 0; kind < kKinds; ++kind) {
        four[kind] *= 2 * share;
        if (first == 0) four[kind][0] *= 0.5;  // The others stand for their mirror images too.
      }
      const Ints shells = factor.shells();
      for (int lane = 0; lane < count; ++lane) {
        for (int kind = 0; kind < kKinds; ++kind) totals[3 * shells[lane] + kind] += four[kind][lane];
      }
    }
  }
}

inline void add_shell_totals(const float* num, const ShellFactor& divisor, int size, int kz, int shell_count,
                             double* totals) {
  (divisor.divides ? add_plane_totals<true> : add_plane_totals<false>)(num, divisor, size, kz, shell_count, totals);
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

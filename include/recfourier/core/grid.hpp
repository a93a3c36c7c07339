#pragma once

#include <cstddef>

/// Marks the small formulas that the CPU and the GPU both compile.
#ifdef __CUDACC__
#define RECFOURIER_SHARED __host__ __device__ __forceinline__
#else
#define RECFOURIER_SHARED inline
#endif

namespace recfourier {

/// The layout of the sums: the kx >= 0 half of a P³ Fourier grid, as [kz + P/2][ky + P/2][kx].
/// Voxels with a component beyond reach() exist for even P, and stay zero.
struct Grid {
  int size = 0;  ///< P.

  RECFOURIER_SHARED int centre() const { return size / 2; }
  /// The largest |k| along an axis: |k| < P/2.
  RECFOURIER_SHARED int reach() const { return (size - 1) / 2; }
  RECFOURIER_SHARED int row_length() const { return size / 2 + 1; }
  RECFOURIER_SHARED std::size_t plane_voxels() const { return static_cast<std::size_t>(size) * row_length(); }
  RECFOURIER_SHARED std::size_t voxels() const { return plane_voxels() * size; }
  RECFOURIER_SHARED std::size_t index(int kx, int ky, int kz) const {
    return (static_cast<std::size_t>(kz + centre()) * size + (ky + centre())) * row_length() + kx;
  }
  /// The frequency or coordinate at position i of an FFT's axis, from -floor(P/2) up.
  RECFOURIER_SHARED int unwrap(int i) const { return i > reach() ? i - size : i; }
  /// The inverse of unwrap.
  RECFOURIER_SHARED int wrap(int k) const { return k < 0 ? k + size : k; }
};

/// Consecutive kz planes of a Grid, by their index from 0.
struct PlaneRange {
  int first = 0;
  int count = 0;
};

}  // namespace recfourier

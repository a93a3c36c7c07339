#pragma once

#include <cstddef>
#include <vector>

#include "cpu/kernels.hpp"

namespace recfourier::cpu {

/// The tables for simd/fft.hpp's transforms of one length.
///
/// The backend always has many transforms of one length to do, so it puts one in each SIMD lane. That measures 2 to 5
/// times as fast as FFTW's estimated plans, and FFTW's measured plans would change the last bits from run to run.
class FftPlan {
 public:
  explicit FftPlan(int size);
  FftPlan(const FftPlan&) = delete;
  FftPlan& operator=(const FftPlan&) = delete;

  const FftTables& tables() const { return tables_; }

 private:
  std::vector<int> plan_passes(int length);
  void plan_chirp(int size, int length);

  std::vector<std::vector<float>> factors_;
  std::vector<FftPass> passes_;
  std::vector<int> position_;
  std::vector<int> chirp_position_;
  std::vector<float> chirp_;
  std::vector<float> chirp_spectrum_;
  FftTables tables_{};
};

/// The floats that a PlaneShape's transform takes, with at most this many columns.
std::size_t plane_floats(int rows, int columns, int lanes = kMaxLanes);
/// What Kernels::forward_image() leaves of a box that is padded to `size`.
std::size_t column_floats(int size, int columns);
/// The scratch that it needs, with any instruction set.
std::size_t column_scratch_floats(int size);
/// The scratch for any transform of a plane or a PlaneStack.
std::size_t transform_scratch_floats(int size);
/// Layers::part_floats, which has room for whole vectors of rows and columns.
std::size_t layer_part_floats(int box);
/// The scratch for any transform of Layers.
std::size_t layer_scratch_floats(int size, int box);

}  // namespace recfourier::cpu

#pragma once

#include <limits>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/backend.hpp"
#include "recfourier/core/plan.hpp"

namespace recfourier {

/// The factor 1 / (den + offset[shell]) where |k|² <= radius_sq, den > least_den and the sum is positive; else 0.
/// A voxel's shell is round(|k|), and `offset` has an entry for every shell of the grid, corners included.
struct Divisor {
  std::vector<double> offset;
  int radius_sq = std::numeric_limits<int>::max();
  double least_den = -std::numeric_limits<double>::infinity();
};

/// The volumes of the map's size that the finish works on. Only `map` is used when there is no refinement.
enum class Slot { map, residual, direction, scratch };
inline constexpr int kSlotCount = 4;

/// What a backend supplies for make_map(), over one pair of sums that is already symmetrized and,
/// with --fast, convolved with the blob. IFFT divides by P³, and M crops to the map's box.
/// A `radial` table multiplies the voxel at x by radial[|x|²], with x centred.
class VolumeOps {
 public:
  VolumeOps() = default;
  VolumeOps(const VolumeOps&) = delete;
  VolumeOps& operator=(const VolumeOps&) = delete;
  virtual ~VolumeOps() = default;

  /// For shells 0 to shell_count - 1, the total of den over the whole grid: voxels with kx > 0 count twice.
  virtual std::vector<double> shell_totals(int shell_count) = 0;
  /// out = M IFFT(num · divisor) · radial, or the same without a divisor if it is null.
  virtual void synthesize(const Divisor* divisor, std::span<const double> radial, Slot out) = 0;
  /// Sets T = Re FFT(IFFT(den) · radial) + ridge[shell]. num is not used after this, so T may take its place.
  virtual void prepare_normal(std::span<const double> radial, std::span<const double> ridge) = 0;
  /// out = M IFFT(T · FFT(in)).
  virtual void apply_normal(Slot in, Slot out) = 0;
  /// out = M IFFT(divisor · FFT(in)).
  virtual void divide(const Divisor& divisor, Slot in, Slot out) = 0;
  /// Summed in double, in a fixed order.
  virtual double dot(Slot a, Slot b) = 0;
  /// y = a x + b y. With b = 0, y is not read.
  virtual void combine(double a, Slot x, double b, Slot y) = 0;
};

struct Refinement {
  int steps_kept = 0;
  std::vector<std::string> notices;
};

/// Leaves the plan's map in Slot::map. Throws Error if it is not finite.
Refinement make_map(const Plan& plan, const FinishRequest& request, VolumeOps& ops);

}  // namespace recfourier

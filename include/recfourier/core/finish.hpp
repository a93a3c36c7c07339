#pragma once

#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "recfourier/core/backend.hpp"
#include "recfourier/core/plan.hpp"

namespace recfourier {

inline int shell_of(double distance_sq) { return static_cast<int>(std::lround(std::sqrt(distance_sq))); }

/// The factor 1 / (den + offset[shell]) where |k|² <= radius_sq, den > least_den and the sum is positive; else 0.
/// A voxel's shell is round(|k|), and `offset` has an entry for every shell of the grid, corners included.
struct Divisor {
  std::vector<double> offset;
  int radius_sq = std::numeric_limits<int>::max();
  double least_den = -std::numeric_limits<double>::infinity();
  std::vector<double> lift{};  ///< If there is one, den + lift[shell] takes the place of the 1 above.

  double factor(int distance_sq, double den) const {
    if (distance_sq > radius_sq || !(den > least_den)) return 0;
    const double total = den + offset[shell_of(distance_sq)];
    return total > 0 ? (lift.empty() ? 1 : den + lift[shell_of(distance_sq)]) / total : 0;
  }
};

/// A factor in real space, with x centred: radial[|x|²] · ring[x² + y²]. An empty table stands for 1.
struct SpaceFactor {
  std::vector<double> radial{};
  std::vector<double> ring{};

  double at(int ring_sq, int z) const {
    return (radial.empty() ? 1 : radial[ring_sq + z * z]) * (ring.empty() ? 1 : ring[ring_sq]);
  }
  SpaceFactor divided_by(const SpaceFactor& other) const;
  bool operator==(const SpaceFactor&) const = default;
};

/// Totals over one shell of the whole grid, where voxels with kx > 0 count twice. q is a Divisor's factor.
struct ShellTotals {
  double den = 0;
  double power = 0;     ///< |num|² q
  double variance = 0;  ///< den q²

  RECFOURIER_SHARED void operator+=(const ShellTotals& other) {
    den += other.den;
    power += other.power;
    variance += other.variance;
  }
};

/// The volumes of the map's size that the finish works on. Only `map` is used when there is no refinement.
enum class Slot { map, scratch, search, direction, image };
inline constexpr int kSlotCount = 5;

/// What a backend supplies for make_map(), over the total of a request's pairs of sums. IFFT divides by P³, and M crops
/// to the map's box.
class VolumeOps {
 public:
  VolumeOps() = default;
  VolumeOps(const VolumeOps&) = delete;
  VolumeOps& operator=(const VolumeOps&) = delete;
  virtual ~VolumeOps() = default;

  // These four replace the total. The pairs that it came from stay as they are, if the request keeps them.

  /// num = FFT(IFFT(num) · factor), within the grid's reach.
  virtual void apodise(const SpaceFactor& factor) = 0;
  /// Adds up the copies of core/regrid.hpp.
  virtual void regrid() = 0;
  /// Averages over the plan's grid operators.
  virtual void average() = 0;
  /// Convolves with the plan's blob.
  virtual void convolve() = 0;

  /// For shells 0 to shell_count - 1. Without a divisor, only den is set.
  virtual std::vector<ShellTotals> shell_totals(int shell_count, const Divisor* divisor) = 0;
  /// out = M IFFT(num · divisor) · factor, or the same without a divisor if it is null.
  virtual void synthesize(const Divisor* divisor, const SpaceFactor& factor, Slot out) = 0;
  /// Sets T = Re FFT(IFFT(den) · factor). num is not used after this, so T may take its place.
  virtual void prepare_normal(const SpaceFactor& factor) = 0;
  /// out = M IFFT((T + offset[shell]) · FFT(in)).
  virtual void apply_normal(std::span<const double> offset, Slot in, Slot out) = 0;
  /// out = M IFFT(divisor · FFT(in)).
  virtual void divide(const Divisor& divisor, Slot in, Slot out) = 0;
  /// Summed in double, in a fixed order.
  virtual double dot(Slot a, Slot b) = 0;
  /// y = a x + b y. With b = 0, y is not read.
  virtual void combine(double a, Slot x, double b, Slot y) = 0;
};

/// What the sums that make_map() divides have been multiplied by in real space, for a box of this size inside
/// the padded one: B, or B · B₂ once they are regridded.
SpaceFactor apodisation(const Plan& plan, int box);

/// The first step of make_map(): it leaves sums that hold every copy, spread by the blob.
void complete_sums(const Plan& plan, const FinishRequest& request, VolumeOps& ops);

/// Leaves the plan's map in Slot::map. Throws Error if it is not finite.
Convergence make_map(const Plan& plan, const FinishRequest& request, VolumeOps& ops);

}  // namespace recfourier

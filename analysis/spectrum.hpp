#pragma once

// Transforms of whole maps, and sums over their shells. Every thread runs the same serial code, and sums are added
// in the order of their planes, so no bit depends on the number of threads.

#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "recfourier/analysis/fsc.hpp"
#include "recfourier/core/grid.hpp"
#include "recfourier/core/host_array.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/core/volume.hpp"
#include "recfourier/cpu/map_transforms.hpp"

namespace recfourier::analysis {

using Complex = std::complex<float>;

inline const float* row_of(const Volume& map, int y, int z) {
  return &map.voxels[(static_cast<std::size_t>(z) * map.box + y) * map.box];
}

/// The part of a map's transform with 0 <= kx <= reach, as [z][y][kx] in the FFT's order. It is not divided by box³.
class Spectrum {
 public:
  explicit Spectrum(int box) : Spectrum(box, box / 2) {}
  Spectrum(int box, int reach);
  static std::size_t bytes(int box, int reach);

  int box() const { return box_; }
  Complex* row(int y, int z) { return &values_[z * plane_length_ + static_cast<std::size_t>(y) * row_length_]; }
  const Complex* row(int y, int z) const {
    return &values_[z * plane_length_ + static_cast<std::size_t>(y) * row_length_];
  }

 private:
  int box_;
  int row_length_;
  std::size_t plane_length_;
  HostArray<Complex> values_;
};

/// Makes the first `columns` values of a row of a spectrum from those of another.
using Filter = std::function<void(int y, int z, const Complex* from, Complex* to, int columns)>;
/// Multiplies by gains[|k|²], and by 0 beyond them.
Filter radial_filter(int box, std::vector<float> gains);
/// Turns every coefficient at |k| >= first_shell by a uniform phase that depends only on k and `seed`.
Filter random_phases(int box, int first_shell, int seed);

/// What a forward transform gives: every value, or only those of shell_table(), which leaves the corners undefined.
enum class Extent { whole, shells };

/// A mask, and in each of its planes the first y and the end of the rows that are not all 0. Transforms skip the rest.
struct BoundedMask {
  /// The volume must outlive it.
  BoundedMask(const Volume& mask, int threads);

  const Volume* volume;
  std::vector<std::pair<int, int>> rows;
};

/// Maps and spectra enter and leave a row at a time, so that products, filters and statistics need neither a volume nor
/// a pass through memory of their own. One thread handles all the rows of a map's plane, in order.
class Transform {
 public:
  using RowVisitor = std::function<void(int y, int z, float* row)>;
  /// The first y and the end of those rows of a plane that are wanted.
  using RowRange = std::function<std::pair<int, int>(int z)>;

  Transform(int box, int threads);
  static std::size_t bytes(int box, int threads);

  int threads() const { return static_cast<int>(sheets_.size()); }

  /// The spectrum must have the full reach.
  void forward(const RowVisitor& fill, Spectrum& spectrum, Extent extent, const RowRange& nonzero = {});
  void forward(const Volume& map, Spectrum& spectrum, Faces faces = Faces::kept, Extent extent = Extent::whole);
  /// Of the two maps' product, with Extent::shells.
  void forward(const Volume& map, const BoundedMask& mask, Spectrum& spectrum, Faces faces);

  /// A spectrum, filtered unless the filter is empty, and taken to be 0 where a component of k exceeds `reach`.
  struct Band {
    const Spectrum* spectrum;
    int reach;
    Filter filter{};
  };
  /// Gives box³ times the map. `work` needs the band's reach, may be the band's own spectrum, and is left undefined.
  void inverse(const Band& band, Spectrum& work, const RowVisitor& take, const RowRange& wanted = {});
  Volume inverse(const Band& band, Spectrum& work, double voxel_angstrom);
  /// The same, without a filter and in place.
  void inverse(Spectrum& spectrum, int reach, const RowVisitor& take) { inverse({&spectrum, reach}, spectrum, take); }
  Volume inverse(Spectrum& spectrum, int reach, double voxel_angstrom) {
    return inverse({&spectrum, reach}, spectrum, voxel_angstrom);
  }
  /// Becomes the transform of its filtered map times `mask`, with Extent::shells.
  void multiply(Spectrum& spectrum, const Filter& filter, const BoundedMask& mask, Faces faces);

 private:
  using Direction = cpu::Sheet::Direction;
  using Rows = std::vector<std::pair<int, int>>;  ///< A RowRange's, for each plane.

  Rows rows_of(const RowRange& range) const;
  /// How many values of a spectrum's row the extent has.
  int columns_of(Extent extent, int y, int z) const;
  void inverse_along_z(const Band& band, const Rows& wanted, Spectrum& to);
  void forward_along_z(const Rows& nonzero, Extent extent, Spectrum& spectrum);
  void inverse_along_y(const Spectrum& spectrum, int z, int reach, cpu::Sheet& sheet) const;
  /// The sheet's rows outside `nonzero` need not be set.
  void forward_along_y(cpu::Sheet& sheet, int z, std::pair<int, int> nonzero, Extent extent, Spectrum& spectrum) const;

  int box_;
  std::vector<std::array<cpu::Sheet, 2>> sheets_;  ///< For each thread. Only multiply() uses the second.
};

/// The spectrum under radial_filter(), as far as that reaches.
Transform::Band radial_band(const Spectrum& spectrum, std::vector<float> gains);

/// ky² + kz² of a row.
inline int row_radius_sq(int box, int y, int z) {
  const Grid grid{box};
  return grid.unwrap(y) * grid.unwrap(y) + grid.unwrap(z) * grid.unwrap(z);
}

/// How many kx >= 0 of such a row have |k|² < end_sq.
inline int columns_within(int end_sq, int yz_sq) {
  return yz_sq < end_sq ? static_cast<int>(std::sqrt(end_sq - 1 - yz_sq)) + 1 : 0;
}

/// round(|k|) by |k|², up to the last that rounds to box / 2.
std::vector<int> shell_table(int box);
/// n(i): the voxels of each shell with kx >= 0.
std::vector<double> shell_sizes(int box);

/// L(cutoff): a raised cosine from 1 at cutoff - 1 to 0 at cutoff + 1.
double low_pass(double radius, int cutoff_shell);

struct CrossPower {
  double cross = 0;
  double power_a = 0;
  double power_b = 0;

  void add(const CrossPower& other, double weight = 1) {
    cross += weight * other.cross;
    power_a += weight * other.power_a;
    power_b += weight * other.power_b;
  }
  /// 0 if either has no power.
  double correlation() const;
};

inline CrossPower cross_power(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() + a.imag() * b.imag(), a.real() * a.real() + a.imag() * a.imag(),
          b.real() * b.real() + b.imag() * b.imag()};
}

/// As in RELION, each stored voxel counts once.
std::vector<CrossPower> shell_cross_power(const Spectrum& a, const Spectrum& b, int threads);
std::vector<double> correlations(std::span<const CrossPower> shells);
/// By shell. It is 1 in shell 0, as in RELION, and 0 beyond `last_shell`.
std::vector<double> fsc_of(std::span<const CrossPower> shells, int last_shell);

}  // namespace recfourier::analysis

#pragma once

// Transforms of whole maps, and sums over their shells. Every thread runs the same serial plans, and sums are added
// in the order of their planes, so no bit depends on the number of threads.

#include <complex>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "recfourier/analysis/fsc.hpp"
#include "recfourier/core/fft.hpp"
#include "recfourier/core/grid.hpp"
#include "recfourier/core/host_array.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/core/volume.hpp"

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
  Complex* row(int y, int z) { return &values_[(static_cast<std::size_t>(z) * box_ + y) * row_length_]; }
  const Complex* row(int y, int z) const { return &values_[(static_cast<std::size_t>(z) * box_ + y) * row_length_]; }

 private:
  int box_;
  int row_length_;
  HostArray<Complex> values_;
};

/// Maps enter and leave a row at a time, so that products and statistics need no volume of their own.
/// One thread handles all the rows of a plane, in order.
class Transform {
 public:
  using RowVisitor = std::function<void(int y, int z, float* row)>;

  Transform(int box, int threads);
  static std::size_t bytes(int box, int threads);

  int threads() const { return threads_; }

  /// The spectrum must have the full reach.
  void forward(const RowVisitor& fill, Spectrum& spectrum);
  void forward(const Volume& map, Spectrum& spectrum, Faces faces = Faces::kept);
  /// Of the two maps' product.
  void forward(const Volume& map, const Volume& mask, Spectrum& spectrum, Faces faces);
  /// Gives box³ times the map, and leaves the spectrum undefined. It must be 0 beyond the radius `reach`.
  void inverse(Spectrum& spectrum, int reach, const RowVisitor& take);
  Volume inverse(Spectrum& spectrum, int reach, double voxel_angstrom);
  /// Becomes the transform of its map times `mask`.
  void multiply(Spectrum& spectrum, const Volume& mask, Faces faces);

 private:
  Complex* sheet(int worker) { return &sheets_[static_cast<std::size_t>(worker) * box_ * row_length_]; }
  float* plane(int worker) { return &planes_[static_cast<std::size_t>(worker) * box_ * 2 * row_length_]; }
  void transform_columns(const FloatFftPlan& plan, Complex* values, int reach) const;
  void along_z(const FloatFftPlan& plan, Spectrum& spectrum, int reach);
  void plane_forward(Spectrum& spectrum, int z, int worker);
  void plane_inverse(Spectrum& spectrum, int z, int reach, int worker);
  void visit_plane(const RowVisitor& visit, int z, int worker);

  int box_;
  int row_length_;
  int threads_;
  HostArray<Complex> sheets_;
  HostArray<float> planes_;
  FloatFftPlan rows_forward_;
  FloatFftPlan rows_inverse_;
  FloatFftPlan columns_forward_;
  FloatFftPlan columns_inverse_;
};

/// ky² + kz² of a row.
inline int row_radius_sq(int box, int y, int z) {
  const Grid grid{box};
  return grid.unwrap(y) * grid.unwrap(y) + grid.unwrap(z) * grid.unwrap(z);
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

/// Adds plane z to bins[bin_of[|k|²]], for every |k|² in the table. As in RELION, each stored voxel counts once.
void add_cross_power(const Spectrum& a, const Spectrum& b, int z, std::span<const int> bin_of,
                     std::span<CrossPower> bins);
std::vector<CrossPower> shell_cross_power(const Spectrum& a, const Spectrum& b, int threads);
std::vector<double> correlations(std::span<const CrossPower> shells);
/// By shell. It is 1 in shell 0, as in RELION, and 0 beyond `last_shell`.
std::vector<double> fsc_of(std::span<const CrossPower> shells, int last_shell);

/// Turns every coefficient at |k| >= first_shell by a uniform phase that depends only on k and `seed`.
void randomize_phases(Spectrum& spectrum, int first_shell, int seed, int threads);

}  // namespace recfourier::analysis

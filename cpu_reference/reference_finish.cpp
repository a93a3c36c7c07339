#include "cpu_reference/reference_finish.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "recfourier/core/fft.hpp"
#include "recfourier/core/finish.hpp"
#include "recfourier/core/regrid.hpp"

namespace recfourier::reference {
namespace {

using Complex = std::complex<double>;
using Voxel = std::array<int, 3>;

int length_sq(const Voxel& k) { return k[0] * k[0] + k[1] * k[1] + k[2] * k[2]; }
int shell(const Voxel& k) { return shell_of(length_sq(k)); }

/// Calls visit(k) for every voxel of the box with low <= k <= high.
template <class Visit>
void for_box(const Voxel& low, const Voxel& high, Visit visit) {
  for (int z = low[2]; z <= high[2]; ++z) {
    for (int y = low[1]; y <= high[1]; ++y) {
      for (int x = low[0]; x <= high[0]; ++x) visit(Voxel{x, y, z});
    }
  }
}

/// Calls visit(x) for the centred coordinates of a cube, in memory order.
template <class Visit>
void for_cube(int size, Visit visit) {
  const int low = -(size / 2);
  const int high = (size - 1) / 2;
  for_box({low, low, low}, {high, high, high}, visit);
}

/// A weighted neighbour of a voxel.
struct Term {
  Voxel k;
  double factor;
  Complex phase = 1;  ///< Multiplies num.
};

/// Sums whose voxel k is Σ factor · sums(term.k) over terms(k), with the other half of the grid taken as Hermitian.
template <class Terms>
ExactSums combine_voxels(Grid grid, const ExactSums& sums, Terms terms) {
  const int reach = grid.reach();
  ExactSums result(grid.voxels());
  for_box({0, -reach, -reach}, {reach, reach, reach}, [&](const Voxel& k) {
    const std::size_t to = grid.index(k[0], k[1], k[2]);
    terms(k, [&](const Term& term) {
      const auto [x, y, z] = term.k;
      if (std::max({std::abs(x), std::abs(y), std::abs(z)}) > reach) return;
      const std::size_t from = x < 0 ? grid.index(-x, -y, -z) : grid.index(x, y, z);
      result.num[to] += term.factor * term.phase * (x < 0 ? std::conj(sums.num[from]) : sums.num[from]);
      result.den[to] += term.factor * sums.den[from];
    });
  });
  return result;
}

ExactSums averaged(Grid grid, const ExactSums& sums, const std::vector<SignedPermutation>& operators) {
  return combine_voxels(grid, sums, [&](const Voxel& k, auto add) {
    for (const SignedPermutation& g : operators) {
      add({{g.sign[0] * k[g.axis[0]], g.sign[1] * k[g.axis[1]], g.sign[2] * k[g.axis[2]]},
           1.0 / static_cast<double>(operators.size())});
    }
  });
}

ExactSums convolved(Grid grid, const ExactSums& sums, const Blob& blob) {
  const int radius = static_cast<int>(blob.shape().radius_voxels);
  std::vector<Term> offsets;
  for_cube(2 * radius + 1, [&](const Voxel& d) { offsets.push_back({d, blob.value(length_sq(d))}); });
  return combine_voxels(grid, sums, [&](const Voxel& k, auto add) {
    for (const Term& d : offsets) add({{k[0] + d.k[0], k[1] + d.k[1], k[2] + d.k[2]}, d.factor});
  });
}

/// Every voxel j is a sample at rotation · j, which the second blob spreads.
ExactSums regridded(const Plan& plan, const ExactSums& sums) {
  const SecondBlob blob(plan);
  const std::vector<Copy> copies = symmetry_copies(plan, plan.symmetry().coset_operators);
  return combine_voxels(plan.grid(), sums, [&, radius_sq = regrid_radius_sq(plan)](const Voxel& k, auto add) {
    if (length_sq(k) > radius_sq) return;
    for (const Copy& copy : copies) {
      const Vector3 q = multiply(transpose(copy.rotation), Vector3{1.0 * k[0], 1.0 * k[1], 1.0 * k[2]});
      const auto corner = [&](double offset) {
        const auto whole = [&](int axis) { return static_cast<int>(std::floor(q[axis] + offset)); };
        return Voxel{whole(0), whole(1), whole(2)};
      };
      for_box(corner(1 - kRegridRadiusVoxels), corner(kRegridRadiusVoxels), [&](const Voxel& j) {
        const Vector3 d{j[0] - q[0], j[1] - q[1], j[2] - q[2]};
        const double b = blob.value(d);
        const double turns = copy.rotation[2][2] * j[2] * copy.rise_voxels / plan.grid().size;
        if (b != 0) add({j, b, turns == 0 ? 1 : std::polar(1.0, -2 * std::numbers::pi * turns)});
      });
    }
  });
}

class ExactOps final : public VolumeOps {
 public:
  ExactOps(const Plan& plan, ExactSums sums)
      : plan_(plan),
        grid_(plan.grid()),
        box_(plan.map_box()),
        sums_(std::move(sums)),
        spectrum_(grid_.voxels()),
        space_(std::size_t{1} * grid_.size * grid_.size * grid_.size) {
    const int n = grid_.size;
    auto* spectrum = reinterpret_cast<fftw_complex*>(spectrum_.data());
    forward_ = make_fft_plan([&] { return fftw_plan_dft_r2c_3d(n, n, n, space_.data(), spectrum, FFTW_ESTIMATE); });
    inverse_ = make_fft_plan([&] { return fftw_plan_dft_c2r_3d(n, n, n, spectrum, space_.data(), FFTW_ESTIMATE); });
    for (auto& volume : slots_) volume.resize(std::size_t{1} * box_ * box_ * box_);
  }

  std::vector<double>& slot(Slot name) { return slots_[static_cast<int>(name)]; }

  void apodise(const SpaceFactor& factor) override {
    for_spectrum([&](const Voxel&, std::size_t i, Complex& f) { f = sums_.num[i]; });
    scale_in_real_space(factor);
    for_spectrum([&](const Voxel& k, std::size_t i, Complex& f) {
      sums_.num[i] = std::max({k[0], -k[1], -k[2]}) <= grid_.reach() ? f : 0;
    });
  }

  void regrid() override { sums_ = regridded(plan_, sums_); }
  void average() override { sums_ = averaged(grid_, sums_, plan_.symmetry().grid_operators); }
  void convolve() override { sums_ = convolved(grid_, sums_, plan_.blob()); }

  std::vector<ShellTotals> shell_totals(int shell_count, const Divisor* divisor) override {
    std::vector<ShellTotals> totals(shell_count);
    for_spectrum([&](const Voxel& k, std::size_t i, Complex&) {
      if (shell(k) >= shell_count) return;
      const double count = k[0] > 0 ? 2 : 1;
      const double q = divisor != nullptr ? this->factor(*divisor, k, i) : 0;
      totals[shell(k)] += {count * sums_.den[i], count * std::norm(sums_.num[i]) * q, count * sums_.den[i] * q * q};
    });
    return totals;
  }

  void synthesize(const Divisor* divisor, const SpaceFactor& factor, Slot out) override {
    for_spectrum([&](const Voxel& k, std::size_t i, Complex& f) {
      f = sums_.num[i] * (divisor != nullptr ? this->factor(*divisor, k, i) : 1);
    });
    inverse_and_crop(out);
    double* voxel = slot(out).data();
    for_cube(box_, [&](const Voxel& x) { *voxel++ *= factor.at(x[0] * x[0] + x[1] * x[1], x[2]); });
  }

  void prepare_normal(const SpaceFactor& factor) override {
    for_spectrum([&](const Voxel&, std::size_t i, Complex& f) { f = sums_.den[i]; });
    scale_in_real_space(factor);
    transfer_.resize(grid_.voxels());
    for_spectrum([&](const Voxel&, std::size_t i, Complex& f) { transfer_[i] = f.real(); });
  }

  void apply_normal(std::span<const double> offset, Slot in, Slot out) override {
    pad_and_transform(in);
    for_spectrum([&](const Voxel& k, std::size_t i, Complex& f) { f *= transfer_[i] + offset[shell(k)]; });
    inverse_and_crop(out);
  }

  void divide(const Divisor& divisor, Slot in, Slot out) override {
    pad_and_transform(in);
    for_spectrum([&](const Voxel& k, std::size_t i, Complex& f) { f *= factor(divisor, k, i); });
    inverse_and_crop(out);
  }

  double dot(Slot a, Slot b) override {
    double sum = 0;
    for (std::size_t i = 0; i < slot(a).size(); ++i) sum += slot(a)[i] * slot(b)[i];
    return sum;
  }

  void combine(double a, Slot x, double b, Slot y) override {
    for (std::size_t i = 0; i < slot(x).size(); ++i) slot(y)[i] = a * slot(x)[i] + (b == 0 ? 0 : b * slot(y)[i]);
  }

 private:
  /// Calls visit(k, k's index in the sums, k's coefficient in the FFT's buffer).
  template <class Visit>
  void for_spectrum(Visit visit) {
    const int low = -grid_.centre();
    for_box({0, low, low}, {grid_.centre(), grid_.reach(), grid_.reach()}, [&](const Voxel& k) {
      const std::size_t row = std::size_t{1} * grid_.wrap(k[2]) * grid_.size + grid_.wrap(k[1]);
      visit(k, grid_.index(k[0], k[1], k[2]), spectrum_[row * grid_.row_length() + k[0]]);
    });
  }

  double& space(const Voxel& x) {
    return space_[(std::size_t{1} * grid_.wrap(x[2]) * grid_.size + grid_.wrap(x[1])) * grid_.size + grid_.wrap(x[0])];
  }

  double factor(const Divisor& divisor, const Voxel& k, std::size_t i) const {
    return divisor.factor(length_sq(k), sums_.den[i]);
  }

  void scale_in_real_space(const SpaceFactor& factor) {
    inverse();
    for_cube(grid_.size, [&](const Voxel& x) { space(x) *= factor.at(x[0] * x[0] + x[1] * x[1], x[2]); });
    fftw_execute(forward_.get());
  }

  void inverse() {
    fftw_execute(inverse_.get());
    for (double& value : space_) value /= static_cast<double>(space_.size());
  }

  void inverse_and_crop(Slot out) {
    inverse();
    double* voxel = slot(out).data();
    for_cube(box_, [&](const Voxel& x) { *voxel++ = space(x); });
  }

  void pad_and_transform(Slot in) {
    std::ranges::fill(space_, 0);
    const double* voxel = slot(in).data();
    for_cube(box_, [&](const Voxel& x) { space(x) = *voxel++; });
    fftw_execute(forward_.get());
  }

  const Plan& plan_;
  Grid grid_;
  int box_;
  ExactSums sums_;
  std::vector<Complex> spectrum_;
  std::vector<double> space_;
  std::vector<double> transfer_;
  std::array<std::vector<double>, kSlotCount> slots_;
  DoubleFftPlan forward_;
  DoubleFftPlan inverse_;
};

}  // namespace

std::vector<Copy> symmetry_copies(const Plan& plan, const std::vector<Matrix3>& operators) {
  const Helix helix = plan.settings().helix.value_or(Helix{});
  std::vector<Copy> copies;
  for (int j = -(helix.count / 2); j < helix.count - helix.count / 2; ++j) {
    for (const Matrix3& g : operators) {
      copies.push_back({multiply(rotation_about({0, 0, 1}, radians(j * helix.twist_deg)), g),
                        j * helix.rise_angstrom / plan.voxel_angstrom()});
    }
  }
  return copies;
}

FinishedMap finish_sums(const Plan& plan, ExactSums sums, const FinishRequest& request) {
  ExactOps ops(plan, std::move(sums));
  const Convergence convergence = make_map(plan, request, ops);

  Volume volume(plan.map_box(), plan.voxel_angstrom());
  std::ranges::transform(ops.slot(Slot::map), volume.voxels.begin(), [](double v) { return static_cast<float>(v); });
  if (!std::isfinite(statistics(volume).mean)) throw Error("the map's values are too large for float32");
  return {std::move(volume), convergence};
}

}  // namespace recfourier::reference

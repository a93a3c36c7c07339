#include "plugin/subtract/geometry.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <utility>

#include "recfourier/core/grid.hpp"
#include "recfourier/core/limits.hpp"

namespace recfourier {
namespace {

using Complex = std::complex<float>;

fftwf_complex* for_fftw(std::vector<Complex>& values) { return reinterpret_cast<fftwf_complex*>(values.data()); }

/// exp(-2πi p n / box) for each index of an axis. At Nyquist, p and -p are one sample.
std::vector<Complex> phase_ramp(int box, double by_px) {
  std::vector<Complex> ramp(box);
  for (int i = 0; i < box; ++i) {
    const double angle_rad = -2 * std::numbers::pi * Grid{box}.unwrap(i) * by_px / box;
    ramp[i] = {static_cast<float>(std::cos(angle_rad)), 2 * i == box ? 0 : static_cast<float>(std::sin(angle_rad))};
  }
  return ramp;
}

}  // namespace

std::array<double, 2> seen_at_px(const Vector3& point_angstrom, const Optics& optics, const Particle& particle) {
  Particle centred{.angles = particle.angles, .scale = particle.scale};
  metadata::Recentring{point_angstrom}.apply(optics, centred);
  return {-centred.shift_x_px, -centred.shift_y_px};
}

Geometry::Geometry(const metadata::ProjectionSet& set, std::optional<metadata::Recentring> recentring, int crop)
    : set_(set), recentring_(recentring), crop_(crop) {
  if (recentring_) recentring_->check(set.optics.front());
}

int Geometry::new_box_px(std::uint32_t optics_group) const {
  const Optics& optics = set_.optics[optics_group];
  if (crop_ == 0) return optics.box_px;
  const double width_px = crop_ * set_.optics.front().pixel_angstrom / optics.pixel_angstrom;
  return std::clamp(2 * static_cast<int>(std::lround(width_px / 2)), limits::kMinBox, optics.box_px);
}

std::array<double, 2> Geometry::move_px(const Particle& particle) const {
  if (!recentring_) return {};
  const auto [x, y] = seen_at_px(recentring_->point_angstrom, set_.optics[particle.optics], particle);
  const std::array<double, 2> to_centre{particle.shift_x_px - x, particle.shift_y_px - y};
  return moves_by_fractions() ? to_centre : std::array{std::round(to_centre[0]), std::round(to_centre[1])};
}

double Geometry::defocus_change_angstrom(const Particle& particle) const {
  Particle in_focus{.angles = particle.angles};
  if (recentring_) recentring_->apply(set_.optics[particle.optics], in_focus);
  return in_focus.ctf.defocus_u_angstrom;
}

ImageMover::ImageMover(const Geometry& geometry, std::uint32_t optics_group)
    : geometry_(geometry),
      box_(geometry.set().optics[optics_group].box_px),
      new_box_(geometry.new_box_px(optics_group)) {
  if (!geometry.moves_by_fractions()) return;
  // Every vector has the 16 bytes of alignment that FFTW asks of other arrays than the plan's.
  std::vector<float> pixels(std::size_t{1} * box_ * box_);
  std::vector<Complex> values(Grid{box_}.plane_voxels());
  forward_ =
      make_fft_plan([&] { return fftwf_plan_dft_r2c_2d(box_, box_, pixels.data(), for_fftw(values), FFTW_ESTIMATE); });
  inverse_ =
      make_fft_plan([&] { return fftwf_plan_dft_c2r_2d(box_, box_, for_fftw(values), pixels.data(), FFTW_ESTIMATE); });
}

void ImageMover::move(const Particle& particle, std::vector<float>& image, std::span<float> moved) const {
  std::array<double, 2> by_px = geometry_.move_px(particle);
  if (geometry_.moves_by_fractions()) shift(image, std::exchange(by_px, {}));
  const auto first_taken = [&](double whole_px) {
    const long index = (box_ / 2 - new_box_ / 2 - std::lround(whole_px)) % box_;
    return static_cast<int>(index < 0 ? index + box_ : index);
  };
  const int x = first_taken(by_px[0]);
  const int y = first_taken(by_px[1]);
  const int up_to_edge = std::min(new_box_, box_ - x);
  for (int row = 0; row < new_box_; ++row) {
    const float* from = &image[std::size_t{1} * ((y + row) % box_) * box_];
    std::copy_n(from, new_box_ - up_to_edge,
                std::copy_n(from + x, up_to_edge, &moved[std::size_t{1} * row * new_box_]));
  }
}

void ImageMover::shift(std::vector<float>& image, const std::array<double, 2>& by_px) const {
  const Grid frame{box_};
  std::vector<Complex> values(frame.plane_voxels());
  fftwf_execute_dft_r2c(forward_.get(), image.data(), for_fftw(values));
  const std::vector<Complex> along_x = phase_ramp(box_, by_px[0]);
  const std::vector<Complex> along_y = phase_ramp(box_, by_px[1]);
  auto value = values.begin();
  for (int y = 0; y < box_; ++y) {
    const Complex of_row = along_y[y] / static_cast<float>(image.size());
    for (int x = 0; x < frame.row_length(); ++x) *value++ *= of_row * along_x[x];
  }
  fftwf_execute_dft_c2r(inverse_.get(), for_fftw(values), image.data());
}

}  // namespace recfourier

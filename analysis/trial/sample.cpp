#include "recfourier/analysis/trial/sample.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <tuple>
#include <utility>

#include "analysis/median.hpp"
#include "recfourier/core/ctf.hpp"
#include "recfourier/core/host_array.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/core/slices.hpp"

namespace recfourier::trial {
namespace {

/// Shells with less than this share of the strongest one's power hold only rounding errors and the box's edges.
constexpr double kLeastShellPower = 1e-4;
/// No image counts with more than this many times the usual power.
constexpr float kMostPower = 3;

bool has_aberrations(const Optics& optics) {
  return optics.beam_tilt_mrad != Optics{}.beam_tilt_mrad || !optics.odd_zernike_rad.empty() ||
         !optics.even_zernike_rad.empty();
}

double width_of(const Optics& optics) { return optics.box_px * optics.pixel_angstrom; }

float total_power(const Spectrum& spectrum) {
  float total = 0;
  for (std::size_t i = 0; i < spectrum.re.size(); ++i) {
    total += spectrum.re[i] * spectrum.re[i] + spectrum.im[i] * spectrum.im[i];
  }
  return total;
}

void scale(Spectrum& spectrum, float factor) {
  for (float& value : spectrum.re) value *= factor;
  for (float& value : spectrum.im) value *= factor;
}

/// Each shell's gain, from images that a few bright ones do not dominate.
void measure_gains(Lattice& lattice, std::span<Spectrum* const> spectra) {
  std::vector<float> totals;
  for (const Spectrum* spectrum : spectra) totals.push_back(total_power(*spectrum));
  const float most = kMostPower * analysis::median(totals);
  const auto shell = [&](std::size_t i) { return static_cast<std::size_t>(std::lrint(lattice.radius[i])); };
  std::vector<double> of_point(lattice.x.size());
  for (std::size_t image = 0; image < spectra.size(); ++image) {
    const Spectrum& spectrum = *spectra[image];
    const double weight = std::min(1.0F, most / totals[image]) / static_cast<double>(spectra.size());
    for (std::size_t i = 0; i < of_point.size(); ++i) {
      of_point[i] += weight * (spectrum.re[i] * spectrum.re[i] + spectrum.im[i] * spectrum.im[i]);
    }
  }
  std::vector<double> power(shell(of_point.size() - 1) + 1);
  std::vector<int> points(power.size());
  for (std::size_t i = 0; i < of_point.size(); ++i) {
    power[shell(i)] += of_point[i];
    ++points[shell(i)];
  }
  for (std::size_t s = 0; s < power.size(); ++s) power[s] /= std::max(points[s], 1);
  const double least = kLeastShellPower * std::ranges::max(power);
  for (std::size_t i = 0; i < of_point.size(); ++i) {
    lattice.gain.push_back(static_cast<float>(1 / std::sqrt(std::max(power[shell(i)], least))));
  }
}

/// Takes the CTF off a premultiplied image again, as far as that can be done, so that its noise is like any other's.
void divide_by_ctf(Spectrum& spectrum, const Optics& optics) {
  constexpr double kDamping = 0.05;
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const ParticleCtf& ctf = spectrum.particle.ctf;
  const double cosine = std::cos(radians(ctf.defocus_angle_deg));
  const double sine = std::sin(radians(ctf.defocus_angle_deg));
  const double constant = std::asin(optics.amplitude_contrast) + ctf.phase_shift_rad;
  const Lattice& lattice = *spectrum.lattice;
  for (std::size_t i = 0; i < lattice.x.size(); ++i) {
    const double u = (cosine * lattice.x[i] + sine * lattice.y[i]) / width_of(optics);
    const double v = (cosine * lattice.y[i] - sine * lattice.x[i]) / width_of(optics);
    const double spherical = 0.5e7 * optics.spherical_aberration_mm * std::pow(lambda * (u * u + v * v), 2);
    const double c = std::sin(static_cast<float>(
        constant +
        std::numbers::pi * lambda * (ctf.defocus_u_angstrom * u * u + ctf.defocus_v_angstrom * v * v - spherical)));
    const auto factor = static_cast<float>((ctf.scale < 0 ? -c : c) / (c * c + kDamping));
    spectrum.re[i] *= factor;
    spectrum.im[i] *= factor;
  }
}

/// Fades the image to its mean, outside a circle about the particle's centre.
void apply_window(std::span<float> pixels, const Particle& particle, const Optics& optics, double radius_angstrom) {
  const int box = optics.box_px;
  const double radius_px = radius_angstrom / optics.pixel_angstrom;
  double mean = 0;
  for (const float pixel : pixels) mean += pixel / static_cast<double>(pixels.size());
  for (int row = 0; row < box; ++row) {
    for (int column = 0; column < box; ++column) {
      const int x_px = column - box / 2;
      const int y_px = row - box / 2;
      const double x = x_px + particle.shift_x_px;
      const double y = y_px + particle.shift_y_px;
      const double inside = std::clamp(2.5 - 2 * std::sqrt(x * x + y * y) / radius_px, 0.0, 1.0);
      float& pixel = pixels[row * box + column];
      pixel = static_cast<float>((pixel - mean) * inside * inside * (3 - 2 * inside));
    }
  }
}

}  // namespace

/// One thread's, aligned as FFTW's plans need them.
struct Sample::Buffers {
  void make_room(int box) {
    const auto side = static_cast<std::size_t>(box);
    if (pixels.size() >= side * side) return;
    pixels = HostArray<float>(side * side);
    transform = HostArray<std::complex<float>>(side * (side / 2 + 1));
  }
  fftwf_complex* coefficients() { return reinterpret_cast<fftwf_complex*>(transform.data()); }

  HostArray<float> pixels;
  HostArray<std::complex<float>> transform;
};

Sample::Sample(const Plan& plan, std::vector<Entry> entries, ReadImage read, Shells shells, int threads,
               double window_angstrom)
    : plan_(&plan),
      entries_(std::move(entries)),
      read_(std::move(read)),
      shells_(shells),
      threads_(threads),
      window_angstrom_(window_angstrom) {
  if (plan.settings().ctf == CtfMode::weighted && std::ranges::any_of(plan.optics(), has_aberrations)) {
    terms_ = optics_tables(plan).groups;
  }
}

Shells Sample::shells() const {
  const int limit = plan_->optics()[entries_.front().particle.optics].box_px / 2 - 1;
  return {shells_.inner, std::min<double>(shells_.outer, limit)};
}

double Sample::width_angstrom() const { return width_of(plan_->optics()[entries_.front().particle.optics]); }

const OpticsTerms* Sample::aberrations(std::uint32_t optics_group) const {
  return !terms_.empty() && has_aberrations(plan_->optics()[optics_group]) ? &terms_[optics_group] : nullptr;
}

const Lattice& Sample::lattice_for(const Particle& particle) {
  const Optics& optics = plan_->optics()[particle.optics];
  int box = optics.box_px;
  const auto [place, is_new] = lattices_.try_emplace(box);
  Lattice& lattice = place->second;
  if (!is_new) return lattice;

  const double own_shells = width_of(optics) / width_angstrom();
  const int limit = box / 2 - 1;
  const double outer = std::clamp<double>(shells().outer * own_shells, 1, limit);
  const double inner = std::min(shells().inner * own_shells, outer - 1);
  const auto reach = static_cast<int>(outer);
  std::vector<std::tuple<int, int, int>> points;
  for (int y = -reach; y <= reach; ++y) {
    for (int x = y > 0 ? 0 : 1; x <= reach; ++x) {
      const int radius_sq = x * x + y * y;
      if (radius_sq >= inner * inner && radius_sq <= outer * outer) points.emplace_back(radius_sq, y, x);
    }
  }
  std::ranges::sort(points);
  for (const auto& [radius_sq, y, x] : points) {
    lattice.x.push_back(static_cast<float>(x));
    lattice.y.push_back(static_cast<float>(y));
    lattice.radius.push_back(std::sqrt(static_cast<float>(radius_sq)));
  }

  // Only the columns that are kept get the second transform.
  Buffers buffers;
  buffers.make_room(box);
  const int length = box / 2 + 1;
  fftwf_complex* out = buffers.coefficients();
  lattice.rows = make_fft_plan([&] {
    return fftwf_plan_many_dft_r2c(1, &box, box, buffers.pixels.data(), nullptr, 1, box, out, nullptr, 1, length,
                                   FFTW_ESTIMATE);
  });
  lattice.columns = make_fft_plan([&] {
    return fftwf_plan_many_dft(1, &box, reach + 1, out, nullptr, length, 1, out, nullptr, length, 1, FFTW_FORWARD,
                               FFTW_ESTIMATE);
  });
  return lattice;
}

void Sample::transform(Spectrum& spectrum, Buffers& buffers) const {
  const Optics& optics = plan_->optics()[spectrum.particle.optics];
  const Lattice& lattice = *spectrum.lattice;
  const int box = optics.box_px;
  if (window_angstrom_ > 0) {
    apply_window({buffers.pixels.data(), std::size_t{1} * box * box}, spectrum.particle, optics, window_angstrom_);
  }
  fftwf_execute_dft_r2c(lattice.rows.get(), buffers.pixels.data(), buffers.coefficients());
  fftwf_execute_dft(lattice.columns.get(), buffers.coefficients(), buffers.coefficients());
  spectrum.re.resize(lattice.x.size());
  spectrum.im.resize(lattice.x.size());
  const Grid grid{box};
  for (std::size_t i = 0; i < lattice.x.size(); ++i) {
    const int row = grid.wrap(static_cast<int>(lattice.y[i]));
    const std::complex<float> value = buffers.transform[row * grid.row_length() + static_cast<int>(lattice.x[i])];
    spectrum.re[i] = value.real();
    spectrum.im[i] = value.imag();
  }
  if (optics.premultiplied && plan_->settings().ctf != CtfMode::none) divide_by_ctf(spectrum, optics);
}

void Sample::keep_if_usable(Spectrum spectrum) {
  if (!std::isnormal(total_power(spectrum))) return;
  const std::size_t middle = spectrum.re.size() / 2;
  if (!seen_.insert({spectrum.re[0], spectrum.im[0], spectrum.re[middle], spectrum.im[middle]}).second) return;
  spectra_.push_back(std::move(spectrum));
}

void Sample::add(const Entry& entry, std::span<const float> pixels) {
  entries_.push_back(entry);
  Spectrum spectrum{entry, read_count_++, &lattice_for(entry.particle)};
  Buffers buffers;
  buffers.make_room(plan_->optics()[entry.particle.optics].box_px);
  std::ranges::copy(pixels, buffers.pixels.begin());
  transform(spectrum, buffers);
  keep_if_usable(std::move(spectrum));
}

void Sample::read_up_to(std::size_t last) {
  std::vector<Spectrum> fresh;
  for (; read_count_ < last; ++read_count_) {
    fresh.push_back({entries_[read_count_], read_count_, &lattice_for(entries_[read_count_].particle)});
  }
  std::vector<Buffers> of_worker(threads_);
  parallel_for(static_cast<int>(fresh.size()), threads_, [&](int index, int worker) {
    const int box = plan_->optics()[fresh[index].particle.optics].box_px;
    Buffers& buffers = of_worker[worker];
    buffers.make_room(box);
    read_(fresh[index].particle, {buffers.pixels.data(), std::size_t{1} * box * box});
    transform(fresh[index], buffers);
  });
  for (Spectrum& spectrum : fresh) keep_if_usable(std::move(spectrum));
}

void Sample::whiten() {
  for (auto& entry : lattices_) {
    Lattice& lattice = entry.second;
    std::vector<Spectrum*> fresh;
    for (std::size_t i = whitened_; i < spectra_.size(); ++i) {
      if (spectra_[i].lattice == &lattice) fresh.push_back(&spectra_[i]);
    }
    if (fresh.empty()) continue;
    const bool is_first = lattice.gain.empty();
    if (is_first) measure_gains(lattice, fresh);
    std::vector<float> totals(fresh.size());
    parallel_for(static_cast<int>(fresh.size()), threads_, [&](int index, int /*worker*/) {
      Spectrum& spectrum = *fresh[index];
      for (std::size_t i = 0; i < lattice.gain.size(); ++i) {
        spectrum.re[i] *= lattice.gain[i];
        spectrum.im[i] *= lattice.gain[i];
      }
      totals[index] = total_power(spectrum);
    });
    if (is_first) lattice.usual_power = analysis::median(totals);
    const float most = kMostPower * lattice.usual_power;
    for (std::size_t i = 0; i < fresh.size(); ++i) {
      if (totals[i] > most) scale(*fresh[i], std::sqrt(most / totals[i]));
    }
  }
  whitened_ = spectra_.size();
}

std::span<const Spectrum> Sample::spectra(std::size_t first, std::size_t last) {
  if (std::min(last, size()) > read_count_) read_up_to(std::min(last, size()));
  whiten();
  const auto at = [&](std::size_t place) { return std::ranges::lower_bound(spectra_, place, {}, &Spectrum::place); };
  return {at(first), at(last)};
}

void Sample::forget() {
  spectra_.clear();
  whitened_ = 0;
}

Shells coarse_shells(const Plan& plan, std::span<const Entry> entries) {
  constexpr double kUsual = 32;
  if (plan.settings().ctf == CtfMode::none || entries.empty()) return {0, kUsual};
  std::vector<float> defoci;
  for (const Entry& entry : entries.first(std::min<std::size_t>(entries.size(), 256))) {
    defoci.push_back(std::abs(entry.particle.ctf.defocus_u_angstrom));
  }
  const Optics& optics = plan.optics()[entries.front().particle.optics];
  const double defocus_angstrom = std::max(5000.0F, analysis::median(defoci));
  const double first_zero = width_of(optics) / std::sqrt(wavelength_angstrom(optics.voltage_kv) * defocus_angstrom);
  return {0, std::clamp(std::round(1.4 * first_zero), kUsual, 2 * kUsual)};
}

}  // namespace recfourier::trial

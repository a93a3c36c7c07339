#include "metadata/tomography/warp/zero_fit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "recfourier/core/ctf.hpp"

namespace recfourier::metadata::tomography {
namespace {

/// The first shells hold the background. The last bounds the cost, and further out the zeros lie too close together.
constexpr double kFirstShell = 2;
constexpr double kLastShell = 48;
/// Below this share of the greatest power lies the rounding of float16, whose onset would pass for a zero.
constexpr double kFaintest = 1e-6;
/// The trend takes up the envelopes and the spectra of the particle and of the noise.
constexpr int kTrendTerms = 5;
/// No image's zeros are deeper than this share of the power.
constexpr float kFloor = 0.01F;
/// In standard errors. Chance never reaches it, even in thousands of series.
constexpr double kLeastLead = 5;

double inner(const std::vector<double>& a, const std::vector<double>& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

ZeroFit& ZeroFit::operator+=(const ZeroFit& other) {
  for (std::size_t i = 0; i < 2; ++i) {
    ty[i] += other.ty[i];
    tt[i] += other.tt[i];
  }
  t0t1 += other.t0t1;
  yy += other.yy;
  count += other.count;
  return *this;
}

ZeroFit ZeroFit::relative_to(int hand) const {
  return hand > 0 ? *this : ZeroFit{{ty[1], ty[0]}, {tt[1], tt[0]}, t0t1, yy, count};
}

int ZeroFit::hand() const {
  const double determinant = tt[0] * tt[1] - t0t1 * t0t1;
  if (!(determinant > 1e-6 * tt[0] * tt[1])) return 0;
  const double plus = (tt[1] * ty[0] - t0t1 * ty[1]) / determinant;
  const double minus = (tt[0] * ty[1] - t0t1 * ty[0]) / determinant;
  const double error = std::sqrt(yy / count * (tt[0] + tt[1] + 2 * t0t1) / determinant);
  if (!(std::abs(plus - minus) > kLeastLead * error)) return 0;
  // Two curves that all but cancel are fitting some other feature of the spectrum.
  if (std::min(plus, minus) < -0.5 * std::max(plus, minus)) return 0;
  return plus > minus ? 1 : -1;
}

ZeroFitter::ZeroFitter(const Optics& optics, std::span<const float> example) {
  const int box = optics.box_px;
  const std::size_t columns = box / 2 + 1;
  image_.resize(std::size_t{1} * box * box);
  transform_.resize(columns * box);
  plan_ = make_fft_plan([&] {
    return fftwf_plan_dft_r2c_2d(box, box, image_.data(), reinterpret_cast<fftwf_complex*>(transform_.data()),
                                 FFTW_ESTIMATE | FFTW_UNALIGNED);
  });

  // The corners count too: in coarse pixels they hold the only zero.
  const double step = 1 / (box * optics.pixel_angstrom);
  const double unit_rad = std::numbers::pi * wavelength_angstrom(optics.voltage_kv) * step * step;
  const int most = (box - 1) / 2;
  for (int y = -most; y <= most; ++y) {
    for (int x = 1; x <= most; ++x) {
      const double shell = std::sqrt(x * x + y * y);
      if (shell < kFirstShell || shell > kLastShell) continue;
      waves_.push_back({(y + box) % box * columns + x, shell,
                        static_cast<float>(relion_chi_rad(optics, {}, {x * step, y * step})),
                        static_cast<float>(unit_rad * (x * x + y * y)), static_cast<float>(unit_rad * (x * x - y * y)),
                        static_cast<float>(unit_rad * 2 * x * y)});
    }
  }
  drop_faint_shells(example);
  make_trends();
}

std::vector<double> ZeroFitter::powers(std::span<const float> pixels) {
  // Warp multiplies by the CTF in this very box, so a window would only fill the zeros in.
  std::ranges::copy(pixels, image_.begin());
  fftwf_execute(plan_.get());
  std::vector<double> values(waves_.size());
  std::ranges::transform(waves_, values.begin(),
                         [&](const Wave& wave) { return std::norm(std::complex<double>(transform_[wave.index])); });
  return values;
}

void ZeroFitter::drop_faint_shells(std::span<const float> example) {
  const std::vector<double> values = powers(example);
  if (!std::isfinite(std::reduce(values.begin(), values.end()))) return;
  std::vector<double> means(static_cast<std::size_t>(kLastShell) + 1);
  std::vector<int> counts(means.size());
  for (std::size_t i = 0; i < waves_.size(); ++i) {
    const std::size_t shell = std::lround(waves_[i].shell);
    means[shell] += (values[i] - means[shell]) / ++counts[shell];
  }
  const double least = kFaintest * std::ranges::max(means);
  while (means.back() < least) means.pop_back();
  std::erase_if(waves_, [&](const Wave& wave) { return std::lround(wave.shell) >= std::ssize(means); });
}

void ZeroFitter::make_trends() {
  std::vector<double> trend(waves_.size(), 1.0);
  for (int term = 0; term < kTrendTerms; ++term) {
    remove_trend(trend);
    const double length = std::sqrt(inner(trend, trend));
    if (length < 1e-6) break;  // A tiny box has fewer radii than terms.
    for (double& value : trend) value /= length;
    trends_.push_back(trend);
    for (std::size_t i = 0; i < trend.size(); ++i) trend[i] *= waves_[i].shell;
  }
}

void ZeroFitter::remove_trend(std::vector<double>& values) const {
  for (const std::vector<double>& trend : trends_) {
    const double share = inner(trend, values);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] -= share * trend[i];
  }
}

ZeroFit ZeroFitter::fit(std::span<const float> pixels, const ParticleCtf& ctf, double depth_angstrom) {
  std::vector<double> y = powers(pixels);
  const double total = std::reduce(y.begin(), y.end());
  if (!(total > 0 && std::isfinite(total))) return {};
  const double rounding = total / static_cast<double>(y.size()) * std::pow(std::numeric_limits<float>::epsilon(), 2);
  for (double& power : y) power = std::log(power + rounding);
  remove_trend(y);

  const float half_astigmatism = (ctf.defocus_u_angstrom - ctf.defocus_v_angstrom) / 2;
  const auto along = static_cast<float>(half_astigmatism * std::cos(2 * radians(ctf.defocus_angle_deg)));
  const auto across = static_cast<float>(half_astigmatism * std::sin(2 * radians(ctf.defocus_angle_deg)));
  const auto curve = [&](double depth) {
    const auto mean = static_cast<float>(ctf.defocus_v_angstrom + half_astigmatism + depth);
    std::vector<double> t(waves_.size());
    std::ranges::transform(waves_, t.begin(), [&](const Wave& wave) {
      const float value = std::sin(wave.fixed_rad + ctf.phase_shift_rad + mean * wave.mean_rad_per_angstrom +
                                   along * wave.cos_rad_per_angstrom + across * wave.sin_rad_per_angstrom);
      return std::log(value * value + kFloor);
    });
    remove_trend(t);
    return t;
  };
  const std::vector<double> plus = curve(depth_angstrom);
  const std::vector<double> minus = curve(-depth_angstrom);
  return {{inner(plus, y), inner(minus, y)},
          {inner(plus, plus), inner(minus, minus)},
          inner(plus, minus),
          inner(y, y),
          static_cast<double>(y.size())};
}

}  // namespace recfourier::metadata::tomography

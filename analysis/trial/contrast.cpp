#include <algorithm>
#include <cmath>
#include <complex>

#include "analysis/trial/half_sums.hpp"
#include "recfourier/analysis/trial/fit.hpp"
#include "recfourier/core/host_array.hpp"

namespace recfourier::trial {
namespace {

constexpr int kBox = 32;
constexpr double kOuterShell = 14;
constexpr std::size_t kImages = 256;
constexpr std::size_t kMoreImages = 1280;

/// One half's map in a box of kBox, with a mean of 0. Its shells are as strong as the whitened images make them.
HostArray<std::complex<float>> small_map(const HalfSums& sums, int half) {
  const Grid grid{kBox};
  std::vector<double> weights(sums.reach() + 1);
  std::vector<double> voxels(weights.size());
  const auto shell = [](int x, int y, int z) { return std::lround(std::sqrt(x * x + y * y + z * z)); };
  sums.for_each([&](int x, int y, int z, const Sums& both) {
    weights[shell(x, y, z)] += both[half].weight;
    ++voxels[shell(x, y, z)];
  });
  HostArray<std::complex<float>> map(std::size_t{kBox} * kBox * kBox);
  sums.for_each([&](int x, int y, int z, const Sums& both) {
    const Sum& sum = both[half];
    if (sum.weight == 0) return;
    const double usual = weights[shell(x, y, z)] / voxels[shell(x, y, z)];
    // The taper keeps the map from ringing, and a voxel with z > 0 stands for its opposite too.
    const double taper = std::exp(-2 * (x * x + y * y + z * z) / (kOuterShell * kOuterShell)) * (z == 0 ? 1 : 2);
    map[(grid.wrap(z) * kBox + grid.wrap(y)) * kBox + grid.wrap(x)] =
        std::complex(sum.re, sum.im) * static_cast<float>(taper * std::sqrt(usual) / (sum.weight + 0.1 * usual));
  });
  auto* data = reinterpret_cast<fftwf_complex*>(map.data());
  fftwf_execute(make_fft_plan([&] {
                  return fftwf_plan_dft_3d(kBox, kBox, kBox, data, data, FFTW_BACKWARD, FFTW_ESTIMATE);
                }).get());
  return map;
}

}  // namespace

// A molecule stands out from its solvent on one side only, so the third moment of its map has its sign.
std::optional<bool> is_dark(Sample& sample) {
  for (const std::size_t count : {kImages, kMoreImages}) {
    HalfSums sums({0.5, std::min(kOuterShell, sample.shells().outer)}, 1, RoundPart::kept);
    sums.insert(sample, sample.spectra(0, count), {});
    const std::array maps{small_map(sums, 0), small_map(sums, 1)};
    double shared = 0;
    double squares = 0;
    double cubes = 0;
    double absolute_cubes = 0;
    for (std::size_t i = 0; i < maps[0].size(); ++i) {
      const double a = maps[0][i].real();
      const double b = maps[1][i].real();
      shared += a * b;
      squares += (a * a + b * b) / 2;
      cubes += a * b * (a + b);
      absolute_cubes += a * b * std::abs(a + b);
    }
    if (shared > 0.3 * squares) {
      return std::abs(cubes) > 0.4 * absolute_cubes ? std::optional(cubes < 0) : std::nullopt;
    }
    if (count >= sample.size()) break;
  }
  return std::nullopt;
}

}  // namespace recfourier::trial

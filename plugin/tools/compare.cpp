#include "plugin/tools/compare.hpp"

#include <fmt/core.h>

#include <cmath>
#include <ostream>

#include "recfourier/analysis/fsc.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/io/volume_file.hpp"

namespace recfourier::tools {
namespace {

Volume read_finite_volume(const std::string& name, int threads) {
  Volume volume = io::read_volume(name);
  if (!std::isfinite(statistics(volume, threads).mean)) throw Error(fmt::format("{} holds NaN or infinity", name));
  return volume;
}

}  // namespace

void compare(const Comparison& comparison, std::ostream& out) {
  const int threads = comparison.threads;
  const Volume map = read_finite_volume(comparison.map, threads);
  const Volume reference = read_finite_volume(comparison.reference, threads);
  if (map.box != reference.box) {
    throw Error(
        fmt::format("{} has box {}, but {} has box {}", comparison.map, map.box, comparison.reference, reference.box));
  }
  const MapError error = map_error(map, reference, threads);
  FscCurve curve = fourier_shell_correlation(map, reference, threads);
  if (map.voxel_angstrom == 1) curve.voxel_angstrom = reference.voxel_angstrom;  // 1 is also "not stated".

  out << fmt::format("relative error: {:.4g}\n", error.relative)
      << fmt::format("error after the best scale and offset: {:.4g} (scale {:.5g}, offset {:.3g})\n", error.fitted,
                     error.scale, error.offset);
  if (std::abs(map.voxel_angstrom / reference.voxel_angstrom - 1) > 1e-4) {
    out << fmt::format("voxel sizes differ: {:.6g} Å and {:.6g} Å; resolutions assume {:.6g} Å\n", map.voxel_angstrom,
                       reference.voxel_angstrom, curve.voxel_angstrom);
  }
  for (const double threshold : {0.5, kHalfMapThreshold}) {
    out << fmt::format("resolution at FSC {}: {}\n", threshold, to_string(resolution_at(curve, threshold)));
  }
  out << "\nshell      1/Å        Å      FSC\n";
  for (std::size_t shell = 1; shell < curve.correlation.size(); ++shell) {
    const double frequency = curve.frequency_per_angstrom(static_cast<double>(shell));
    out << fmt::format("{:5} {:8.5f} {:8.2f} {:8.5f}\n", shell, frequency, 1 / frequency, curve.correlation[shell]);
  }
  if (!(error.relative <= comparison.max_error)) {
    throw Error(fmt::format("the relative error, {:.4g}, is above {}", error.relative, comparison.max_error));
  }
}

}  // namespace recfourier::tools

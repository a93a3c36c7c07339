#include "plugin/tools/compare.hpp"

#include <fmt/core.h>

#include <ostream>

#include "recfourier/core/error.hpp"

namespace recfourier::tools {

void compare(MapsToCompare maps, double max_error, std::ostream& out) {
  const std::string mask = maps.mask.name;
  const std::string difference_file = maps.difference_file;
  const auto [error, curve, corrected, difference, remarks] = compare_maps(std::move(maps));

  if (!mask.empty()) out << fmt::format("under the mask {}\n", mask);
  out << fmt::format("relative error: {:.4g}\n", error.relative)
      << fmt::format("error after the best scale and offset: {:.4g} (scale {:.5g}, offset {:.3g})\n", error.fitted,
                     error.scale, error.offset);
  for (const std::string& remark : remarks) out << remark << '\n';
  for (const double threshold : {0.5, kHalfMapThreshold}) {
    out << fmt::format("resolution at FSC {}: {}\n", threshold, to_string(resolution_at(curve, threshold)));
  }
  if (!mask.empty()) {
    out << fmt::format("the same without the mask's own correlation: {}\n",
                       corrected ? to_string(*corrected) : "none (the maps share no signal)");
  }
  if (difference) {
    out << fmt::format("wrote {}: the map - ({:.5g} × the reference {:+.3g})\n", difference_file, difference->scale,
                       difference->offset);
  }
  out << "\nshell      1/Å        Å      FSC\n";
  for (std::size_t shell = 1; shell < curve.correlation.size(); ++shell) {
    const double frequency = curve.frequency_per_angstrom(static_cast<double>(shell));
    out << fmt::format("{:5} {:8.5f} {:8.2f} {:8.5f}\n", shell, frequency, 1 / frequency, curve.correlation[shell]);
  }
  if (!(error.relative <= max_error)) {
    throw Error(fmt::format("the relative error, {:.4g}, is above {}", error.relative, max_error));
  }
}

}  // namespace recfourier::tools

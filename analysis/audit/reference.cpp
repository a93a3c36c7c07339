#include "recfourier/analysis/audit/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "analysis/mask.hpp"
#include "analysis/spectrum.hpp"

namespace recfourier::analysis {
namespace {

/// Below it a half map is mostly its own particles' noise, which every one of them would fit.
constexpr double kLeastFsc = 0.5;
constexpr int kLeastShells = 3;

/// Where the running sum of shell · (FSC - 1/2) peaks, so that a dip at a zero of the CTF does not end it.
int last_trusted_shell(std::span<const double> fsc) {
  int last = 0;
  double total = 0;
  double best = 0;
  for (int shell = 1; shell < std::min<int>(std::ssize(fsc), kLargestReferenceBox / 2 - 1); ++shell) {
    total += shell * (fsc[shell] - kLeastFsc);
    if (total > best) std::tie(best, last) = std::pair(total, shell);
  }
  return last;
}

/// A power of two, or one and a half times one: a GPU compiles its transforms anew for every new size.
int box_for(int last_shell, int largest) {
  const int least = std::max(2 * (last_shell + 2), 16);
  int box = 16;
  while (box < least) box += box % 3 == 0 ? box / 3 : box / 2;
  return std::min(box, largest);
}

/// The map of `spectrum` times `gain`, which is by shell, in a smaller box.
Volume filtered(const Spectrum& spectrum, std::span<const double> gain, Transform& transform, int box,
                double width_angstrom) {
  const Grid from{spectrum.box()};
  const Grid to{box};
  // Each box has its centre at floor(size / 2).
  const double shift_turns = 1.0 * from.centre() / from.size - 1.0 * to.centre() / to.size;
  const double scale = std::pow(1.0 * box / from.size, 3);
  const int reach = std::min(static_cast<int>(gain.size()) - 1, to.reach());
  Spectrum small(box);
  parallel_for(box, transform.threads(), [&](int z, int /*worker*/) {
    for (int y = 0; y < box; ++y) {
      const int ky = to.unwrap(y);
      const int kz = to.unwrap(z);
      Complex* row = small.row(y, z);
      std::fill_n(row, to.row_length(), Complex{});
      for (int x = 0; x <= reach; ++x) {
        const long shell = std::lround(std::sqrt(x * x + ky * ky + kz * kz));
        if (shell > reach) break;
        row[x] = spectrum.row(from.wrap(ky), from.wrap(kz))[x] * static_cast<float>(scale * gain[shell]);
        if (shift_turns != 0) row[x] *= Complex(std::polar(1.0, 2 * std::numbers::pi * shift_turns * (x + ky + kz)));
      }
    }
  });
  return transform.inverse(small, reach, width_angstrom / box);
}

}  // namespace

std::optional<Reference> make_reference(const Volume& half1, const Volume& half2, int threads, int last_shell,
                                        int copies) {
  Transform transform(half1.box, threads);
  Spectrum first(half1.box);
  Spectrum second(half1.box);
  transform.forward(half1, first);
  transform.forward(half2, second);
  std::vector<double> fsc = fsc_of(shell_cross_power(first, second, threads), last_shell);
  if (!shares_signal({half1.box, half1.voxel_angstrom, fsc, last_shell, copies})) return std::nullopt;

  // Without the solvent's noise the FSC stays high for longer.
  if (const Volume mask = automatic_mask(transform, first, second, fsc, half1.voxel_angstrom, false); mask.box > 0) {
    const BoundedMask bounded(mask, transform.threads());
    transform.forward(half1, bounded, first, Faces::kept);
    transform.forward(half2, bounded, second, Faces::kept);
    fsc = fsc_of(shell_cross_power(first, second, threads), last_shell);
  }
  const int last = last_trusted_shell(fsc);
  if (last < kLeastShells) return std::nullopt;
  fsc.resize(last + 1);
  for (double& value : fsc) value = std::max(value, 0.0);

  const int box = box_for(last, half1.box);
  const double width_angstrom = half1.box * half1.voxel_angstrom;
  Transform small(box, threads);
  return Reference{
      {filtered(first, fsc, small, box, width_angstrom), filtered(second, fsc, small, box, width_angstrom)}, fsc};
}

}  // namespace recfourier::analysis

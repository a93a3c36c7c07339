#pragma once

// The corrected FSC in soft windows on a lattice, as `relion_postprocess --locres` defines it.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "analysis/spectrum.hpp"
#include "recfourier/analysis/validation.hpp"

namespace recfourier::analysis {

using Voxel = std::array<int, 3>;

/// Lengths are in voxels.
struct Lattice {
  Lattice(int map_box, double voxel_angstrom, double spacing_angstrom);

  /// With x fastest.
  std::vector<Voxel> centres() const;
  /// A window by squared distance from its centre: 1 in its core, and then a raised cosine. The box's faces cut it off.
  std::vector<float> profile() const;

  int box;
  int step;
  int core;
  int radius;
  int small_box = 0;
};

/// Band b rises from 0 at the shell (b - 1) · `spacing_shells` to 1 at the next such step, and falls again. So the
/// bands add up to 1.
struct Bands {
  double spacing_shells = 1;

  double weight(int band, double shell) const { return std::max(1 - std::abs(shell / spacing_shells - band), 0.0); }
};

struct Window {
  Voxel centre{};
  float frequency_per_angstrom = 0;  ///< 1 / resolution.
  /// By band, the mean share of signal, counted as 0 beyond the resolution. The bands that it lacks hold none.
  std::vector<float> signal_shares{};
};

/// The runs of windows that differ only in x.
template <class AnyWindow>
std::vector<std::span<AnyWindow>> lattice_rows(std::span<AnyWindow> windows) {
  std::vector<std::span<AnyWindow>> rows;
  for (auto first = windows.begin(); first != windows.end(); first += std::ssize(rows.back())) {
    rows.emplace_back(first, std::find_if(first, windows.end(), [&](const Window& window) {
                        return window.centre[1] != first->centre[1] || window.centre[2] != first->centre[2];
                      }));
  }
  return rows;
}

struct LocalFscs {
  Lattice lattice;
  Bands bands;
  std::vector<Window> windows;  ///< Empty if none fits.
};

/// The settings must have a local spacing. `spectra` are those of the halves, and `fsc` has their unmasked curve.
LocalFscs local_fscs(std::array<const Volume*, 2> halves, std::array<const Spectrum*, 2> spectra, Transform& transform,
                     const FscCurves& fsc, const ValidationSettings& settings);

/// The most that it takes, with its result.
std::size_t local_fscs_bytes(int box, double voxel_angstrom, const ValidationSettings& settings);

}  // namespace recfourier::analysis

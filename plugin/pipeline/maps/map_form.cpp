#include "plugin/pipeline/maps/map_form.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <complex>

#include "recfourier/core/error.hpp"
#include "recfourier/metadata/curve_files.hpp"

namespace recfourier {

MapForm::MapForm(const Options& options, const Plan& plan)
    : grid_(plan.grid()),
      radius_voxels_(plan.radius_voxels()),
      spread_voxels_(plan.settings().fast ? 0 : plan.settings().blob.value_or(BlobShape{}).radius_voxels),
      copies_(static_cast<int>(plan.settings().operators.size()) * plan.settings().helix.value_or(Helix{}).count),
      frame_(options, plan.map_box(), plan.voxel_angstrom(),
             options.voxel_size_angstrom.value_or(plan.voxel_angstrom())),
      is_recentred_(options.recenter_angstrom.value_or(Vector3{}) != Vector3{}),
      density_scale_(static_cast<float>(options.density_scale)) {
  if (!options.fsc.empty()) read_filter(options.fsc);
}

void MapForm::read_filter(const std::string& path) {
  std::vector<double> curve = metadata::read_fsc_file(path);
  if (std::ssize(curve) != box() / 2 + 1) {
    throw Error(fmt::format("{} has shells up to {}, and a map of box {} has shells up to {}", path, curve.size() - 1,
                            box(), box() / 2));
  }
  // The finish takes the share of signal to be 2f / (1 + f), and RELION takes the root of that.
  for (double& fsc : curve) {
    const double least = std::max(fsc, 0.001);
    const double share = std::sqrt(2 * least / (1 + least));
    fsc = share / (2 - share);
  }
  given_filter_ = on_plan_shells(curve);
}

report::Facts MapForm::facts() const {
  std::vector<std::string> steps = frame_.steps();
  if (voxel_angstrom() != frame_.source_voxel_angstrom()) {
    steps.push_back(fmt::format("labelled {:g} Å a voxel", voxel_angstrom()));
  }
  if (density_scale_ != 1) steps.push_back(fmt::format("multiplied by {:.4g} for RELION's grey scale", density_scale_));
  if (!given_filter_.empty()) steps.emplace_back("filtered by the given FSC");
  if (steps.empty()) return {};
  return {{"Written", fmt::format("{}", fmt::join(steps, ", "))}};
}

Volume MapForm::apply(Volume map) const {
  map = frame_.apply(std::move(map));
  if (density_scale_ == 1) return map;
  for (float& value : map.voxels) value *= density_scale_;
  return map;
}

int MapForm::last_shell(Finisher& backend, std::span<const int> sums) const {
  // Every central section meets the plane kz = 0 along a whole diameter, so that plane's weights tell.
  std::vector<std::complex<float>> num(grid_.plane_voxels());
  std::vector<float> den(num.size());
  int farthest_sq = 0;
  for (const int sum : sums) {
    backend.read_planes(sum, {grid_.centre(), 1}, num, den);
    for (int i = 0; i < std::ssize(den); ++i) {
      const int kx = i % grid_.row_length();
      const int ky = i / grid_.row_length() - grid_.centre();
      if (den[i] > 0) farthest_sq = std::max(farthest_sq, kx * kx + ky * ky);
    }
  }
  // The last voxel need not lie at the very rim of a sample's blob.
  const double farthest = std::sqrt(farthest_sq);
  const double filled_voxels = farthest + 1 >= radius_voxels_ ? radius_voxels_ : farthest + 0.5 - spread_voxels_;
  const int shell = static_cast<int>(filled_voxels * box() / grid_.size + 1e-6);
  return shell < box() / 2 ? std::max(shell, 1) : kEveryShell;
}

std::vector<double> MapForm::on_plan_shells(std::span<const double> fsc) const {
  const int plan_box = frame_.source_box();
  std::vector<double> curve(plan_box / 2 + 1);
  const auto known = [&](std::size_t shell) { return fsc[std::min(shell, fsc.size() - 1)]; };
  for (std::size_t shell = 0; shell < curve.size(); ++shell) {
    const std::size_t below = shell * box() / plan_box;
    curve[shell] = std::lerp(known(below), known(below + 1), static_cast<double>(shell * box() % plan_box) / plan_box);
  }
  return curve;
}

}  // namespace recfourier

#include "plugin/pipeline/maps/map_form.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/metadata/curve_files.hpp"

namespace recfourier {
namespace {

/// About the centre, floor(box / 2). The first plane of an even box is its own mirror image, as in a transform.
void mirror_z(Volume& map, int threads) {
  const int centre = map.box / 2;
  const std::size_t plane = map.voxels.size() / map.box;
  parallel_for((map.box - 1) / 2, threads, [&](int step, int /*worker*/) {
    float* above = &map.at(0, 0, centre + step + 1);
    std::swap_ranges(above, above + plane, &map.at(0, 0, centre - step - 1));
  });
}

/// Crops or pads about the centre.
Volume in_box(const Volume& map, int box, int threads) {
  Volume result(box, map.voxel_angstrom);
  const int shared = std::min(box, map.box);
  const int from = map.box / 2 - shared / 2;
  const int to = box / 2 - shared / 2;
  parallel_for(shared, threads, [&](int z, int /*worker*/) {
    for (int y = 0; y < shared; ++y) {
      const std::size_t row = (static_cast<std::size_t>(from + z) * map.box + from + y) * map.box;
      std::copy_n(&map.voxels[row + from], shared, &result.at(to, to + y, to + z));
    }
  });
  return result;
}

}  // namespace

MapForm::MapForm(const Options& options, const Plan& plan)
    : plan_(&plan),
      plan_box_(plan.map_box()),
      box_(options.crop > 0 ? options.crop : plan_box_),
      voxel_angstrom_(options.voxel_size_angstrom.value_or(plan.voxel_angstrom())),
      is_relabelled_(voxel_angstrom_ != plan.voxel_angstrom()),
      is_recentred_(options.recenter_angstrom.value_or(Vector3{}) != Vector3{}),
      flip_hand_(options.flip_hand),
      density_scale_(static_cast<float>(options.density_scale)),
      threads_(thread_count(options)) {
  if (box_ > plan_box_ && options.personality != Personality::relion) {
    throw UsageError(fmt::format("--crop {} is larger than the map's box, {}", box_, plan_box_));
  }
  if (!options.fsc.empty()) read_filter(options.fsc);
}

void MapForm::read_filter(const std::string& path) {
  std::vector<double> curve = metadata::read_fsc_file(path);
  if (std::ssize(curve) != box_ / 2 + 1) {
    throw Error(fmt::format("{} has shells up to {}, and a map of box {} has shells up to {}", path, curve.size() - 1,
                            box_, box_ / 2));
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
  std::vector<std::string> steps;
  if (flip_hand_) steps.emplace_back("mirrored along z");
  if (box_ != plan_box_) steps.push_back(fmt::format("{} to a box of {}", crops() ? "cropped" : "padded", box_));
  if (is_relabelled_) steps.push_back(fmt::format("labelled {:g} Å a voxel", voxel_angstrom_));
  if (density_scale_ != 1) steps.push_back(fmt::format("multiplied by {:.4g} for RELION's grey scale", density_scale_));
  if (!given_filter_.empty()) steps.emplace_back("filtered by the given FSC");
  if (steps.empty()) return {};
  return {{"Written", fmt::format("{}", fmt::join(steps, ", "))}};
}

Volume MapForm::reframe(Volume map) const {
  map.voxel_angstrom = voxel_angstrom_;
  if (flip_hand_) mirror_z(map, threads_);
  if (box_ != plan_box_) map = in_box(map, box_, threads_);
  return map;
}

Volume MapForm::apply(Volume map) const {
  map = reframe(std::move(map));
  if (density_scale_ == 1) return map;
  for (float& value : map.voxels) value *= density_scale_;
  return map;
}

std::vector<double> MapForm::on_plan_shells(std::span<const double> fsc) const {
  std::vector<double> curve(plan_box_ / 2 + 1);
  const auto known = [&](std::size_t shell) { return fsc[std::min(shell, fsc.size() - 1)]; };
  for (std::size_t shell = 0; shell < curve.size(); ++shell) {
    const std::size_t below = shell * box_ / plan_box_;
    curve[shell] = std::lerp(known(below), known(below + 1), static_cast<double>(shell * box_ % plan_box_) / plan_box_);
  }
  return curve;
}

}  // namespace recfourier

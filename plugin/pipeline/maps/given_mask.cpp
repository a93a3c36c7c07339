#include "plugin/pipeline/maps/given_mask.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "plugin/pipeline/maps/mask_geometry.hpp"
#include "recfourier/analysis/validation.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

struct MapSize {
  int box;
  double voxel_angstrom;
  double stated_voxel_angstrom;  ///< Where an option relabels the maps, it relabels a mask made from them too.

  bool suits(const io::MapHeader& mask) const {
    return mask.box == box && (mask.voxel_angstrom == 0 || analysis::same_voxel(mask.voxel_angstrom, voxel_angstrom) ||
                               analysis::same_voxel(mask.voxel_angstrom, stated_voxel_angstrom));
  }
};

/// `other` tells what else would do.
[[noreturn]] void refuse(const std::string& name, const io::MapHeader& mask, const MapSize& map,
                         std::string_view other = {}) {
  const std::string difference = mask.box != map.box ? fmt::format("a box of {}, and the map has {}", mask.box, map.box)
                                                     : fmt::format("a voxel of {:.5g} Å, and the map has {:.5g} Å",
                                                                   mask.voxel_angstrom, map.voxel_angstrom);
  throw Error(fmt::format("the mask {} has {}: give one of {}³ voxels of {:.5g} Å{}", name, difference, map.box,
                          map.voxel_angstrom, other));
}

GivenMap mask_of(const Options& options) {
  GivenMap mask{options.mask};
  if (!options.mask_volume) return mask;
  mask.volume.box = options.mask_volume->box;
  // A Volume has 1 unless it is given a size.
  mask.volume.voxel_angstrom = options.mask_volume->voxel_angstrom == 1 ? 0 : options.mask_volume->voxel_angstrom;
  mask.volume.voxels = options.mask_volume->voxels.clone();
  return mask;
}

Volume read_mask(GivenMap given, double voxel_angstrom) {
  const std::string name = given.name;
  Volume mask = std::move(given).read();
  mask.voxel_angstrom = voxel_angstrom;
  analysis::check_mask(mask, name, mask.box, voxel_angstrom);
  return mask;
}

/// Means over cubes, about 32 along an axis, which leave little of a map's noise.
std::vector<double> coarse(const Volume& map) {
  const int step = std::max(map.box / 32, 1);
  const int side = map.box / step;
  std::vector<double> means(std::size_t{1} * side * side * side);
  const double share = 1.0 / (step * step * step);
  for (int z = 0; z < side * step; ++z) {
    for (int y = 0; y < side * step; ++y) {
      double* row = &means[(std::size_t{1} * (z / step) * side + y / step) * side];
      for (int x = 0; x < side * step; ++x) row[x / step] += share * map.at(x, y, z);
    }
  }
  return means;
}

/// The power that the halves share above the solvent's level, in those cubes.
std::vector<double> signal_power(const Volume& half1, const Volume& half2) {
  std::vector<double> power;
  for (const Volume* half : {&half1, &half2}) {
    const std::vector<double> density = coarse(*half);
    std::vector<double> sorted = density;
    const auto median = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, median);
    power.resize(density.size(), 1);
    for (std::size_t i = 0; i < power.size(); ++i) power[i] *= density[i] - *median;
  }
  return power;
}

double covered_share(const Volume& mask, const std::vector<double>& power) {
  const std::vector<double> weights = coarse(mask);
  double covered = 0;
  double total = 0;
  for (std::size_t i = 0; i < power.size(); ++i) {
    covered += weights[i] * power[i];
    total += power[i];
  }
  return total > 0 ? covered / total : 0;
}

double offset_voxels(const Volume& mask) {
  const Vector3 centre = centre_of_mass_voxels(mask);
  return std::sqrt(dot(centre, centre));
}

}  // namespace

Volume read_mask_for(GivenMap mask, int box, double voxel_angstrom) {
  const MapSize map{box, voxel_angstrom, voxel_angstrom};
  if (const io::MapHeader header = mask.header(); !map.suits(header)) refuse(mask.name, header, map);
  return read_mask(std::move(mask), voxel_angstrom);
}

GivenMask::GivenMask(const Options& options, const MapFrame& frame, const Optics& input)
    : name_(options.mask), input_(options.given_halves.empty() ? "the table's" : "the given half maps'") {
  if (name_.empty()) return;
  GivenMap given = mask_of(options);
  const io::MapHeader header = given.header();
  const Vector3 centre_angstrom = options.recenter_angstrom.value_or(Vector3{});
  is_recentred_ = centre_angstrom != Vector3{};
  options_ = is_recentred_ && options.flip_hand ? "--recenter and --flip_hand"
             : is_recentred_                    ? "--recenter"
                                                : "--flip_hand";

  const MapSize map{frame.box(), frame.voxel_angstrom(), frame.source_voxel_angstrom()};
  // A tomography project's own box lies between those of its images and its map.
  const int table_box = std::clamp(header.box, frame.source_box(), input.box_px);
  const double finer = 1.0 * frame.source_box() / table_box;
  const MapSize table{table_box, finer * map.voxel_angstrom, finer * map.stated_voxel_angstrom};
  if (!map.suits(header) && !table.suits(header)) {
    const bool same = map.box == input.box_px && frame.source_box() == input.box_px;
    refuse(name_, header, map,
           same ? ""
                : fmt::format(", or the refinement's, of {}³ voxels of {:.5g} Å", input.box_px, input.pixel_angstrom));
  }

  Volume mask = read_mask(std::move(given), table.stated_voxel_angstrom);
  // After --box, a mask of the map's size cannot be the refinement's.
  const bool may_move = table_box == input.box_px && (options.flip_hand || is_recentred_);
  if (table.suits(header) && (may_move || !map.suits(header))) {
    moved_ = frame.apply(resampled_mask(mask, frame.source_box(), centre_angstrom, thread_count(options)));
    if (statistics(moved_).maximum <= 0) moved_ = {};
  }
  if (map.suits(header)) as_given_ = std::move(mask);
  if (as_given_.box == 0 && moved_.box == 0) {
    throw Error(fmt::format("the mask {} is 0 in all of the map's box: check --recenter and --crop", name_));
  }
}

GivenMask::Choice GivenMask::for_halves(const Volume& half1, const Volume& half2) const {
  if (moved_.box == 0) return {as_given_.box > 0 ? &as_given_ : nullptr};
  if (as_given_.box == 0) return {&moved_, true};

  const std::vector<double> power = signal_power(half1, half2);
  const double as_given = covered_share(as_given_, power);
  const double moved = covered_share(moved_, power);
  // A mask around one part may cover more in the wrong place, but that part is what --recenter is for.
  const bool is_focused = is_recentred_ && std::max(as_given, moved) < 0.6;
  if (is_focused ? offset_voxels(moved_) < offset_voxels(as_given_) : moved > as_given) {
    return {&moved_, true, fmt::format("the mask {} is in {} frame, so it follows {}", name_, input_, options_)};
  }
  return {&as_given_, false,
          fmt::format("the mask {} suits the map after {}, so it is used as it is", name_, options_)};
}

}  // namespace recfourier

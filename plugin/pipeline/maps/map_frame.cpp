#include "plugin/pipeline/maps/map_frame.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"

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

MapFrame::MapFrame(const Options& options, int source_box, double source_voxel_angstrom, double voxel_angstrom)
    : source_box_(source_box),
      source_voxel_angstrom_(source_voxel_angstrom),
      box_(options.crop > 0 ? options.crop : source_box),
      voxel_angstrom_(voxel_angstrom),
      flip_hand_(options.flip_hand),
      threads_(thread_count(options)) {
  if (box_ > source_box && options.personality != Personality::relion) {
    throw UsageError(fmt::format("--crop {} is larger than the map's box, {}", box_, source_box));
  }
}

std::vector<std::string> MapFrame::steps() const {
  std::vector<std::string> steps;
  if (flip_hand_) steps.emplace_back("mirrored along z");
  if (box_ != source_box_) steps.push_back(fmt::format("{} to a box of {}", crops() ? "cropped" : "padded", box_));
  return steps;
}

Volume MapFrame::apply(Volume map) const {
  map.voxel_angstrom = voxel_angstrom_;
  if (flip_hand_) mirror_z(map, threads_);
  if (box_ != source_box_) map = in_box(map, box_, threads_);
  return map;
}

}  // namespace recfourier

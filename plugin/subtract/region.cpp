#include "plugin/subtract/region.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "plugin/pipeline/maps/map_frame.hpp"
#include "plugin/pipeline/maps/mask_geometry.hpp"
#include "recfourier/analysis/validation.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/io/volume_file.hpp"

namespace recfourier {
namespace {

double mass_of(const Volume& mask, int threads) {
  return statistics(mask, threads).mean * static_cast<double>(mask.voxels.size());
}

}  // namespace

const std::string& Region::mask_name(const SubtractOptions& options) {
  return options.keep.empty() ? options.remove : options.keep;
}

Region::Region(const SubtractOptions& options, double voxel_angstrom)
    : name_(mask_name(options)),
      keeps_(!options.keep.empty()),
      threads_(thread_count(options)),
      mask_(io::read_volume(name_)),
      centre_angstrom_(options.recenter_angstrom) {
  mask_.voxel_angstrom = voxel_angstrom;
  analysis::check_mask(mask_, name_, mask_.box, voxel_angstrom);
  if (options.recenter_on_mask) {
    Vector3& centre = centre_angstrom_.emplace(centre_of_mass_voxels(mask_));
    for (double& part : centre) part = static_cast<double>(std::lround(part)) * voxel_angstrom;
  }
  const MapFrame frame(options, mask_.box, voxel_angstrom, voxel_angstrom);
  if (centre_angstrom_ || options.crop > 0) {
    moved_ = frame.apply(resampled_mask(mask_, mask_.box, centre_angstrom_.value_or(Vector3{}), threads_));
  }
}

Volume Region::part(const Volume& map, bool inside) const {
  Volume result(map.box, map.voxel_angstrom);
  const std::size_t plane = std::size_t{1} * map.box * map.box;
  parallel_for(map.box, threads_, [&](int z, int /*worker*/) {
    for (std::size_t i = z * plane; i < (z + 1) * plane; ++i) {
      result.voxels[i] = map.voxels[i] * (inside ? mask_.voxels[i] : 1 - mask_.voxels[i]);
    }
  });
  return result;
}

std::string Region::description() const {
  std::string text = fmt::format("{} {}", keeps_ ? "all that is outside" : "what is inside", name_);
  if (centre_angstrom_) text += fmt::format("; then centred on {:g} Å", fmt::join(*centre_angstrom_, " "));
  if (moved_.box > 0 && moved_.box < mask_.box) text += fmt::format("; cropped to {} pixels", moved_.box);
  return text;
}

void Region::remark(Observer& observer) const {
  const auto is_between = [](float value) { return value > 0.01F && value < 0.99F; };
  if (std::ranges::none_of(mask_.voxels, is_between) && statistics(mask_, threads_).minimum < 0.5) {
    observer.notice(fmt::format(
        "the mask {} has a hard edge. Where that cuts through density, it stays in both halves and raises their FSC",
        name_));
  }
  if (!keeps_ || moved_.box == 0) return;
  if (const double lost = 1 - mass_of(moved_, threads_) / mass_of(mask_, threads_); lost > 0.05) {
    observer.warning(fmt::format("{:.0f} % of the mask {} lies outside the new box: check --recenter and --crop",
                                 100 * lost, name_));
  }
}

}  // namespace recfourier

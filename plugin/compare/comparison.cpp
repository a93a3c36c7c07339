#include "plugin/compare/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "plugin/pipeline/maps/given_mask.hpp"
#include "recfourier/analysis/validation.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {
namespace {

/// Many programs write 1 where they know none.
bool states_voxel(const io::MapHeader& header) { return header.voxel_angstrom > 0 && header.voxel_angstrom != 1; }

void check_output(const MapsToCompare& given, int box) {
  const std::optional<io::VolumeName> output = io::parse_volume_name(given.difference_file);
  if (!output) {
    throw UsageError(fmt::format("--difference {} names no format: end it in .h5, .hdf, .mrc, .map, .vol or .spi",
                                 given.difference_file));
  }
  std::vector<std::string> inputs;
  for (const GivenMap* input : {&given.map, &given.reference, &given.mask}) {
    if (!input->name.empty()) inputs.push_back(io::path_of_map(input->name));
  }
  io::check_distinct(std::array{output->path}, inputs);
  io::check_writable(output->path, sizeof(float) * box * box * box);
}

/// Returns the voxel size that the figures assume, or 0 if neither map states one.
double check_headers(const MapsToCompare& given, const io::MapHeader& map, const io::MapHeader& reference,
                     std::vector<std::string>& remarks) {
  if (map.box != reference.box) {
    throw Error(
        fmt::format("{} has box {}, but {} has box {}", given.map.name, map.box, given.reference.name, reference.box));
  }
  const double voxel =
      states_voxel(map) || reference.voxel_angstrom == 0 ? map.voxel_angstrom : reference.voxel_angstrom;
  if (given.makes_difference && states_voxel(reference) && !analysis::same_voxel(voxel, reference.voxel_angstrom)) {
    throw Error(
        fmt::format("{} has a voxel of {:.6g} Å, but {} has {:.6g} Å: for a difference, resample one on the other",
                    given.map.name, voxel, given.reference.name, reference.voxel_angstrom));
  }
  if (map.voxel_angstrom > 0 && reference.voxel_angstrom > 0 &&
      std::abs(map.voxel_angstrom / reference.voxel_angstrom - 1) > 1e-4) {
    remarks.push_back(fmt::format("voxel sizes differ: {:.6g} Å and {:.6g} Å; resolutions assume {:.6g} Å",
                                  map.voxel_angstrom, reference.voxel_angstrom, voxel));
  }
  const bool are_files = given.map.volume.box == 0 && given.reference.volume.box == 0;
  if (are_files && map.placement != reference.placement) {
    remarks.emplace_back("origins differ: the maps are compared voxel by voxel");
  }
  return voxel;
}

Volume read_finite_volume(GivenMap given, double voxel_angstrom, int threads) {
  const std::string name = given.name;
  Volume volume = std::move(given).read();
  if (!std::isfinite(statistics(volume, threads).mean)) throw Error(fmt::format("{} holds NaN or infinity", name));
  volume.voxel_angstrom = voxel_angstrom;
  return volume;
}

}  // namespace

Comparison compare_maps(MapsToCompare given) {
  const int threads = given.threads;
  given.makes_difference = given.makes_difference || !given.difference_file.empty();
  Comparison result;
  const io::MapHeader header = given.map.header();
  double voxel_angstrom = check_headers(given, header, given.reference.header(), result.remarks);
  if (!given.difference_file.empty()) check_output(given, header.box);
  const bool has_mask = !given.mask.name.empty();
  if (voxel_angstrom == 0 && has_mask) voxel_angstrom = given.mask.header().voxel_angstrom;
  if (voxel_angstrom == 0) {
    voxel_angstrom = 1;
    result.remarks.emplace_back("no voxel size is stated: resolutions are in voxels");
  }

  const Volume mask = has_mask ? read_mask_for(std::move(given.mask), header.box, voxel_angstrom) : Volume();
  Volume map = read_finite_volume(std::move(given.map), voxel_angstrom, threads);
  Volume reference = read_finite_volume(std::move(given.reference), voxel_angstrom, threads);
  result.error = map_error(map, reference, threads, has_mask ? &mask : nullptr);
  if (given.makes_difference)
    result.difference = scaled_difference(map, reference, has_mask ? &mask : nullptr, threads);
  if (has_mask) {
    result.corrected = analysis::resolution_under(mask, map, reference, threads);
    for (Volume* volume : {&map, &reference}) {
      std::ranges::transform(volume->voxels, mask.voxels, volume->voxels.begin(), std::multiplies{});
    }
  }
  result.curve = fourier_shell_correlation(map, reference, threads);
  if (result.difference && !given.difference_file.empty()) {
    io::write_volume(given.difference_file, result.difference->volume,
                     {.program_version = std::string(version()), .role = "difference", .placement = header.placement},
                     threads);
  }
  return result;
}

}  // namespace recfourier

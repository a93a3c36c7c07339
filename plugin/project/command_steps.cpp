#include "plugin/project/command_steps.hpp"

#include <fmt/core.h>

#include <cmath>

#include "recfourier/io/volume_file.hpp"

namespace recfourier {

metadata::StandIn size_of_map(const std::string& name, const Options& options) {
  const io::MapHeader header = Error::about(Subject::input_file, [&] { return io::read_map_header(name); });
  return {name, header.box, options.voxel_size_angstrom.value_or(header.voxel_angstrom)};
}

void check_map_size(const metadata::StandIn& map, const metadata::ProjectionSet& set, const Plan& plan) {
  // Headers hold a voxel size to about six digits, and programs round it to four.
  constexpr double kVoxelTolerance = 1e-3;
  if (map.box_px != plan.map_box()) {
    throw Error(Subject::input_file,
                fmt::format("{} has a box of {}, and the images of {} have one of {}: resample or pad it to theirs",
                            map.name, map.box_px, set.table, plan.map_box()));
  }
  if (map.pixel_angstrom == 0 || std::abs(map.pixel_angstrom / plan.voxel_angstrom() - 1) <= kVoxelTolerance) return;
  throw Error(Subject::input_file,
              fmt::format("{0} has voxels of {1:.6g} Å, and the images of {2} have pixels of {3:.6g} Å: resample it, "
                          "or if only its header is wrong give --voxel_size {3:.6g}",
                          map.name, map.pixel_angstrom, set.table, plan.voxel_angstrom()));
}

Volume read_finite_map(const std::string& name, int threads) {
  Volume map = Error::about(Subject::input_file, [&] { return io::read_volume(name); });
  if (!std::isfinite(statistics(map, threads).mean)) throw Error(Subject::input_file, name + " holds NaN or infinity");
  return map;
}

void tell_files(std::span<const std::string> names, std::span<const StageTime> stages, double seconds, int verbosity,
                Observer& observer) {
  constexpr std::size_t kMostListed = 5;
  if (verbosity >= 1 && names.size() > 2 * kMostListed) {
    observer.outcome(fmt::format("Wrote {} files, from {} on", names.size() - kMostListed, names.front()));
    names = names.last(kMostListed);
  }
  for (const std::string& name : names) {
    if (verbosity >= 1) observer.outcome("Wrote " + name);
  }
  for (const StageTime& stage : stages) {
    if (verbosity >= 2) observer.summary(fmt::format("{:<16}{:8.4f} s", stage.name, stage.seconds));
  }
  observer.summary(fmt::format("Done in {:.2f} s", seconds));
}

}  // namespace recfourier

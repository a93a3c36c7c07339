#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recfourier/core/map_placement.hpp"
#include "recfourier/core/volume.hpp"
#include "recfourier/io/stack.hpp"
#include "recfourier/io/staged_file.hpp"

namespace recfourier::io {

/// The version of /reconstruction that this release writes, and the newest that it reads.
inline constexpr int kMapFormatVersion = 1;

/// How a map was made. HDF5 keeps all of it, MRC the version, the role and the placement, and SPIDER only the role.
struct MapRecord {
  std::string program_version{};
  std::string options{};  ///< The options in effect, as a command line.
  std::string input_name{};
  std::vector<std::pair<std::string, std::int64_t>> counts{};  ///< Such as {"particles", 5000}. Read back by name.
  std::vector<double> fsc{};                   ///< The half maps' FSC for shells 0 to box / 2, or empty.
  std::vector<std::string> warnings{};         ///< Those of the run. They head the record.
  std::optional<std::int32_t> solver_steps{};  ///< How many steps the solver took, if it ran.
  std::optional<double> solver_residual{};     ///< Its last residual, relative to the data.
  std::string role{};                          ///< As what it was written, such as "mask".
  MapPlacement placement{};
  bool operator==(const MapRecord&) const = default;
};

/// A map's file name, split from Xmipp's optional suffix, as in "map.vol:mrc".
struct VolumeName {
  std::string path;
  FileFormat format;
};

/// HDF5 for .h5, .hdf and .hdf5, MRC for .mrc, .map and .rec, SPIDER for .vol, .spi and .xmp, in any letter case.
/// Nothing for another extension.
std::optional<VolumeName> parse_volume_name(std::string_view name);
/// The file that a map's name stands for: without a suffix such as ":mrc".
inline std::string path_of_map(const std::string& name) {
  const std::optional<VolumeName> parsed = parse_volume_name(name);
  return parsed ? parsed->path : name;
}

/// Writes the whole file. The caller commits it.
void write_volume(StagedFile& file, FileFormat format, const Volume& volume, const MapRecord& record = {},
                  int threads = 1);
/// Writes and commits, in the format that the name asks for. Throws UsageError if it asks for none.
void write_volume(const std::string& name, const Volume& volume, const MapRecord& record = {}, int threads = 1);

struct MapHeader {
  FileFormat format = FileFormat::mrc;
  int box = 0;
  double voxel_angstrom = 0;  ///< 0 if the file states none.
  MapPlacement placement{};
  std::optional<std::string> role{};  ///< That of its record, and nothing if another program wrote the file.
};

/// Throws Error unless the file holds one cubic map. It reads no voxels.
MapHeader read_map_header(const std::string& name);
/// Reads a cubic map in any of the three formats. The voxel size is 1 where the file states none.
Volume read_volume(const std::string& name);
/// Nothing unless `name` is an HDF5 map with /reconstruction.
std::optional<MapRecord> read_map_record(const std::string& name);

inline constexpr std::size_t kMrcHeaderBytes = 1024;

/// Writes the header of an MRC2014 stack, with its statistics marked as unknown. The caller writes the images after it.
void write_mrc_stack_header(StagedFile& file, int box_px, std::uint32_t count, double pixel_angstrom, PixelType type);

}  // namespace recfourier::io

#pragma once

// What a run's files are called.

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/analysis/deposition.hpp"
#include "recfourier/io/volume_file.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// As what a map was written (io::MapRecord::role). Users' files hold these words, so they must stay.
namespace role {
inline constexpr std::string_view kMap = "map";
inline constexpr std::string_view kClassMap = "class map";
inline constexpr std::string_view kMean = "mean of half maps";
inline constexpr std::string_view kHalf = "half map";
inline constexpr std::string_view kMask = "mask";
inline constexpr std::string_view kSharpened = "sharpened map";
inline constexpr std::string_view kLocalResolution = "local resolution";
inline constexpr std::string_view kLocallyFiltered = "locally filtered map";
}  // namespace role

/// Every name that one class's files can have, whatever the options ask for.
struct MapNames {
  io::VolumeName map;  ///< The other maps have its format.
  std::string fsc{};
  analysis::DepositionNames validation{};  ///< Its halves are the given ones, if they are not written.
  std::string moved_mask{};                ///< For a mask of the name validation.mask that had to follow the map.
  std::string validation_json{};
};

/// What Options::given_halves calls half maps in memory.
inline constexpr std::array<std::string_view, 2> kHalvesInMemory{"<half1>", "<half2>"};
/// Whether given half maps are files that go with the outputs as they are, so that none are written.
bool refers_to_given_halves(const Options& options);

/// Throws UsageError if -o names no format.
MapNames map_names(const Options& options, int class_number);
/// The two that a run with these options writes, or none.
std::vector<io::VolumeName> half_names(const Options& options, const MapNames& names);
/// The classes that have files beside -o, from any run.
std::vector<int> classes_on_disk(const Options& options);

/// One pair for all the classes.
struct AuditNames {
  std::string particles;
  std::string micrographs;
};
AuditNames audit_names(const Options& options, std::string_view table_extension);

/// Whether --mask names the very file that the mask would go to, which is then left alone.
bool mask_is_in_place(const Options& options, const MapNames& names);

/// The files that a run writes for these classes of maps, if each has all that is asked for.
struct PlannedOutputs {
  std::vector<std::string> maps;
  std::vector<std::string> others;
  std::vector<std::string> audit;
};
/// Throws Error if new half maps would stand beside an earlier map that stays.
PlannedOutputs planned_outputs(const Options& options, std::span<const int> classes,
                               std::string_view table_extension = "star");

}  // namespace recfourier

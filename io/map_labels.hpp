#pragma once

// What a map's header says besides its layout: where the map lies, who wrote it, and as what.

#include <cstddef>
#include <span>
#include <string_view>

#include "io/image_file.hpp"
#include "recfourier/io/hdf5.hpp"
#include "recfourier/io/volume_file.hpp"

namespace recfourier::io {

inline constexpr std::string_view kProgramName = "reconstruct-fourier";

/// Adds the record's role to an MRC or SPIDER header, and its placement to the first.
void put_labels(std::span<std::byte> header, FileFormat format, const MapRecord& record);
/// The same, for a file that has the groups of a map and its record.
void put_labels(hdf5::Node& root, const MapRecord& record);

/// Sets the placement and the role.
void read_labels(const ImageFile& file, MapHeader& map);

}  // namespace recfourier::io

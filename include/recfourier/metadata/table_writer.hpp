#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "recfourier/io/staged_file.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata {

/// A further column of a particle table.
struct Column {
  std::string_view label;
  std::function<std::string(std::size_t row)> cell;  ///< One word.
};

// The particle writers use a set's particles, images, optics, the paths of its stacks as they stand, its has_ flags,
// and its rows if it has halves or classes. Numbers are written so that they read back exactly.
// They throw Error for what the format has no column for. The caller commits the file.

void write_xmipp_table(io::StagedFile& file, const ProjectionSet& set, std::span<const Column> more = {});
/// RELION 3.1's layout, with an optics block.
void write_relion_table(io::StagedFile& file, const ProjectionSet& set, std::span<const Column> more = {});

/// An FSC for shells 0, 1, ... of a map, as the block data_fsc with RELION's labels. `relion_reconstruct --fsc`
/// filters by `gold_standard`, which is `fsc` if it is empty.
void write_fsc_table(io::StagedFile& file, std::span<const double> fsc, int box, double voxel_angstrom,
                     std::span<const double> gold_standard = {});

}  // namespace recfourier::metadata

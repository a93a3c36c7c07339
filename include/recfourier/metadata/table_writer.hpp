#pragma once

#include <span>

#include "recfourier/io/staged_file.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata {

// The particle writers use a set's particles, images, optics, the paths of its stacks as they stand, its has_ flags,
// and its rows if it has halves or classes. Numbers are written so that they read back exactly.
// They throw Error for what the format has no column for. The caller commits the file.

void write_xmipp_table(io::StagedFile& file, const ProjectionSet& set);
/// RELION 3.1's layout, with an optics block.
void write_relion_table(io::StagedFile& file, const ProjectionSet& set);

/// An FSC for shells 0, 1, ... of a map, as the block data_fsc with RELION's labels. `relion_reconstruct --fsc`
/// filters by `gold_standard`, which is `fsc` if it is empty.
void write_fsc_table(io::StagedFile& file, std::span<const double> fsc, int box, double voxel_angstrom,
                     std::span<const double> gold_standard = {});

}  // namespace recfourier::metadata

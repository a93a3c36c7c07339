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
struct ExtraColumn {
  std::string_view label;
  std::function<std::string(std::size_t row)> cell;  ///< One word.
};

// The particle writers use a set's particles, images, optics, the paths of its stacks as they stand, its has_ flags,
// and its rows if it has halves or classes. Numbers are written so that they read back exactly.
// They throw Error for what the format has no column for. The caller commits the file.

void write_xmipp_table(io::StagedFile& file, const ProjectionSet& set, std::span<const ExtraColumn> more = {});
/// RELION 3.1's layout, with an optics block. Groups with an MTF need a file of write_mtf_table() each, in `mtf_files`.
void write_relion_table(io::StagedFile& file, const ProjectionSet& set, std::span<const ExtraColumn> more = {},
                        std::span<const std::string> mtf_files = {});
/// For a detector pixel of 1 Å, so that the frequencies stay as they are.
void write_mtf_table(io::StagedFile& file, std::span<const MtfPoint> curve);

/// A file of one loop. Here a cell may be any text, and gets quotes if it needs them.
void write_star_block(io::StagedFile& file, std::string_view name, std::span<const ExtraColumn> columns,
                      std::size_t rows);

/// An FSC for shells 0, 1, ... of a map, as the block data_fsc with RELION's labels. `relion_reconstruct --fsc`
/// filters by `gold_standard`, which is `fsc` if it is empty.
void write_fsc_table(io::StagedFile& file, std::span<const double> fsc, int box, double voxel_angstrom,
                     std::span<const double> gold_standard = {});

}  // namespace recfourier::metadata

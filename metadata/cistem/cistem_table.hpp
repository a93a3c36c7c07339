#pragma once

#include <span>

#include "metadata/cistem/par_file.hpp"
#include "metadata/reading/set_builder.hpp"
#include "metadata/star/star_file.hpp"

namespace recfourier::metadata {

/// Whether it has cisTEM's labels.
bool is_cistem_block(const Block& block);

/// For cisTEM's STAR files, and for ParFile::star. `comments` are a ParFile's.
void read_cistem_rows(SetBuilder& builder, const StarFile& file, std::span<const Block* const> blocks,
                      const Microscope& comments);

}  // namespace recfourier::metadata

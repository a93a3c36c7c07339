#pragma once

// The rows of subtracted particles, which keep what it takes to undo the subtraction, and those of --revert.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "plugin/project/stack_files.hpp"
#include "plugin/subtract/geometry.hpp"
#include "recfourier/metadata/table_copy.hpp"

namespace recfourier {

/// Whether this program has subtracted from the table's images.
bool is_subtracted(const metadata::TableCopy& table);

/// The files of the images that --revert would give back, as the table names them.
std::vector<std::string> first_stacks(const metadata::TableCopy& table, const metadata::ProjectionSet& set,
                                      std::span<const Particle> particles);

/// `particles` are those that get a new image, with Particle::sum % 2 for their half. `scales` go by their id.
void write_subtracted_table(io::StagedFile& file, const metadata::TableCopy& table, std::span<const Particle> particles,
                            std::span<const float> scales, const Geometry& geometry, const StackFiles& stacks);

/// Throws Error unless the table is_subtracted(). Returns the number of rows.
std::size_t write_reverted_table(io::StagedFile& file, const metadata::TableCopy& table,
                                 const metadata::ProjectionSet& set);

void write_optimisation_set(io::StagedFile& file, const std::string& particles, const std::string& tomograms);

}  // namespace recfourier

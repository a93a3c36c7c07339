#pragma once

// A tomography project: particles in tomograms, and the tilt series that show them (docs/tomography.md).

#include "metadata/star/star_file.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata::tomography {

/// Throws UsageError for a value that is out of range.
void check_tilt_options(const TiltOptions& options);

/// Whether the file is an optimisation set, or the options name the tomograms that go with it.
bool is_project(const StarFile& file, const ReadOptions& options);

/// Fills `set` with a row for each particle and tilt, and returns problems in it. The CTF is always read.
/// Throws Error if the project cannot be read at all.
void read_project(ProjectionSet& set, const StarFile& file, ReadOptions options);

/// For the rows of a table that is no project. Throws UsageError for an option that they have no use for.
void refuse_tilt_options(const ProjectionSet& set, const TiltOptions& options);

}  // namespace recfourier::metadata::tomography

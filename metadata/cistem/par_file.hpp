#pragma once

// The parameter files of Frealign 9 and cisTEM 1, which have rows of numbers and no labels.

#include <optional>
#include <string>

#include "metadata/reading/source.hpp"

namespace recfourier::metadata {

/// Each is empty unless it is stated.
struct Microscope {
  std::optional<double> pixel_angstrom{};
  std::optional<double> voltage_kv{};
  std::optional<double> spherical_aberration_mm{};
  std::optional<double> amplitude_contrast{};
};

struct ParFile {
  /// A line 0 with the heading's words as labels, and then the file's lines as those of a STAR loop.
  std::string star;
  Microscope microscope{};  ///< From the comments that cisTEM's refine3d writes.
};

/// Nothing for another kind of file. Throws Error for a layout of other than 16 or 17 fields.
std::optional<ParFile> read_par_file(const Source& text);

}  // namespace recfourier::metadata

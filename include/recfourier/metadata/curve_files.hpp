#pragma once

#include <string>
#include <vector>

#include "recfourier/core/particle.hpp"

namespace recfourier::metadata {

/// A detector's MTF from RELION's STAR file, by rising frequency. The frequencies are still in cycles per pixel.
std::vector<MtfPoint> read_mtf_file(const std::string& path);

/// An FSC by shell, from the first block of a STAR file that has one.
std::vector<double> read_fsc_file(const std::string& path);

}  // namespace recfourier::metadata

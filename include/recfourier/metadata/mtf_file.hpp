#pragma once

#include <string>
#include <vector>

#include "recfourier/core/particle.hpp"

namespace recfourier::metadata {

/// A detector's MTF from RELION's STAR file, by rising frequency. The frequencies are still in cycles per pixel.
std::vector<MtfPoint> read_mtf_file(const std::string& path);

}  // namespace recfourier::metadata

#pragma once

#include <string>
#include <vector>

#include "recfourier/core/pose.hpp"

namespace recfourier::metadata {

/// The group that an Xmipp symmetry file generates. The file may be saved in any way that a table may.
std::vector<Matrix3> read_symmetry_file(const std::string& path);

}  // namespace recfourier::metadata

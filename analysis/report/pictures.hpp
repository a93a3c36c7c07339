#pragma once

#include <span>
#include <string>
#include <vector>

#include "recfourier/analysis/report.hpp"

namespace recfourier::report {

/// They share one grey scale, which leaves out the extreme 0.05 % at each end.
std::vector<std::string> to_grey_pngs(std::span<const Picture> pictures, int threads = 1);

}  // namespace recfourier::report

#pragma once

// The report's charts, as inline SVG that takes its colours from the page's style sheet.

#include <string>

#include "recfourier/analysis/report.hpp"

namespace recfourier::report {

std::string fsc_chart(const FscCurve& curve);
std::string view_chart(const ViewHistogram& views);

}  // namespace recfourier::report

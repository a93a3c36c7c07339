#pragma once

// The report's charts, as inline SVG that takes its colours from the page's style sheet.

#include <string>

#include "recfourier/analysis/report.hpp"

namespace recfourier::report {

/// Of unmasked halves.
std::string fsc_chart(const FscCurve& curve);
/// The four curves, or those that there are.
std::string fsc_chart(const analysis::Findings& findings);
std::string view_chart(const ViewHistogram& views);
std::string scale_chart(std::span<const analysis::ParticleFit> particles);

// These need findings that have a resolution.
std::string guinier_chart(const analysis::Findings& findings);
/// On the same axes as the views.
std::string direction_chart(const analysis::Findings& findings);
std::string reslog_chart(const analysis::ResLog& reslog);

}  // namespace recfourier::report

#pragma once

#include <string>

#include "recfourier/analysis/audit/findings.hpp"

namespace recfourier::report {

/// Empty if no particle has a scale.
std::string audit_section(const analysis::AuditFindings& findings);

}  // namespace recfourier::report

#pragma once

// What Options::audit adds to a Result: docs/audit.md.

#include <memory>

#include "recfourier/analysis/audit/findings.hpp"

namespace recfourier {

class AuditedTable;

struct Audit : analysis::AuditFindings {
  /// What save() needs to write the user's table back. Without it, save() writes only the table of micrographs.
  std::shared_ptr<const AuditedTable> table{};
};

}  // namespace recfourier

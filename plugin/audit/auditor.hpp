#pragma once

// --audit and --reweight as stages of a run.

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "plugin/audit/fitting.hpp"
#include "plugin/audit/tables.hpp"
#include "plugin/pipeline/maps/map_form.hpp"
#include "recfourier/plugin/audit.hpp"

namespace recfourier {

/// Its steps are collective, and come in the order below. The references must outlive it. The writer gets
/// the Audit from the step that makes it, and null otherwise.
class Auditor {
 public:
  /// Throws for what would stop the audit after the work.
  Auditor(TableSource& source, const MapForm& form, const engine::Placement& placement, bool writes_files, RunLog& log,
          engine::Ranks& ranks);

  /// With --reweight, makes half maps of its own, audits the particles, and gives the source their weights.
  std::shared_ptr<const Audit> before_maps();
  /// For the writer alone, with each class's half maps as they will be written.
  void add_class(const engine::ClassSums& sums, const Reconstruction& maps);
  /// Audits the particles if that is still to do, and tells the findings.
  std::shared_ptr<const Audit> after_maps();

 private:
  /// Returns what it found for each image.
  std::vector<ImageFit> fit();
  void warn(const Fits& fits) const;
  void tell_figures() const;

  TableSource& source_;
  const MapForm& form_;
  const engine::Placement& placement_;
  RunLog& log_;
  engine::Ranks& ranks_;
  bool reweights_;
  std::shared_ptr<AuditedTable> table_;
  std::vector<std::optional<analysis::Reference>> references_;  ///< By class position.
  std::size_t classes_added_ = 0;
  std::shared_ptr<const Audit> audit_;
};

/// Throws Error if these particles' half maps cannot be held against them.
void check_auditable(const Selection& selection);

/// The host memory that the audit takes beside one class's map and halves.
std::size_t audit_bytes(int box, std::size_t classes);

}  // namespace recfourier

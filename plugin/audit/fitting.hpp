#pragma once

// The passes that find each particle's scale against its own half map. A run's --audit and `subtract` share them.
// Their source must have been selected with half_maps. Both are collective, and only the writer has maps and results.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "plugin/pipeline/input/table_source.hpp"
#include "recfourier/analysis/audit/judgement.hpp"
#include "recfourier/analysis/audit/reference.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

using analysis::ImageFit;

/// None if a half is empty. They are as the plan makes them, whatever the options do to the maps that are written.
Reconstruction halves_in_table_frame(const engine::ClassSums& sums, const Plan& plan, Observer& observer);

/// Calls take(class position, maps) for each class that has both halves. They are in the table's frame.
void make_own_halves(const TableSource& source, const engine::Placement& placement, Observer& observer,
                     engine::Ranks& ranks, const std::function<void(std::size_t, Reconstruction)>& take);

/// Nothing if there are no halves, or if they share too little signal.
std::optional<analysis::Reference> reference_of(const Reconstruction& maps, int threads);

/// A class without a reference keeps the defaults of ImageFit, and a grey scale of 0.
struct Fits {
  std::vector<ImageFit> by_id;     ///< The tilts of a particle have the same.
  std::vector<double> grey_scale;  ///< By class position, as in analysis::ClassFit.

  /// Its micrographs are empty unless the set names them, and its examples unless the options ask for a report.
  analysis::AuditFindings findings;
  std::vector<std::uint32_t> unfitting_stacks;  ///< Those whose images hold nothing of their rows' projections.
};

/// `by_class` has the writer's references. With `for_findings` it fills the last two members too.
Fits fit_particles(const TableSource& source, std::span<const std::optional<analysis::Reference>> by_class,
                   const engine::Placement& placement, Observer& observer, engine::Ranks& ranks,
                   bool for_findings = false);

}  // namespace recfourier

#include "plugin/pipeline/input/job_symmetry.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "recfourier/core/error.hpp"
#include "recfourier/metadata/relion_job.hpp"

namespace recfourier {
namespace {

using metadata::RelionJob;

void check_groups(const std::vector<RelionJob>& jobs) {
  const RelionJob& first = jobs.front();
  for (const RelionJob& job : jobs) {
    std::string problem;
    if (job.symmetry.empty()) {
      problem = fmt::format("the sampling file that {} names is missing or states no symmetry", job.optimiser);
    } else if (!point_group(job.symmetry, DihedralAxis::x)) {
      problem = fmt::format("the symmetry of {}, {}, is no known point group", job.optimiser, job.symmetry);
    } else if (job.symmetry != first.symmetry) {
      problem = fmt::format("{} has the symmetry {}, and {} has {}", first.optimiser, first.symmetry, job.optimiser,
                            job.symmetry);
    }
    if (!problem.empty()) throw Error(Subject::table, problem + ": give --sym");
  }
}

}  // namespace

void take_symmetry_of_jobs(Options& options, metadata::ProjectionSet& set) {
  const std::vector<RelionJob> jobs = metadata::refinements_of(set);
  if (jobs.empty() || options.states_symmetry || options.symmetry != Options{}.symmetry) return;
  check_groups(jobs);
  const RelionJob& first = jobs.front();
  options.symmetry = first.symmetry;
  std::string taken = first.symmetry == Options{}.symmetry ? "" : "--sym " + first.symmetry;
  if (!options.helix && std::ranges::any_of(jobs, &RelionJob::is_helical)) {
    if (first.helix && std::ranges::all_of(jobs, [&](const RelionJob& job) { return job.helix == first.helix; })) {
      const Helix& helix = options.helix.emplace(*first.helix);
      taken += fmt::format("{}--helix {} {} {}", taken.empty() ? "" : " ", helix.twist_deg, helix.rise_angstrom,
                           helix.count);
    } else {
      set.warnings.push_back(fmt::format(
          "{} is of a helix, but has no one twist and rise for all its particles, so none is applied: give --helix",
          set.table));
    }
  }
  if (!taken.empty()) set.notices.push_back(fmt::format("{} is taken from {}", taken, first.optimiser));
}

}  // namespace recfourier

#pragma once

// The verdicts on a table's fit, in words.

#include <span>
#include <string>

#include "plugin/pipeline/trial/findings.hpp"
#include "recfourier/analysis/trial/fit.hpp"
#include "recfourier/metadata/suspicion.hpp"

namespace recfourier {

/// What was read, and how much of it the images may judge.
struct Hearing {
  std::string prefix{};  ///< Of each message, such as "run.star: ".
  std::span<const metadata::Suspicion> suspicions{};
  trial::Scope scope = trial::Scope::suspects;
  Allowed allowed{};
};

/// Adds the objections to the samples' table. A suspicion that the images clear is passed over in silence. One that
/// they leave open, as they do if there are no samples, is an objection or a notice, as it says.
trial::FitVerdict judge_fit(std::span<trial::Sample> classes, const Hearing& hearing, Findings& findings,
                            Observer& observer);

}  // namespace recfourier

#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "recfourier/analysis/report.hpp"
#include "recfourier/core/allow.hpp"

namespace recfourier {

/// What the trial has to say. It is told after the run's summary.
struct Findings {
  report::Facts facts;
  std::vector<Objection> objections;
  std::vector<std::string> notices;
  std::vector<std::string> warnings;

  bool stop(const Allowed& allowed) const {
    return std::ranges::any_of(objections, [&](const Objection& objection) { return !allowed.has(objection.check); });
  }
  /// All but the facts. Throws Error for the first objection that is not overruled.
  void tell(const Allowed& allowed, Observer& observer) const {
    for (const Objection& objection : objections) allowed.raise(objection, observer);
    for (const std::string& line : notices) observer.notice(line);
    for (const std::string& line : warnings) observer.warning(line);
  }
};

}  // namespace recfourier

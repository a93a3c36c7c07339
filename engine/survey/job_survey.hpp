#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/passes.hpp"
#include "recfourier/engine/job.hpp"

namespace recfourier::engine {

/// The contrast of a job's images, whichever backend, rank or earlier run measured them. 12 bytes an image.
class JobSurvey {
 public:
  /// The arguments must outlive it.
  JobSurvey(const Plan& plan, const Job& job, Ranks& ranks);

  /// Collective. Takes what the backends have measured.
  void collect(Workers& workers);

  /// For a checkpoint: a word for each particle, in the job's order.
  std::vector<std::int64_t> stored() const { return {words_.begin(), words_.end()}; }
  /// Takes that back. The images of a checkpoint that has no such list stay unjudged.
  void restore(std::span<const std::int64_t> stored);

  struct Verdict {
    std::vector<std::int64_t> constant;  ///< The particles that this takes from each of the job's pairs of sums.
    std::vector<std::string> warnings;
  };
  /// On the classes of a pass that is complete. Throws Error if a map or half map has only constant images.
  Verdict judge(const Pass& pass) const;

 private:
  const Plan& plan_;
  const Job& job_;
  Ranks& ranks_;
  std::vector<std::uint32_t> position_of_id_;
  std::vector<std::size_t> words_;
};

}  // namespace recfourier::engine

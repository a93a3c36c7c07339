#pragma once

#include <optional>
#include <span>

#include "engine/disk/scratch.hpp"

namespace recfourier::engine {

/// The total of a request's pairs of sums in scratch files, with those steps of VolumeOps that replace it as a whole.
/// The pairs stay as they are.
class ScratchTotal {
 public:
  /// The arguments must outlive it. It takes `memory_bytes` while it works.
  ScratchTotal(const Plan& plan, std::span<const ScratchSums> pairs, const FinishRequest& request,
               std::size_t memory_bytes, int threads)
      : plan_(plan), pairs_(pairs), request_(request), memory_bytes_(memory_bytes), threads_(threads) {}

  const ScratchSums& sums();
  /// The same, to be changed.
  ScratchSums& own();
  void regrid();
  void average();
  void convolve();

 private:
  PlaneSource source() const;
  PlaneSink writing_to(ScratchSums& result) const;

  const Plan& plan_;
  std::span<const ScratchSums> pairs_;
  const FinishRequest& request_;
  std::size_t memory_bytes_;
  int threads_;
  std::optional<ScratchSums> own_;
};

}  // namespace recfourier::engine

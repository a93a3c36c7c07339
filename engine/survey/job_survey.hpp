#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/passes.hpp"
#include "recfourier/engine/image_survey.hpp"
#include "recfourier/engine/job.hpp"

namespace recfourier::engine {

/// The contrast of a job's images, whichever backend, rank or earlier run measured them, and which of them the sums
/// leave out. 12 bytes an image. An image's position is its place in the job's list.
class JobSurvey {
 public:
  /// The references must outlive it.
  JobSurvey(const Plan& plan, const Job& job, int threads, Ranks& ranks);

  /// Collective. Takes what the backends have measured.
  void collect(Workers& workers);

  StoredSurvey stored() const;
  /// Collective. Takes that back from the writer's checkpoint.
  void restore(const StoredSurvey& stored);

  bool leaves_any_out() const { return !left_out_.empty(); }
  bool leaves_out(std::size_t position) const { return std::ranges::binary_search(left_out_, position); }

  struct Verdict {
    bool repeat = false;  ///< The pass's sums hold other images than they now should.
    // These are the writer's.
    std::vector<std::size_t> lost{};        ///< The positions of the images that are constant or left out.
    std::vector<std::int64_t> uncounted{};  ///< The particles that each of the job's pairs of sums has lost.
    std::vector<std::string> warnings{};
  };
  /// Collective. On the classes of a pass that is complete, once for each. The writer throws Error if too many images
  /// are far from their peers, or if a map or half map has no others. With --allow images, none is left out.
  Verdict judge(const Pass& pass, Observer& observer);

 private:
  Verdict decide(const Pass& pass, Observer& observer);
  /// Why the outliers that `lines` describe are not left out. `lost` are they and the constant images.
  std::optional<Objection> object_to(const std::vector<std::string>& lines, std::span<const std::size_t> lost) const;
  ImageFindings findings_on(const Pass& pass);
  /// Reads the images at these positions that no backend has measured.
  void measure(std::span<const std::size_t> positions);
  bool is_in(const Pass& pass, std::size_t position) const;
  std::vector<std::size_t> positions_of(std::span<const std::uint32_t> ids) const;
  std::vector<std::int64_t> particles_lost(std::span<const std::size_t> positions) const;
  /// Collective.
  void share_left_out();

  const Plan& plan_;
  const Job& job_;
  int threads_;
  Ranks& ranks_;
  std::vector<std::uint32_t> position_of_id_;
  std::vector<std::size_t> words_;
  std::vector<std::size_t> left_out_;  ///< Positions, rising.
  std::size_t outlier_count_ = 0;      ///< In the passes so far.
};

}  // namespace recfourier::engine

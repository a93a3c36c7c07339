#pragma once

#include <future>
#include <vector>

#include "plugin/input.hpp"
#include "plugin/journal.hpp"
#include "recfourier/analysis/fsc.hpp"
#include "recfourier/analysis/report.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

/// What is learnt from one class's maps. What it adds to the Reconstruction is written by Outputs::write_map.
class Analysis {
 public:
  /// Starts on the half maps in the background, while the full map is finished. The arguments must outlive it.
  Analysis(Reconstruction& maps, const Options& options);

  /// Waits for the curve that --regularize filters the full map by: the corrected one, if there is a validation.
  std::vector<double> regularizing_fsc() const;

  /// Once the full map is there: completes the Reconstruction, and tells the figures.
  void conclude(Journal& journal);

  /// After conclude(): the class's part of --report.
  report::MapSection report_section(const Origin& input) const;

 private:
  Reconstruction& maps_;
  const Options& options_;
  std::shared_future<FscCurve> fsc_;  ///< Only with --half_maps.
};

}  // namespace recfourier

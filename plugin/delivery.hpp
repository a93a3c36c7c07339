#pragma once

#include <deque>

#include "plugin/analysis.hpp"
#include "plugin/input.hpp"
#include "plugin/journal.hpp"
#include "plugin/outputs.hpp"
#include "plugin/pipeline.hpp"

namespace recfourier {

/// The last stage: it takes each class's maps, and keeps them or writes them in the background, as the request says.
class Delivery {
 public:
  /// `options` are those in effect. The references must outlive it.
  Delivery(const Request& request, const Origin& input, const Options& options, Journal& journal);

  /// Starts a class. The result stays in place, for the caller to complete.
  Reconstruction& add_halves(Reconstruction halves);
  /// Ends that class.
  void add_full_map(const Analysis& analysis);

  /// Writes the report and the timings, and gives all the files their names, the engine's too.
  Product commit(engine::Engine& engine);

 private:
  void write_report();

  const Request& request_;
  const Origin& input_;
  Journal& journal_;
  Result result_;
  report::Report report_;
  std::size_t maps_of_earlier_classes_ = 0;
  /// Unlike the result's vector, it does not move the volumes that are being written.
  std::deque<Reconstruction> finished_;
  Outputs outputs_{result_};  ///< Last, since it reads the members above.
};

}  // namespace recfourier

#pragma once

#include <deque>
#include <future>

#include "plugin/pipeline/input/source.hpp"
#include "plugin/pipeline/output/outputs.hpp"
#include "plugin/pipeline/pipeline.hpp"
#include "plugin/pipeline/run_log.hpp"

namespace recfourier {

/// The last stage: it takes each class's maps, and keeps them or writes them in the background, as the request says.
class ResultCollector {
 public:
  /// `options` are those in effect. The references must outlive it.
  ResultCollector(const Request& request, const MapSource& input, const Options& options, RunLog& log);

  const Options& options() const { return result_.options; }
  const MapSource& source() const { return input_; }

  /// Frees the class before the newest, once it is written, unless the maps are to be kept. So however many classes
  /// there are, only two are in memory if this comes before each.
  void make_room();
  /// Starts a class. The result stays in place, for the caller to complete.
  Reconstruction& add_halves(Reconstruction halves);
  /// Ends that class.
  void add_full_map();

  /// It ignores a null.
  void add_audit(std::shared_ptr<const Audit> audit);

  /// Writes the report and the timings, and gives all the files their names, the engine's too.
  Product commit(engine::Engine& engine);
  /// For maps that no engine made.
  Product commit();

 private:
  void write_report();

  const Request& request_;
  const MapSource& input_;
  RunLog& log_;
  Result result_;
  std::size_t maps_of_earlier_classes_ = 0;
  /// Unlike the result's vector, it does not move the volumes that are being written.
  std::deque<Reconstruction> finished_;
  std::deque<std::shared_future<report::MapSection>> report_sections_;  ///< Taken while the files are written.
  Outputs outputs_{result_};                                            ///< Last, since it reads the members above.
};

}  // namespace recfourier

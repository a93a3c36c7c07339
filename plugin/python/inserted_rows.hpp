#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "recfourier/analysis/trial/sample.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/metadata/value_checks.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier::python {

/// Such as "images 3, 7, counted from 0 over all insertions".
std::string name_images(std::span<const std::uint32_t> ids);

/// The values of a Reconstructor's images, which get the checks of a table's rows.
class InsertedRows {
 public:
  InsertedRows(const Plan& plan, const Options& options)
      : plan_(std::make_unique<Plan>(plan)),
        allowed_(options.allowed),
        has_halves_(options.half_maps),
        threads_(thread_count(options)) {}

  /// For the rows of one call, before any is inserted. Throws UsageError for values that cannot be right.
  /// Returns the kinds of rows that have to be left out.
  std::vector<metadata::Outliers> screen(std::span<const Particle> particles) const;
  void add_left_out(std::vector<metadata::Outliers> kinds);
  /// One of positive weight.
  void add(const Particle& particle) { particles_.push_back(particle); }
  /// After the rows of one call have been added. While a value looks wrong, it keeps some of their images, shrunk, by
  /// which judge() clears or confirms it. `read` gives the pixels at a position in `particles`.
  void sample_if_suspect(std::span<const Particle> particles,
                         const std::function<void(std::size_t, std::span<float>)>& read);
  void clear();

  std::span<const Particle> particles() const { return particles_; }
  /// Judges all of them together. Throws Error if the map would be wrong.
  void judge(Observer& observer);

 private:
  metadata::Rows rows_of(std::span<const Particle> particles) const {
    return {particles, plan_->optics(), plan_->settings().ctf};
  }

  std::unique_ptr<const Plan> plan_;  ///< The sample refers to it, also after a move.
  Allowed allowed_;
  bool has_halves_;
  int threads_;
  std::vector<Particle> particles_;
  std::vector<metadata::Outliers> left_out_;  ///< One for each kind of value.
  std::size_t checked_ = 0;                   ///< How many rows there were when suspicions were last looked for.
  bool is_suspect_ = false;
  std::optional<trial::Sample> sample_;
};

}  // namespace recfourier::python

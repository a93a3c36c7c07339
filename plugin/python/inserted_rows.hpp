#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/plan.hpp"
#include "recfourier/metadata/value_checks.hpp"

namespace recfourier::python {

/// Such as "images 3, 7, counted from 0 over all insertions".
std::string name_images(std::span<const std::uint32_t> ids);

/// The values of a Reconstructor's images, which get the checks of a table's rows.
class InsertedRows {
 public:
  InsertedRows(const Plan& plan, Allowed allowed)
      : optics_(plan.optics()), ctf_(plan.settings().ctf), allowed_(allowed) {}

  /// For the rows of one call, before any is inserted. Throws UsageError for values that cannot be right.
  /// Returns the kinds of rows that have to be left out.
  std::vector<metadata::Outliers> screen(std::span<const Particle> particles) const;
  void add_left_out(std::vector<metadata::Outliers> kinds);
  /// One of positive weight.
  void add(const Particle& particle) { particles_.push_back(particle); }
  void clear();

  std::span<const Particle> particles() const { return particles_; }
  /// Judges all of them together. Throws Error if the map would be wrong.
  void judge(Observer& observer) const;

 private:
  metadata::Rows rows_of(std::span<const Particle> particles) const { return {particles, optics_, ctf_}; }

  std::vector<Optics> optics_;
  CtfMode ctf_;
  Allowed allowed_;
  std::vector<Particle> particles_;
  std::vector<metadata::Outliers> left_out_;  ///< One for each kind of value.
};

}  // namespace recfourier::python

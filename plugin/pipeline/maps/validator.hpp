#pragma once

// --validate as a stage of a run: what it reads, the memory that it takes, and what it tells.

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugin/pipeline/maps/given_mask.hpp"
#include "plugin/pipeline/maps/map_form.hpp"
#include "recfourier/analysis/validation.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

class Validator {
 public:
  /// Reads the mask and the MTF, and throws Error unless they suit the plan's maps. Nothing without --validate.
  static std::optional<Validator> for_plan(const Options& options, const Plan& plan, const MapForm& form);
  /// For given half maps.
  Validator(const Options& options, const MapFrame& frame);

  /// Sets maps.validation from maps.halves. `angles` may be empty.
  void validate(Reconstruction& maps, std::span<const EulerAngles> angles, Observer& observer) const;

 private:
  Validator(const Options& options, int box, double voxel_angstrom);

  analysis::ValidationSettings settings_;
  GivenMask mask_;
  std::vector<Matrix3> operators_{kIdentity3};
};

/// Adds the files that are read for the maps once they are finished.
std::vector<std::string> with_finishing_inputs(std::vector<std::string> files, const Options& options);

/// The threads that a validation uses.
int validation_threads(const Options& options);

/// The host memory that it takes beside one class's map and halves. It is the same for any number of threads.
std::size_t validation_bytes(const Options& options, int box, double voxel_angstrom, bool several_classes);

/// The figures but the resolution, and the warnings and notices. `class_number` is 0 for a run's only map.
void tell_findings(const analysis::Findings& findings, int class_number, Observer& observer);

}  // namespace recfourier

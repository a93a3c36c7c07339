#pragma once

#include <optional>
#include <string>

namespace recfourier::metadata {

/// What the tables of cisTEM and Frealign may leave to the command line.
struct MissingValues {
  std::string stack{};
  std::optional<double> voltage_kv{};
  std::optional<double> spherical_aberration_mm{};
  std::optional<double> amplitude_contrast{};
  bool operator==(const MissingValues&) const = default;
};

}  // namespace recfourier::metadata

#pragma once

// The text files that other programs take from a validation.

#include <string>

#include "recfourier/analysis/validation.hpp"

namespace recfourier::analysis {

/// The files that these refer to. A name is empty if there is no such file.
struct DepositionNames {
  std::string map{};
  std::string half1{};
  std::string half2{};
  std::string mask{};
  std::string sharpened{};
  std::string local_resolution{};
  std::string fsc_xml{};
  std::string postprocess_star{};
};

/// The corrected curve, as EMDB takes it.
std::string fsc_xml(const Findings& findings);
/// What RELION's CTF refinement and polishing read. The findings must have a mask and a resolution.
std::string postprocess_star(const Findings& findings, const DepositionNames& names);

inline constexpr int kValidationFormatVersion = 1;
std::string validation_json(const Findings& findings, const DepositionNames& names);

}  // namespace recfourier::analysis

#pragma once

// The text files that other programs take from a validation.

#include <optional>
#include <string>
#include <string_view>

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
  std::string locally_filtered{};
  std::string fsc_xml{};
  std::string postprocess_star{};
};

/// The corrected curve, as EMDB takes it.
std::string fsc_xml(const Findings& findings);
/// What RELION's CTF refinement and polishing read. The findings must have a mask and a resolution.
std::string postprocess_star(const Findings& findings, const DepositionNames& names);

/// One value of a STAR file, in quotes if it needs them.
std::string star_value(std::string text);

inline constexpr int kValidationFormatVersion = 1;
std::string validation_json(const Findings& findings, const DepositionNames& names);

// For the start of a file, from any release.
bool is_own_fsc_xml(std::string_view text);
bool is_own_postprocess_star(std::string_view text);
/// A map that validation_json() names as an output, or "" if it names none. Nothing for any other text.
std::optional<std::string> output_named_in_json(std::string_view text);

}  // namespace recfourier::analysis

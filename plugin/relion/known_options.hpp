#pragma once

// The options of relion_reconstruct 3.1 to 5.1, and what becomes of each.

#include <span>
#include <string_view>

namespace recfourier::relion {

enum class Takes { nothing, text, number, whole_number };

enum class Use {
  mapped,    ///< The translation turns it into options of ours.
  idle,      ///< It is accepted in silence.
  noticed,   ///< It is accepted with a notice.
  refused,   ///< Unless it has its default.
  job_only,  ///< It is an External job's.
};

struct KnownOption {
  std::string_view name;
  Takes takes;
  std::string_view fallback;  ///< RELION's default.
  Use use;
  std::string_view ours;  ///< What does its work here, with the unit, or why nothing does.
};

std::span<const KnownOption> known_options();
/// Null for any other word.
const KnownOption* find_known(std::string_view name);

}  // namespace recfourier::relion

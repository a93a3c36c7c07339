#pragma once

// The checks that judge whether a map would be wrong. Each stops a run, unless --allow overrules it.

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "recfourier/core/observer.hpp"

namespace recfourier {

enum class Check : std::uint8_t { angles, ctf, pixel_size, images, fit, symmetry, halves };
/// In the order of the enumerators.
inline constexpr std::array<std::string_view, 7> kCheckNames{"angles", "ctf",      "pixel_size", "images",
                                                             "fit",    "symmetry", "halves"};

/// Why a check holds that the map would be wrong.
struct Objection {
  Check check = Check::fit;
  std::string text;  ///< The cause and the cure, in one line without a full stop.

  /// The text, with the --allow that overrules it.
  std::string as_error() const;
  /// The text, for a run that goes on.
  std::string as_notice() const;
};

/// The checks that the user has overruled.
class Allowed {
 public:
  void add(Check check) { checks_.set(static_cast<std::size_t>(check)); }
  /// By its name, or "all". Returns false for any other word.
  bool add(std::string_view name);
  bool has(Check check) const { return checks_.test(static_cast<std::size_t>(check)); }
  bool operator==(const Allowed&) const = default;

  /// Throws Error, or tells a notice if the check is overruled.
  void raise(const Objection& objection, Observer& observer) const;

 private:
  std::bitset<kCheckNames.size()> checks_;
};

}  // namespace recfourier

#include "recfourier/core/copies.hpp"

#include <fmt/core.h>

namespace recfourier {
namespace {

/// With less, the second blob's aliases fall on the particle: at 1.7 the error is four times that of inserted copies.
constexpr double kLeastPaddingToImpose = 2;

/// The second blob biases a plain division, and only the solver takes that out.
bool has_solver(const Settings& settings) {
  const double first_zero_sq = Blob(settings.blob.value_or(kDefaultBlob)).first_zero_sq();
  return settings.refine_steps > 0 && first_zero_sq > kFarthestFraction * kFarthestFraction;
}

}  // namespace

bool may_impose_symmetry(const Settings& settings) {
  return settings.grid_padding >= kLeastPaddingToImpose && has_solver(settings);
}

std::optional<Objection> object_to_stored_copies(const Plan& plan, std::string_view stored) {
  if (!plan.regrids() || may_impose_symmetry(plan.settings())) return std::nullopt;
  Settings refined = plan.settings();
  refined.refine_steps = Settings{}.refine_steps;
  const std::string_view cause =
      may_impose_symmetry(refined)
          ? "only the solver takes out the bias of that: leave out --refine 0, or make the sums anew with --refine 0"
          : "with their --padding or --blob that spoils the map: make the sums anew from the images, which now inserts "
            "every copy";
  return Objection{Check::symmetry,
                   fmt::format("for {}, the symmetry is imposed on the finished sums, and {}", stored, cause)};
}

}  // namespace recfourier

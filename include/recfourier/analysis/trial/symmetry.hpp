#pragma once

// Whether the particles have a symmetry.

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "recfourier/analysis/trial/sample.hpp"
#include "recfourier/core/observer.hpp"

namespace recfourier::trial {

using Group = std::vector<Matrix3>;

/// What the halves share when one is turned, over what they share as they are: 1 for a true operator, whatever the
/// noise and the views.
struct Agreement {
  double value = 0;
  double error = std::numeric_limits<double>::infinity();

  bool is_known() const { return error < std::numeric_limits<double>::infinity(); }
};

enum class Presence { unknown, absent, partial, present };

struct SymmetryVerdict {
  Presence presence = Presence::unknown;
  Agreement worst{};  ///< Of the group's operators.
};

class HalfSums;

/// The sample must outlive it.
class SymmetryTrial {
 public:
  explicit SymmetryTrial(Sample& sample);
  SymmetryTrial(const SymmetryTrial&) = delete;
  SymmetryTrial& operator=(const SymmetryTrial&) = delete;
  ~SymmetryTrial();

  /// Takes more images while the verdict is open.
  SymmetryVerdict judge(const Group& group, Observer& observer);
  /// The place of the largest group that the particles clearly have.
  std::optional<std::size_t> largest_present(std::span<const Group> groups);

 private:
  bool take_more();

  Sample& sample_;
  std::size_t taken_ = 0;
  std::unique_ptr<HalfSums> sums_;
};

/// For each group: whether it is larger than `given`, and its further operators take the entries' views to where there
/// are none, as after a refinement with that group.
std::vector<bool> views_fill_one_unit(std::span<const Entry> entries, std::span<const Group> groups,
                                      const Group& given);

}  // namespace recfourier::trial

#pragma once

#include <map>
#include <string>
#include <vector>

#include "recfourier/core/plan.hpp"

namespace recfourier::engine {

/// All that has to agree for two sets of sums to be added, and all that the finish needs of them.
struct Parameters {
  /// As text, under the option's name where there is one: {"padding", "2 2"}. Files store them as they are.
  /// A parameter that format version 1 lacks is left out when it has its default, so older files still agree.
  std::map<std::string, std::string> values;
  std::vector<Matrix3> symmetry;
};

Parameters parameters_of(const Plan& plan, const std::map<std::string, std::string>& further = {});

/// The word for --sym that gives this group, or nothing if it took a file.
std::string group_name(const std::vector<Matrix3>& group);

/// A plan that can finish such sums, but not add images to them. Throws Error if a value is missing or malformed.
Plan finishing_plan(const Parameters& parameters);

/// What sums with these parameters have to become in order to be added to the `other` ones, as far as that can be done:
/// the default blob of format version 1 turns into today's, and copies in different states are all imposed.
Parameters convertible_form(Parameters parameters, const Parameters& other);

/// Whether the first were made without a CTF, and the second with the one that a table gets by default.
bool lacks_ctf_of(const Parameters& parameters, const Parameters& other);

/// Such as "--padding is 2 2 in a.h5 but 1 1 in b.h5", for every difference. Empty if there is none.
std::string describe_differences(const Parameters& a, const std::string& a_name, const Parameters& b,
                                 const std::string& b_name);

}  // namespace recfourier::engine

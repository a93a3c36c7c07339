#pragma once

#include <string>
#include <string_view>

namespace recfourier {

/// Messages quote file names and table cells. This shows the bytes of control characters as \xNN, so that they cannot
/// steer a terminal. Newlines and tabs stay.
std::string printable(std::string_view text);

}  // namespace recfourier

#pragma once

#include <optional>
#include <string>

#include "recfourier/metadata/source.hpp"

namespace recfourier::metadata {

/// An old Xmipp document (.doc) or selection (.sel) file as STAR text, with every row on the line it had.
/// Nothing for any other file.
std::optional<std::string> legacy_as_star(const Source& text);

}  // namespace recfourier::metadata

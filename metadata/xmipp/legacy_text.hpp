#pragma once

#include <optional>
#include <string>

#include "metadata/reading/source.hpp"

namespace recfourier::metadata {

/// An old Xmipp document (.doc) file as STAR text, with every row on the line it had. Nothing for any other file,
/// but an old selection (.sel) file, which can hold no poses, is refused with Error.
std::optional<std::string> legacy_as_star(const Source& text);

}  // namespace recfourier::metadata

#pragma once

// A Result apart from its voxels, which Python pickles as arrays.

#include <cstdint>
#include <span>
#include <vector>

#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier::python {

std::vector<std::uint8_t> describe_result(const Result& result);
/// Its volumes are zero. Throws Error for a description that it cannot read.
Result described_result(std::span<const std::uint8_t> description);

/// All that are not empty, in a fixed order.
std::vector<Volume*> volumes_of(Result& result);

}  // namespace recfourier::python

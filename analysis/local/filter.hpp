#pragma once

// The locally filtered map. Filtering the whole map for each window would take thousands of transforms. Instead the map
// is split into a few bands of frequency, and each band is weighted, voxel by voxel, by its share of signal there.

#include <functional>
#include <span>

#include "analysis/local/windows.hpp"

namespace recfourier::analysis {

/// Adds it to `result`. `gains` are by |k|², and hold everywhere. `work` is left undefined.
void filter_locally(Transform& transform, const Spectrum& mean, Spectrum& work, std::span<const float> gains,
                    const LocalFscs& local, const std::function<void()>& poll, Volume& result);

}  // namespace recfourier::analysis

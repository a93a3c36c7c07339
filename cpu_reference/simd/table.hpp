#pragma once

#include "recfourier/cpu_reference/simd/nearest.hpp"
#include "recfourier/cpu_reference/simd/samples.hpp"
#include "recfourier/cpu_reference/simd/scatter.hpp"
#include "recfourier/cpu_reference/simd/volume.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

inline constexpr Kernels kKernels{
    .lanes = kLanes,
    .masked_sum = masked_sum,
    .forward_plane = forward_plane,
    .inverse_plane = inverse_plane,
    .make_samples = make_samples,
    .locate = locate,
    .scatter = scatter,
    .drain = drain,
    .gather_nearest = gather_nearest,
    .synthesize_row = synthesize_row,
    .normal_row = normal_row,
    .filter_row = filter_row,
};

}  // namespace recfourier::cpu::RECFOURIER_SIMD

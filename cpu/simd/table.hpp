#pragma once

#include "cpu/simd/drain.hpp"
#include "cpu/simd/flat_regrid.hpp"
#include "cpu/simd/layers.hpp"
#include "cpu/simd/nearest.hpp"
#include "cpu/simd/pixels.hpp"
#include "cpu/simd/project.hpp"
#include "cpu/simd/regrid.hpp"
#include "cpu/simd/scatter.hpp"
#include "cpu/simd/tiles.hpp"
#include "cpu/simd/volume.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

inline constexpr Kernels kKernels{
    .lanes = kLanes,
    .pixel_totals = pixel_totals,
    .forward_plane = forward_plane,
    .forward_image = forward_image,
    .inverse_plane = inverse_plane,
    .make_samples = make_samples,
    .locate = locate,
    .scatter = scatter,
    .drain = drain,
    .gather_nearest = gather_nearest,
    .synthesize_row = synthesize_row,
    .normal_row = normal_row,
    .analyze_row = analyze_row,
    .add_shell_totals = add_shell_totals,
    .split_lines = split_lines,
    .join_lines = join_lines,
    .synthesize_layer = synthesize_layer,
    .filter_layer = filter_layer,
    .regrid_row = regrid_row,
    .regrid_flat = regrid_flat,
    .spectrum_row = spectrum_row,
    .read_slice = read_slice,
};

}  // namespace recfourier::cpu::RECFOURIER_SIMD

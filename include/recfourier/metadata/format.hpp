#pragma once

// What the code that serves every kind of table has to know of each. A new format adds a record and a reader.

#include <string_view>

#include "recfourier/core/symmetry.hpp"

namespace recfourier::metadata {

struct Format {
  std::string_view name;
  DihedralAxis dihedral_axis = DihedralAxis::x;
  bool states_icosahedral_axes = true;  ///< Its program means one setting by i: i2, unless the next is set.
  bool names_first_axes = false;        ///< It means i1 by i, and t1 by t.

  // Columns, for messages.
  std::string_view ctf_scale_column{};
  std::string_view phase_shift_column{};
  std::string_view micrograph_pixel_column{};

  bool phase_shift_in_degrees = false;
  bool has_xmipp_ctf = false;           ///< Its CTF's terms are those that --useCTF divides by.
  bool confirms_odd_sign = true;        ///< The sign of its beam tilt and trefoil is known.
  bool may_lack_one_angle = false;      ///< Rot or tilt is 0 if its column is missing.
  bool may_have_surplus_cells = false;  ///< A row may be longer than the list of labels.
  bool fills_unused_split = false;      ///< A table without a split says half 1 in every row.
  bool takes_passthrough = false;
  bool takes_missing_values = false;  ///< It names no stack, and does not state the images' contrast.
  bool refines_halves_together = false;

  bool orders_axes = false;           ///< The axis order in an MRC header is heeded.
  bool may_list_volumes = true;       ///< A cube may be a 3-D particle, and no stack.
  bool rescales_headers = false;      ///< Its extraction writes the particles' own pixel size into their stacks.
  bool may_shift_odd_centre = false;  ///< Its projector puts the centre of an odd box one pixel further on.
};

inline constexpr Format kXmippFormat{.name = "Xmipp",
                                     .ctf_scale_column = "square of ctfK",
                                     .micrograph_pixel_column = "ctfSamplingRate",
                                     .has_xmipp_ctf = true,
                                     .may_lack_one_angle = true,
                                     .may_have_surplus_cells = true,
                                     .orders_axes = true};

inline constexpr Format kRelionFormat{.name = "RELION",
                                      .ctf_scale_column = "rlnCtfScalefactor",
                                      .phase_shift_column = "rlnPhaseShift",
                                      .micrograph_pixel_column = "rlnMicrographPixelSize",
                                      .phase_shift_in_degrees = true,
                                      .rescales_headers = true,
                                      .may_shift_odd_centre = true};

inline constexpr Format kCryosparcFormat{.name = "cryoSPARC",
                                         .dihedral_axis = DihedralAxis::y,
                                         .states_icosahedral_axes = false,
                                         .ctf_scale_column = "alignments3D/alpha",
                                         .phase_shift_column = "ctf/phase_shift_rad",
                                         .confirms_odd_sign = false,
                                         .fills_unused_split = true,
                                         .takes_passthrough = true,
                                         .may_list_volumes = false};

/// With Frealign's.
inline constexpr Format kCistemFormat{.name = "cisTEM",
                                      .names_first_axes = true,
                                      .phase_shift_column = "the phase shift",
                                      .takes_missing_values = true,
                                      .refines_halves_together = true,
                                      .may_list_volumes = false};

/// Python's arrays.
inline constexpr Format kArrayFormat{.name = "arrays",
                                     .ctf_scale_column = "ctf[:, 5]",
                                     .phase_shift_column = "the phase shift",
                                     .phase_shift_in_degrees = true};

}  // namespace recfourier::metadata

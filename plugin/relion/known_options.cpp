#include "plugin/relion/known_options.hpp"

#include <algorithm>
#include <array>

namespace recfourier::relion {
namespace {

constexpr std::string_view kHelix = "use --helix TWIST RISE COUNT, in degrees, angstroms and asymmetric units";
constexpr std::string_view kNoMask = "--ewald weights the side bands, and masks nothing";
constexpr std::string_view kNoGridding = "a solver takes the place of RELION's gridding";
constexpr std::string_view kBlob = "samples are spread by a blob, and only --fast inserts at the nearest voxel";
constexpr std::string_view kNoNoise = "no random errors are added to the poses";
constexpr std::string_view kNoVolumes =
    "the particles must be 2-D images: for subtomograms, give their optimisation set";
constexpr std::string_view kOnlyImages = "only the images themselves are reconstructed";
constexpr std::string_view kSums = "--save_sums writes the sums, and the merge command starts from them";
constexpr std::string_view kOtherInput = "only particles and a mask are read";

constexpr auto kKnown = std::to_array<KnownOption>({
    {"--i", Takes::text, "", Use::mapped, "use -i TABLE"},
    {"--o", Takes::text, "relion.mrc", Use::mapped, "use -o MAP"},
    {"--sym", Takes::text, "c1", Use::mapped, "use --sym GROUP"},
    {"--verb", Takes::whole_number, "1", Use::mapped, "use -v LEVEL"},
    {"--maxres", Takes::number, "-1", Use::mapped, "use --max_resolution ANGSTROM"},
    {"--pad", Takes::number, "2", Use::mapped, "use --padding 2 FACTOR"},
    {"--img", Takes::text, "", Use::mapped, "use --datadir DIR"},
    {"--subset", Takes::whole_number, "-1", Use::mapped, "use --subset HALF"},
    {"--class", Takes::whole_number, "-1", Use::mapped, "use --class N"},
    {"--angpix", Takes::number, "-1", Use::mapped,
     "use --sampling for the images' pixel, --voxel_size to relabel the map, both in angstroms, or --box N for a "
     "coarser voxel"},
    {"--newbox", Takes::whole_number, "-1", Use::mapped,
     "use --crop N, in voxels. --box N keeps the field of view instead"},
    {"--ctf", Takes::nothing, "", Use::mapped, "use --ctf"},
    {"--ctf_phase_flipped", Takes::nothing, "", Use::mapped, "use --phaseFlipped"},
    {"--only_flip_phases", Takes::nothing, "", Use::mapped, "use --only_flip_phases"},
    {"--ctf_intact_first_peak", Takes::nothing, "", Use::mapped, "use --ctf_intact_first_peak"},
    {"--ewald", Takes::nothing, "", Use::mapped, "use --ewald positive"},
    {"--reverse_curvature", Takes::nothing, "", Use::mapped, "use --ewald negative"},
    {"--mask_diameter", Takes::number, "-1", Use::mapped, "use --mask_diameter, in angstroms"},
    {"--nr_helical_asu", Takes::whole_number, "1", Use::mapped, kHelix},
    {"--helical_twist", Takes::number, "0", Use::mapped, kHelix},
    {"--helical_rise", Takes::number, "0", Use::mapped, kHelix},
    {"--fom_weighting", Takes::nothing, "", Use::mapped, "use --weight"},
    {"--fsc", Takes::text, "", Use::mapped, "use --fsc FILE, or --regularize for the half maps' own curve"},
    {"--j", Takes::whole_number, "", Use::mapped, "use --thr THREADS"},
    {"--pipeline_control", Takes::text, "", Use::mapped, "only RELION's pipeline needs it"},
    {"--width_mask_edge", Takes::number, "3", Use::idle, kNoMask},
    {"--sectors", Takes::whole_number, "2", Use::idle, kNoMask},
    {"--skip_mask", Takes::nothing, "", Use::idle, kNoMask},
    {"--skip_weighting", Takes::nothing, "", Use::noticed, "the side bands are always weighted"},
    {"--skip_gridding", Takes::nothing, "", Use::idle, kNoGridding},
    {"--dont_skip_gridding", Takes::nothing, "", Use::idle, kNoGridding},
    {"--iter", Takes::whole_number, "10", Use::idle, kNoGridding},
    {"--blob_r", Takes::number, "1.9", Use::idle, kNoGridding},
    {"--blob_m", Takes::whole_number, "0", Use::idle, kNoGridding},
    {"--blob_a", Takes::number, "15", Use::idle, kNoGridding},
    {"--NN", Takes::nothing, "", Use::noticed, kBlob},
    {"--r_min_nn", Takes::whole_number, "10", Use::noticed, kBlob},
    {"--subtract", Takes::text, "", Use::refused,
     "take the density out of the images first, with reconstruct-fourier subtract"},
    {"--refdim", Takes::whole_number, "3", Use::refused, "only 3-D maps are made"},
    {"--angular_error", Takes::number, "0", Use::refused, kNoNoise},
    {"--shift_error", Takes::number, "0", Use::refused, kNoNoise},
    {"--3d_rot", Takes::nothing, "", Use::refused, kNoVolumes},
    {"--normalised_subtomo", Takes::nothing, "", Use::refused, kNoVolumes},
    {"--skip_subtomo_multi", Takes::nothing, "", Use::refused, kNoVolumes},
    {"--ctf3d_not_squared", Takes::nothing, "", Use::refused, kNoVolumes},
    {"--reconstruct_ctf", Takes::whole_number, "-1", Use::refused, kOnlyImages},
    {"--ctf2", Takes::nothing, "", Use::refused, kOnlyImages},
    {"--reconstruct_noise", Takes::text, "", Use::refused, kOnlyImages},
    {"--read_weights", Takes::nothing, "", Use::refused,
     "weights come from the CTF and from the table, and not from images"},
    {"--write_debug_output", Takes::nothing, "", Use::refused, kSums},
    {"--debug", Takes::text, "", Use::refused, kSums},
    {"--debug_ori_size", Takes::whole_number, "1", Use::refused, kSums},
    {"--debug_size", Takes::whole_number, "1", Use::refused, kSums},
    {"--external_reconstruct", Takes::nothing, "", Use::refused,
     "no other program is run on the sums, which --save_sums writes"},
    {"--in_parts", Takes::text, "", Use::job_only, "use -i TABLE"},
    {"--in_mask", Takes::text, "", Use::job_only, "use --mask FILE"},
    {"--in_3dref", Takes::text, "", Use::job_only, kOtherInput},
    {"--in_coords", Takes::text, "", Use::job_only, kOtherInput},
    {"--in_mics", Takes::text, "", Use::job_only, kOtherInput},
    {"--in_movies", Takes::text, "", Use::job_only, kOtherInput},
});

}  // namespace

std::span<const KnownOption> known_options() { return kKnown; }

const KnownOption* find_known(std::string_view name) {
  const auto* found = std::ranges::find(kKnown, name, &KnownOption::name);
  return found == kKnown.end() ? nullptr : found;
}

}  // namespace recfourier::relion

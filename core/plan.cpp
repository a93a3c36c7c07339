#include "recfourier/core/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/core/regrid.hpp"

namespace recfourier {
namespace {

/// Resets each setting that the others leave without effect, and tells of those that were not at their default.
void switch_off_idle(Settings& settings, std::vector<std::string>& notices) {
  const Settings defaults;
  const auto switch_off = [&](bool idle, auto Settings::*member, std::string_view option, std::string_view when) {
    if (!idle || settings.*member == defaults.*member) return;
    notices.push_back(fmt::format("{} has no effect {}", option, when));
    settings.*member = defaults.*member;
  };
  const bool is_plain_ctf = settings.ctf == CtfMode::weighted && settings.ewald == Ewald::off;
  constexpr std::string_view kNotPlain = "without a CTF, or with --useCTF or --ewald";
  switch_off(settings.ctf == CtfMode::none, &Settings::phase_flipped, "--phaseFlipped", "without a CTF");
  switch_off(!is_plain_ctf, &Settings::only_flip_phases, "--only_flip_phases", kNotPlain);
  switch_off(settings.phase_flipped, &Settings::only_flip_phases, "--only_flip_phases", "on flipped images");
  switch_off(!is_plain_ctf, &Settings::intact_first_peak, "--ctf_intact_first_peak", kNotPlain);
  switch_off(settings.ctf != CtfMode::divided, &Settings::min_ctf, "--minCTF", "without --useCTF");
  switch_off(settings.ewald == Ewald::off, &Settings::mask_diameter_angstrom, "--mask_diameter", "without --ewald");
  switch_off(settings.max_resolution_per_px > 1, &Settings::max_resolution_per_px, "--max_resolution",
             "above 0.5: it is in cycles per pixel, not angstroms");

  const auto stop_refining = [&](bool idle, std::string_view when) {
    switch_off(idle && settings.refine_steps > 0, &Settings::refine_steps, "--refine", when);
    if (idle) settings.refine_steps = 0;
  };
  stop_refining(settings.method == Method::xmipp, "with --method xmipp");
  stop_refining(settings.fast, "with --fast");
  stop_refining(settings.grid_padding < kLeastPaddingToRefine, "with a grid padding below 1.5");
}

Settings resolved(Settings settings, std::vector<std::string>& notices) {
  if (settings.ctf == CtfMode::from_table) settings.ctf = CtfMode::none;
  check_settings(settings);
  switch_off_idle(settings, notices);
  const bool xmipp = settings.method == Method::xmipp;
  if (!settings.blob) settings.blob = xmipp ? BlobShape{1.9, 0, 15} : kDefaultBlob;
  if (xmipp || settings.fast || (settings.operators.size() == 1 && !settings.helix)) settings.copies = Copies::inserted;
  settings.max_resolution_per_px = std::min(settings.max_resolution_per_px, 0.5);
  return settings;
}

void check_optics(const Optics& optics, const Settings& settings) {
  if (optics.box_px < limits::kMinBox || optics.box_px > limits::kMaxBox) {
    throw Error(
        fmt::format("the box must be from {} to {} pixels, not {}", limits::kMinBox, limits::kMaxBox, optics.box_px));
  }
  if (!(optics.pixel_angstrom > 0) || !std::isfinite(optics.pixel_angstrom)) {
    throw Error(fmt::format("the pixel size must be above 0, not {}", optics.pixel_angstrom));
  }
  const auto& m = optics.magnification;
  const double area = m[0] * m[3] - m[1] * m[2];
  if (!(area > 0.25 && area < 4)) throw Error(fmt::format("the magnification matrix has the determinant {}", area));
  if (settings.ctf == CtfMode::none) return;
  if (!(optics.voltage_kv > 0)) throw Error("the CTF needs a voltage");
  if (!(std::abs(optics.amplitude_contrast) <= 1)) {
    throw Error(fmt::format("the amplitude contrast is a fraction, so it cannot be {}", optics.amplitude_contrast));
  }
  if (optics.even_zernike_rad.size() > limits::kMaxEvenZernikeTerms ||
      optics.odd_zernike_rad.size() > limits::kMaxOddZernikeTerms) {
    throw Error(fmt::format("at most {} even and {} odd Zernike terms are supported", limits::kMaxEvenZernikeTerms,
                            limits::kMaxOddZernikeTerms));
  }
  if (optics.premultiplied && (settings.ctf == CtfMode::divided || settings.ewald != Ewald::off)) {
    throw Error("the images are premultiplied by their CTF, so they need --ctf, without --ewald or --useCTF");
  }
}

/// A copy that left the box would come back in at the grid's other end.
void check_helix_fits(const Helix& helix, double width_angstrom) {
  const int farthest_unit = helix.count / 2;
  const double reach_angstrom = farthest_unit * std::abs(helix.rise_angstrom);
  if (reach_angstrom <= width_angstrom) return;
  throw UsageError(fmt::format(
      "--helix moves copies by up to {:g} Å, which is out of the box of {:g} Å: check its rise, its count and the "
      "pixel size",
      reach_angstrom, width_angstrom));
}

int padded_size(int box, double padding) {
  const int size = static_cast<int>(box * padding + 1e-6);  // 10 · 1.1 is 11, whatever the rounding.
  if (size > limits::kMaxPaddedBox) {
    throw UsageError(fmt::format("--padding {} makes a box of {} into {}, and the limit is {}", padding, box, size,
                                 limits::kMaxPaddedBox));
  }
  return size;
}

double interpolate(const std::vector<MtfPoint>& curve, double frequency_per_angstrom) {
  if (curve.empty()) return 1;
  const auto above = std::ranges::upper_bound(curve, frequency_per_angstrom, {}, &MtfPoint::frequency_per_angstrom);
  if (above == curve.begin()) return curve.front().value;
  if (above == curve.end()) return curve.back().value;
  const MtfPoint& below = *(above - 1);
  return std::lerp(below.value, above->value,
                   (frequency_per_angstrom - below.frequency_per_angstrom) /
                       (above->frequency_per_angstrom - below.frequency_per_angstrom));
}

}  // namespace

Plan::Plan(Settings settings, std::vector<Optics> optics)
    : settings_(resolved(std::move(settings), notices_)),
      optics_(std::move(optics)),
      blob_(settings_.blob.value_or(BlobShape{})),
      symmetry_(split_symmetry(settings_.operators, settings_.helix.has_value())) {
  if (optics_.empty() || optics_.size() > limits::kMaxOpticsGroups) {
    throw Error(fmt::format("there must be 1 to {} optics groups, not {}", limits::kMaxOpticsGroups, optics_.size()));
  }
  for (const Optics& group : optics_) check_optics(group, settings_);

  const Optics& first = optics_.front();
  if (settings_.box == 0) settings_.box = first.box_px;
  if (map_box() > first.box_px) {
    throw UsageError(fmt::format("--box {} is larger than the images' box, {}", map_box(), first.box_px));
  }
  const double width_angstrom = first.box_px * first.pixel_angstrom;
  if (settings_.ewald != Ewald::off && settings_.mask_diameter_angstrom == 0) {
    settings_.mask_diameter_angstrom = width_angstrom;
  }
  const double coarsening = static_cast<double>(first.box_px) / map_box();
  voxel_angstrom_ = first.pixel_angstrom * coarsening;
  grid_ = Grid{padded_size(map_box(), settings_.grid_padding)};
  radius_voxels_ = grid_.size * std::min(0.5, settings_.max_resolution_per_px * coarsening);
  if (radius_voxels_ < 1) {
    throw UsageError(fmt::format("--max_resolution {} keeps no frequency of a box of {}; it is in cycles per pixel",
                                 settings_.max_resolution_per_px, first.box_px));
  }
  if (settings_.helix) check_helix_fits(*settings_.helix, width_angstrom);
  if (grid_.reach() < kRegridTaps) settings_.copies = Copies::inserted;
  check_blob();
  add_frames();
  choose_batch_frames();
}

bool Plan::regrids() const {
  return settings_.copies != Copies::inserted &&
         (symmetry_.coset_operators.size() > 1 || settings_.helix.value_or(Helix{}).count > 1);
}

void Plan::check_blob() {
  const auto vanishes_within = [&](int box) {
    const int corner = box / 2;
    const double farthest_sq = settings_.method == Method::xmipp ? 1 : kFarthestFraction * kFarthestFraction;
    return std::min(3.0 * corner * corner / grid_.size / grid_.size, farthest_sq) >= blob_.first_zero_sq();
  };
  if (vanishes_within(map_box())) {
    throw UsageError(
        "the transform of this --blob reaches zero inside the box, and the map is divided by it; "
        "raise its alpha or --padding, or lower its radius");
  }
  if (settings_.refine_steps > 0 && vanishes_within(grid_.size)) {
    settings_.refine_steps = 0;
    notices_.emplace_back(
        "the map is not refined, because the transform of this --blob reaches zero in the padded box");
  }
}

void Plan::add_frames() {
  std::map<std::pair<int, double>, std::uint32_t> known;
  const Optics& first = optics_.front();
  for (const Optics& group : optics_) {
    const auto [place, is_new] = known.try_emplace({group.box_px, group.pixel_angstrom}, frames_.size());
    frame_of_optics_.push_back(place->second);
    if (!is_new) continue;

    Frame frame{.box_px = group.box_px,
                .padded_px = padded_size(group.box_px, settings_.image_padding),
                .pixel_angstrom = group.pixel_angstrom};
    frame.spacing_voxels = grid_.size * voxel_angstrom_ / (frame.padded_px * group.pixel_angstrom);
    const double radius = std::min(radius_voxels_ / frame.spacing_voxels, frame.padded_px / 2.0);
    frame.radius_sq = static_cast<int>(radius * radius + 1e-6);
    frame.reach = std::min(static_cast<int>(std::sqrt(frame.radius_sq)), (frame.padded_px - 1) / 2);
    // Densities are per voxel of the first group, whatever --box says.
    frame.value_scale = std::pow(group.pixel_angstrom / first.pixel_angstrom, 2) *
                        std::pow(first.pixel_angstrom / voxel_angstrom_, 3) * (settings_.invert_contrast ? -1 : 1);
    // A sample stands for the area of its cell (with --fast, for one voxel), and ρ counts in its own steps.
    const double relative_step = frames_.empty() ? 1 : frame.spacing_voxels / frames_.front().spacing_voxels;
    frame.weight_scale =
        std::pow(relative_step, (settings_.fast ? 0 : 2) + (settings_.method == Method::least_squares ? 1 : 0));
    frames_.push_back(frame);
  }
}

void Plan::choose_batch_frames() {
  const auto family = [&](const Frame& frame) {
    return std::pair{frame.box_px, std::lround(std::log2(frame.pixel_angstrom / frames_.front().pixel_angstrom) * 2)};
  };
  // The frame with the largest pixels has the closest samples, and so keeps the most.
  std::map<std::pair<int, long>, std::uint32_t> widest;
  for (std::uint32_t i = 0; i < frames_.size(); ++i) {
    std::uint32_t& known = widest.try_emplace(family(frames_[i]), i).first->second;
    if (frames_[i].pixel_angstrom > frames_[known].pixel_angstrom) known = i;
  }
  for (Frame& frame : frames_) frame.batch_frame = widest.at(family(frame));
}

std::vector<Frame> Plan::batch_frames() const {
  std::vector<Frame> found;
  for (std::uint32_t i = 0; i < frames_.size(); ++i) {
    if (frames_[i].batch_frame == i) found.push_back(frames_[i]);
  }
  return found;
}

double Plan::mtf_gain(std::uint32_t optics_group, double frequency_per_angstrom) const {
  const std::vector<MtfPoint>& own = optics_.at(optics_group).mtf;
  if (own.empty()) return 1;
  double total = 0;
  for (const Optics& group : optics_) total += interpolate(group.mtf, frequency_per_angstrom);
  const double value = interpolate(own, frequency_per_angstrom);
  return value > 0 ? total / static_cast<double>(optics_.size()) / value : 0;
}

}  // namespace recfourier

#include "plugin/pipeline/trial/misreadings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <optional>
#include <vector>

namespace recfourier {
namespace {

using trial::Reading;

Reading as_reading(metadata::Reading suspected) {
  constexpr auto kDegreesPerRadian = static_cast<float>(degrees(1));
  switch (suspected) {
    case metadata::Reading::angles_in_radians:
      return {.angle_factor = kDegreesPerRadian};
    case metadata::Reading::defocus_in_nanometres:
      return {.defocus_factor = 10};
    case metadata::Reading::defocus_negated:
      return {.defocus_factor = -1};
    case metadata::Reading::defocus_angle_in_radians:
      return {.defocus_angle_factor = kDegreesPerRadian};
    case metadata::Reading::phase_shift_in_radians:
      return {.phase_shift_factor = kDegreesPerRadian};
    case metadata::Reading::amplitude_contrast_tenfold:
      return {.amplitude_contrast_factor = 0.1F};
  }
  return {};
}

/// Whether `reading` changes what a suspected one does.
bool bears_on(const Reading& reading, const Reading& suspected) {
  constexpr std::array kFactors{&Reading::angle_factor, &Reading::defocus_factor, &Reading::defocus_angle_factor,
                                &Reading::phase_shift_factor, &Reading::amplitude_contrast_factor};
  return std::ranges::any_of(kFactors, [&](auto factor) { return reading.*factor != 1 && suspected.*factor != 1; });
}

/// One thing that a reading changes.
struct Change {
  Check check;
  std::string what;  ///< It follows "with".
  std::string cure;
};

std::optional<Change> change_of_angles(trial::Angles angles) {
  switch (angles) {
    case trial::Angles::inverted:
      return {{Check::angles, "the inverse rotations", "replace (rot, tilt, psi) by (-psi, -tilt, -rot)"}};
    case trial::Angles::psi_negated:
      return {{Check::angles, "psi negated", "negate that column"}};
    case trial::Angles::rot_negated:
      return {{Check::angles, "rot negated", "negate that column"}};
    case trial::Angles::exchanged:
      return {{Check::angles, "rot and psi exchanged", "exchange those columns"}};
    case trial::Angles::mirrored:
      return {{Check::angles, "the images mirrored in y", "use the stacks that were refined"}};
    case trial::Angles::as_stated:
      break;
  }
  return std::nullopt;
}

std::vector<Change> changes_of(const Reading& reading, const trial::Sample& sample) {
  std::vector<Change> changes;
  const auto add_if = [&](bool holds, Check check, std::string what, std::string cure) {
    if (holds) changes.push_back({check, std::move(what), std::move(cure)});
  };
  add_if(reading.angle_factor != 1, Check::angles, "the angles in radians", "convert them to degrees");
  if (const std::optional<Change> change = change_of_angles(reading.angles)) changes.push_back(*change);
  const double pixel_angstrom = sample.plan().optics()[sample.entries().front().particle.optics].pixel_angstrom;
  add_if(reading.pixel_factor != 1, Check::pixel_size,
         fmt::format("a pixel size of about {:.3g} Å in place of {:g}", pixel_angstrom * reading.pixel_factor,
                     pixel_angstrom),
         "correct the pixel size, which must be that of these images");
  add_if(reading.shift_factor < 0, Check::angles, "the shifts negated", "negate both shifts");
  const float size = std::abs(reading.shift_factor);
  const bool is_resized = std::abs(size - 1) > 0.01F;
  add_if(is_resized, Check::pixel_size,
         std::abs(size - 2) < 0.01F      ? "the shifts doubled"
         : std::abs(size - 0.5F) < 0.01F ? "the shifts halved"
                                         : fmt::format("the shifts times about {:.2g}", size),
         "scale the shifts, which seem to be for another binning or in another unit");
  add_if(reading.defocus_factor < 0, Check::ctf, "the defoci negated", "make underfocus positive");
  add_if(reading.defocus_factor > 1, Check::ctf, "the defoci in nanometres", "multiply them by 10, to have angstroms");
  add_if(reading.defocus_factor > 0 && reading.defocus_factor < 1, Check::ctf, "a tenth of the defoci",
         "give them in angstroms");
  add_if(reading.defocus_angle_factor != 1, Check::ctf, "the defocus angle in radians", "convert it to degrees");
  add_if(reading.phase_shift_factor != 1, Check::ctf, "the phase shift in radians", "convert it to degrees");
  add_if(reading.amplitude_contrast_factor != 1, Check::ctf, "a tenth of the amplitude contrast", "correct that value");
  const bool is_flipped = sample.plan().settings().phase_flipped;
  const bool differs = reading.phases != trial::Phases::as_stated;
  add_if(differs && is_flipped, Check::ctf, "phases that have not been flipped", "leave out --phaseFlipped");
  add_if(differs && !is_flipped, Check::ctf, "phases that have been flipped already",
         "give --phaseFlipped, or --no_ctf if the images have been corrected for their whole CTF");
  return changes;
}

Objection objection_to(const trial::FitVerdict& verdict, const Reading& better, const trial::Sample& sample,
                       const Hearing& hearing) {
  const std::vector<Change> changes = changes_of(better, sample);
  std::vector<std::string_view> whats;
  std::vector<std::string_view> cures;
  for (const Change& change : changes) {
    whats.push_back(change.what);
    cures.push_back(change.cure);
  }
  // --allow fit overrules all that the images say against a table.
  return {hearing.allowed.has(Check::fit) || changes.empty() ? Check::fit : changes.front().check,
          fmt::format("{}the images fit much better with {} (a score of {:.1f} against {:.1f} ± {:.1f}): {}",
                      hearing.prefix, fmt::join(whats, " and "), verdict.better_score.value, verdict.stated.value,
                      verdict.stated.error, fmt::join(cures, ", and "))};
}

}  // namespace

trial::FitVerdict judge_fit(std::span<trial::Sample> classes, const Hearing& hearing, Findings& findings,
                            Observer& observer) {
  std::vector<Reading> suspects;
  for (const metadata::Suspicion& suspicion : hearing.suspicions) suspects.push_back(as_reading(suspicion.reading));
  trial::FitVerdict verdict = trial::try_fit(classes, suspects, hearing.scope, observer);
  if (verdict.better) findings.objections.push_back(objection_to(verdict, *verdict.better, classes.front(), hearing));
  if (verdict.nothing_fits) {
    findings.objections.push_back(
        {Check::fit,
         fmt::format("{}the images do not fit their poses: {} of them show particles, but their halves share no shape "
                     "(a score of {:.1f} ± {:.1f}). Check that the stacks are the ones that were refined, in the same "
                     "order, and that the poses come from a 3-D refinement",
                     hearing.prefix, verdict.images, verdict.stated.value, verdict.stated.error)});
  }
  for (std::size_t i = 0; i < suspects.size(); ++i) {
    if (verdict.cleared[i] || (verdict.better && bears_on(*verdict.better, suspects[i]))) continue;
    const metadata::Suspicion& suspicion = hearing.suspicions[i];
    if (suspicion.stops_if_open) {
      findings.objections.push_back(suspicion.objection);
    } else {
      findings.notices.push_back(suspicion.objection.text);
    }
  }
  return verdict;
}

}  // namespace recfourier

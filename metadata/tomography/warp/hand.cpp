#include "metadata/tomography/warp/hand.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>

#include "metadata/tomography/tilt_limits.hpp"
#include "metadata/tomography/warp/zero_fit.hpp"
#include "recfourier/core/ctf.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/io/stack_reader.hpp"

namespace recfourier::metadata::tomography {
namespace {

/// A series' sample starts at this size, and doubles until it tells.
constexpr std::size_t kFirstImages = 8;
/// All the series share the last of these, within the first two for each.
constexpr std::size_t kLeastLimit = 16;
constexpr std::size_t kMostLimit = 256;
constexpr std::size_t kSharedLimit = 4096;

struct Measurement {
  const Series* series = nullptr;
  std::vector<std::uint32_t> particles{};  ///< Positions among the set's rows.
  ZeroFit fit{};                           ///< Relative to Warp's rule, so 1 stands for the rule's hand.
};

/// Warp uses +1 unless a series is flagged as inverted. Exports from July 2026 on, which state phase shifts, say the
/// opposite of what was used. Earlier ones say -1 whatever it was.
int hand_by_rule(const Series& series) { return series.states_phase_shifts && series.hand > 0 ? -1 : 1; }

struct Candidate {
  double promise;
  io::ImageRef image;
  const Tilt* tilt;
  double depth_angstrom;
};

/// The images that tell most, best first: those of strong tilts in which the hand moves the defocus far.
std::vector<Candidate> best_images(const SetBuilder& builder, const std::vector<Site>& sites,
                                   const Measurement& measurement, std::uint32_t optics, std::size_t limit) {
  constexpr Frequency kAtFirstZero{1 / 20.0, 0};
  const ProjectionSet& set = builder.set;
  const Series& series = *measurement.series;
  std::vector<double> strengths;
  for (const Tilt& tilt : series.tilts) {
    const bool used = within_limits(builder.options.tilts, tilt.angle_deg(), tilt.dose_per_angstrom2);
    strengths.push_back(used ? std::abs(tilt.ctf.scale) * dose_weight(tilt.dose_per_angstrom2, kAtFirstZero) : 0);
  }
  std::vector<Candidate> candidates;
  for (const std::uint32_t particle : measurement.particles) {
    if (set.particles[particle].optics != optics) continue;
    const Site& site = sites[set.rows[particle].row - 1];
    const std::uint32_t stack = set.images[particle].stack;
    for (std::uint32_t tilt = 0; tilt < series.tilts.size(); ++tilt) {
      if (!site.visible[tilt] || strengths[tilt] == 0) continue;
      const double depth_angstrom = series.depth_angstrom(series.tilts[tilt], site.position_px);
      candidates.push_back({std::abs(depth_angstrom) * strengths[tilt],
                            {stack, site.slice(tilt, set.stacks[stack].count)},
                            &series.tilts[tilt],
                            depth_angstrom});
    }
  }
  const auto end = candidates.begin() + static_cast<std::ptrdiff_t>(std::min(limit, candidates.size()));
  std::ranges::partial_sort(candidates, end, {},
                            [](const Candidate& one) { return std::tuple(-one.promise, one.image); });
  candidates.erase(end, candidates.end());
  // Rows that stand for one particle, as after a symmetry expansion, are no further evidence.
  const auto same_image = [](const Candidate& a, const Candidate& b) { return a.image == b.image; };
  candidates.erase(std::unique(candidates.begin(), candidates.end(), same_image), candidates.end());
  return candidates;
}

ZeroFit fit_series(const SetBuilder& builder, const std::vector<Site>& sites, const Measurement& measurement,
                   const io::StackReader& reader, std::size_t limit) {
  const ProjectionSet& set = builder.set;
  const auto optics_of = [&](std::uint32_t particle) { return set.particles[particle].optics; };
  const std::uint32_t optics = optics_of(std::ranges::min(measurement.particles, {}, optics_of));
  std::optional<ZeroFitter> fitter;
  std::vector<float> pixels(std::size_t{1} * set.optics[optics].box_px * set.optics[optics].box_px);
  std::vector<std::byte> stored;
  ZeroFit fit;
  std::size_t count = 0;
  std::size_t next_look = kFirstImages;
  for (const Candidate& candidate : best_images(builder, sites, measurement, optics, limit)) {
    const io::Stack& stack = set.stacks[candidate.image.stack];
    stored.resize(stack.image_bytes());
    reader.read({&candidate.image, 1}, stored.data());
    decode_pixels(stored.data(), stack.format, pixels);
    if (!fitter) fitter.emplace(set.optics[optics], pixels);
    fit += fitter->fit(pixels, candidate.tilt->ctf, candidate.depth_angstrom);
    if (++count < next_look) continue;
    if (fit.hand() != 0) break;
    next_look *= 2;
  }
  return fit.relative_to(hand_by_rule(*measurement.series));
}

/// For the series that cannot tell alone: whether they follow Warp's rule (1) or not (-1), or 0 if nothing shows it.
/// They go with the others if those agree, since the flag is usually set for a whole project.
int shared_verdict(const std::vector<Measurement>& measurements) {
  std::map<int, ZeroFit> by_verdict;
  for (const Measurement& one : measurements) by_verdict[one.fit.hand()] += one.fit;
  if (by_verdict.contains(1) != by_verdict.contains(-1)) return by_verdict.contains(1) ? 1 : -1;
  return by_verdict[0].hand();
}

/// "+1 in 3 series and -1 in 'TS_02'".
std::string describe_hands(const std::vector<const Series*>& series) {
  std::string text;
  for (const int hand : {1, -1}) {
    const auto count = std::ranges::count(series, hand, &Series::hand);
    if (count == 0) continue;
    text += fmt::format(
        "{}{:+} in {}", text.empty() ? "" : " and ", hand,
        count == 1 ? quote((*std::ranges::find(series, hand, &Series::hand))->name) : fmt::format("{} series", count));
  }
  return text;
}

}  // namespace

void measure_warp_hands(SetBuilder& builder, Tomograms& tomograms, const std::vector<Site>& sites) {
  const ProjectionSet& set = builder.set;
  std::vector<Measurement> measurements(tomograms.series().size());
  for (std::uint32_t particle = 0; particle < set.rows.size(); ++particle) {
    const Series* series = sites[set.rows[particle].row - 1].series;
    Measurement& own = measurements[tomograms.index_of(*series)];
    own.series = series;
    own.particles.push_back(particle);
  }
  std::erase_if(measurements,
                [](const Measurement& one) { return one.series == nullptr || !one.series->is_from_warp(); });
  if (measurements.empty()) return;
  builder.set.conventions.emplace_back("a run measures the hand in the images, in place of rlnTomoHand (Warp)");
  if (!builder.options.may_read_pixels) return;

  const io::StackReader reader(set.stacks, builder.threads());
  const std::size_t limit = std::clamp(kSharedLimit / measurements.size(), kLeastLimit, kMostLimit);
  parallel_for(static_cast<int>(measurements.size()), builder.threads(), [&](int index, int /*worker*/) {
    measurements[index].fit = fit_series(builder, sites, measurements[index], reader, limit);
  });

  const int shared = shared_verdict(measurements);
  std::vector<const Series*> measured;
  std::vector<const Series*> assumed;
  std::string replaced;
  for (const auto& [series, particles, fit] : measurements) {
    const int verdict = fit.hand() != 0 ? fit.hand() : shared;
    const int hand = hand_by_rule(*series) * (verdict != 0 ? verdict : 1);
    if (verdict != 0 && hand != series->hand) replaced = fmt::format("{:+g}", series->hand);
    (verdict != 0 ? measured : assumed).push_back(series);
    tomograms.set_hand(*series, hand);
  }
  if (!replaced.empty()) {
    builder.notice(
        fmt::format("the zeros in the images' power show that Warp used the hand {0}, which replaces rlnTomoHand {1}; "
                    "--tomo_hand {1} keeps that, as a checkpoint that was begun with it needs",
                    describe_hands(measured), replaced));
  }
  if (!assumed.empty()) {
    builder.notice(
        fmt::format("the images do not show which hand Warp used, so by Warp's own rule it is {}; --tomo_hand sets "
                    "another, as series whose angles Warp has flagged as inverted may need",
                    describe_hands(assumed)));
  }
}

}  // namespace recfourier::metadata::tomography

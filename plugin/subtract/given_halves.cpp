#include "plugin/subtract/given_halves.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "plugin/pipeline/run_log.hpp"
#include "plugin/pipeline/trial/drawing.hpp"

namespace recfourier {
namespace {

constexpr std::size_t kSampleImages = 800;
constexpr std::size_t kSampleTilts = 4000;
/// Normalisation changes the first two.
constexpr std::size_t kFirstShell = 2;
constexpr double kSureErrors = 4;

/// A ratio of sums over images, and its standard error.
struct Ratio {
  double value = 0;
  double error = 0;

  /// The size that it has at least.
  double sure_size() const { return std::abs(value) - kSureErrors * error; }
};

Ratio ratio_of(std::span<const double> above, std::span<const double> below) {
  const double total = std::reduce(below.begin(), below.end());
  if (total <= 0 || above.size() < 2) return {0, INFINITY};
  const double value = std::reduce(above.begin(), above.end()) / total;
  double scatter = 0;
  for (std::size_t i = 0; i < above.size(); ++i) scatter += std::pow(above[i] - value * below[i], 2);
  return {value, std::sqrt(scatter / (1 - 1.0 / static_cast<double>(above.size()))) / total};
}

/// The sums of some images against one map.
struct Comparison {
  std::size_t shells = 0;
  std::vector<ShellSums> sums;  ///< [image][shell]

  std::size_t images() const { return sums.size() / shells; }
  std::vector<double> by_shell(float ShellSums::*term) const {
    std::vector<double> totals(shells);
    for (std::size_t i = 0; i < sums.size(); ++i) totals[i % shells] += sums[i].*term;
    return totals;
  }
  std::vector<double> by_image(float ShellSums::*term, std::span<const double> shell_weights) const {
    std::vector<double> totals(images());
    for (std::size_t i = 0; i < sums.size(); ++i) totals[i / shells] += shell_weights[i % shells] * (sums[i].*term);
    return totals;
  }
};

/// Images of one box, each once however many rows it has.
class DrawnImages {
 public:
  DrawnImages(const TableSource& source, Projector& projector, Observer& observer)
      : reader_(source.set(), source.plan()), projector_(projector), observer_(observer) {
    const metadata::ProjectionSet& set = source.set();
    const std::vector<Draw> draws =
        draw_images(set, source.selection(), set.has_tilts() ? kSampleTilts : kSampleImages);
    for (const trial::Entry& entry : draws.at(0).entries) {
      const int box_px = set.optics[entry.particle.optics].box_px;
      if (particles_.empty()) box_px_ = box_px;
      if (box_px == box_px_) particles_.push_back(entry.particle);
    }
    order_for_reading(particles_, set, source.plan());
  }

  int box_px() const { return box_px_; }
  std::span<const Particle> particles() const { return particles_; }

  /// Each image meets the projector's map `map_of[its half]`.
  Comparison compare(std::array<std::uint32_t, 2> map_of) const {
    const std::size_t pixels = std::size_t{1} * box_px_ * box_px_;
    Comparison result{static_cast<std::size_t>(shell_count(box_px_)), {}};
    result.sums.resize(particles_.size() * result.shells);
    for (std::size_t first = 0; first < particles_.size(); first += kComparedImages) {
      observer_.poll();
      const auto some = particles().subspan(first, std::min(kComparedImages, particles_.size() - first));
      std::vector<Particle> batch(some.begin(), some.end());
      for (Particle& particle : batch) particle.sum = map_of.at(particle.sum);
      const auto read = [&](std::size_t from, std::size_t count, std::byte* out) {
        for (std::size_t i = 0; i < count; ++i) {
          const std::span image(reinterpret_cast<float*>(out) + i * pixels, pixels);
          reader_(some[from + i], image);
          if (!std::ranges::all_of(image, [](float x) { return std::isfinite(x); })) throw BadImage(some[from + i].id);
        }
      };
      projector_.compare({batch, {}, read}, box_px_,
                         std::span(result.sums).subspan(first * result.shells, some.size() * result.shells));
    }
    return result;
  }

  /// Each image meets part(its own half map).
  template <class Part>
  Comparison compare_own(const HalfMaps& halves, Part part) const {
    for (const int half : {0, 1}) projector_.set_map(half, part(halves.at(half)));
    return compare({0, 1});
  }

 private:
  PixelReader reader_;
  Projector& projector_;
  Observer& observer_;
  int box_px_ = 0;
  std::vector<Particle> particles_;
};

/// 1 / (the images' power at a frequency), by shell. The floor is for images without noise.
std::vector<double> noise_weights(const Comparison& any, int box_px) {
  const ShellSamples samples(box_px);
  std::vector<double> weights = any.by_shell(&ShellSums::image);
  for (std::size_t shell = 0; shell < weights.size(); ++shell) {
    const double count = static_cast<double>(any.images()) * (samples.starts[shell + 1] - samples.starts[shell]);
    weights[shell] = shell < kFirstShell ? 0 : weights[shell] / count;
  }
  const double floor = 1e-4 * std::ranges::max(weights);
  for (double& weight : weights) weight = weight > 0 ? 1 / (weight + floor) : 0;
  return weights;
}

/// The three comparisons that involve both half maps.
struct Evidence {
  Comparison own;
  Comparison other;
  Comparison difference;
  std::vector<double> weights{};
  std::vector<double> signal_weights{};  ///< 0 in the shells where the maps correlate by less than 0.5.

  void weigh(int box_px) {
    signal_weights = weights = noise_weights(own, box_px);
    const std::vector<double> a = own.by_shell(&ShellSums::model);
    const std::vector<double> b = other.by_shell(&ShellSums::model);
    const std::vector<double> apart = difference.by_shell(&ShellSums::model);
    for (std::size_t shell = 0; shell < weights.size(); ++shell) {
      if (!(a[shell] + b[shell] - apart[shell] > std::sqrt(a[shell] * b[shell]))) signal_weights[shell] = 0;
    }
  }

  Ratio grey_scale() const {
    return ratio_of(own.by_image(&ShellSums::cross, signal_weights), own.by_image(&ShellSums::model, signal_weights));
  }

  /// The power of the maps' difference over their own.
  double difference_share() const {
    return ratio_of(difference.by_image(&ShellSums::model, weights), own.by_image(&ShellSums::model, weights)).value;
  }

  /// (|X - other|² - |X - own|²) / |own - other|². A map holds the noise of its images, so this is 1 if the maps are
  /// those of the table's halves, -1 if they are swapped, and 0 if they were made from other images or another split.
  /// The halves count equally, so that it cancels out if one map is the better.
  Ratio ownership(std::span<const Particle> particles) const {
    const double grey = grey_scale().value;
    const auto fit = [&](const Comparison& with) {
      std::vector<double> gains = with.by_image(&ShellSums::cross, weights);
      const std::vector<double> model = with.by_image(&ShellSums::model, weights);
      for (std::size_t i = 0; i < gains.size(); ++i) gains[i] = 2 * gains[i] / grey - model[i];
      return gains;
    };
    const std::array fits{fit(own), fit(other)};
    const std::vector<double> apart = difference.by_image(&ShellSums::model, weights);
    std::array<std::vector<double>, 2> above;
    std::array<std::vector<double>, 2> below;
    for (std::size_t i = 0; i < particles.size(); ++i) {
      above.at(particles[i].sum).push_back(fits[0][i] - fits[1][i]);
      below.at(particles[i].sum).push_back(apart[i]);
    }
    const std::array each{ratio_of(above[0], below[0]), ratio_of(above[1], below[1])};
    return {(each[0].value + each[1].value) / 2, std::hypot(each[0].error, each[1].error) / 2};
  }

  /// What one factor for all shells leaves of the map that a factor for each shell would give, less what noise leaves.
  double shape_misfit() const {
    const double grey = grey_scale().value;
    const std::vector<double> cross = own.by_shell(&ShellSums::cross);
    const std::vector<double> model = own.by_shell(&ShellSums::model);
    double left = 0;
    double whole = 0;
    double shells = 0;
    for (std::size_t shell = 0; shell < cross.size(); ++shell) {
      if (signal_weights[shell] == 0) continue;
      left += signal_weights[shell] * std::pow(cross[shell] - grey * model[shell], 2) / model[shell];
      whole += signal_weights[shell] * cross[shell] * cross[shell] / model[shell];
      ++shells;
    }
    // Noise gives each shell half of a χ² of one degree of freedom.
    return std::sqrt(std::max(left - (shells + kSureErrors * std::sqrt(2 * shells)) / 2, 0.0) / whole);
  }
};

Evidence gather_evidence(const HalfMaps& halves, const DrawnImages& sample, Projector& projector) {
  Evidence evidence;
  for (const int half : {0, 1}) projector.set_map(half, halves.at(half).voxels);
  evidence.own = sample.compare({0, 1});
  evidence.other = sample.compare({1, 0});
  HostArray<float> difference(halves[0].voxels.size());
  std::ranges::transform(halves[0].voxels, halves[1].voxels, difference.begin(), std::minus{});
  projector.set_map(0, difference);
  evidence.difference = sample.compare({0, 0});
  evidence.weigh(sample.box_px());
  return evidence;
}

/// How much of the removed part would stay in the images, as a share of it. It is negative if they lack it.
Ratio share_left(const Evidence& evidence, const HalfMaps& halves, const Region& region, const DrawnImages& sample) {
  const std::vector<double>& weights = evidence.signal_weights;
  const Comparison kept = sample.compare_own(halves, [&](const Volume& map) { return region.kept_part(map).voxels; });
  const Comparison gone =
      sample.compare_own(halves, [&](const Volume& map) { return region.removed_part(map).voxels; });
  const std::vector<double> whole_power = evidence.own.by_image(&ShellSums::model, weights);
  const std::vector<double> kept_power = kept.by_image(&ShellSums::model, weights);
  const std::vector<double> gone_power = gone.by_image(&ShellSums::model, weights);
  if (ratio_of(gone_power, whole_power).value < 0.005) return {};
  const double grey = evidence.grey_scale().value;
  std::vector<double> left = gone.by_image(&ShellSums::cross, weights);
  for (std::size_t i = 0; i < left.size(); ++i) {
    // The second term is the product of the whole's projection and the removed part's.
    left[i] = left[i] / grey - (whole_power[i] + gone_power[i] - kept_power[i]) / 2;
  }
  return ratio_of(left, gone_power);
}

class Judge {
 public:
  Judge(const std::vector<std::string>& names, const TableSource& source, Observer& observer)
      : maps_(fmt::format("{} and {}", names.at(0), names.at(1))), source_(source), observer_(observer) {}

  void any_fit(const Ratio& grey) const {
    if (grey.sure_size() > 0) return;
    const std::string text = fmt::format(
        "the images of {} do not show what {} have in common, so no scale can be found for them, as with maps that "
        "have the other hand or were sharpened: {}",
        table(), maps_, kCure);
    throw Error(Subject::input_file, text);
  }

  /// Returns whether they are swapped.
  bool split(const Evidence& evidence, const Ratio& ownership) const {
    const double apart = evidence.difference_share();
    if (apart == 0) {
      source_.options().allowed.raise(
          {Check::halves, maps_ + " are the same map. If it was made from these images, the subtracted halves share " +
                              "its noise and their FSC is false: give the two half maps"},
          observer_);
    }
    if (apart < 1e-4) return false;
    if (ownership.sure_size() > 0 && std::abs(ownership.value) > 0.25) {
      if (ownership.value < 0) observer_.notice(maps_ + " are those of halves 2 and 1, so they are exchanged");
      return ownership.value < 0;
    }
    if (source_.selection().own_split) {
      source_.options().allowed.raise(
          {Check::halves, fmt::format("{} has no half split, so nothing tells which of {} is a particle's own, and the "
                                      "other gives a false FSC: use the refinement's table, or leave out --halves",
                                      table(), maps_)},
          observer_);
    } else if (std::abs(ownership.value) + kSureErrors * ownership.error < 0.7) {
      source_.options().allowed.raise(
          {Check::halves, fmt::format("{} were not made from the halves of {}. If they are of the same images in "
                                      "another split, the FSC of the subtracted particles is false: {}",
                                      maps_, table(), kCure)},
          observer_);
    }
    return false;
  }

  void shape(double misfit) const {
    tell(misfit, 0.25, 0.5,
         fmt::format(
             "{} miss the images of {} by {:.0f} % at their best grey scale, as maps do that have the other hand, "
             "were moved, or were sharpened or filtered",
             maps_, table(), 100 * misfit));
  }

  void removed_part(const Ratio& left) const {
    tell(left.sure_size(), 0.15, 0.4,
         fmt::format("the images of {} hold {:.0f} % of what would be subtracted from them, {}", table(),
                     100 * std::max(1 + left.value, 0.0),
                     left.value < 0 ? "as after an earlier subtraction, or in a class that lacks this part"
                                    : "as in a class that has more of this part than the maps do"));
  }

 private:
  static constexpr std::string_view kCure =
      "give the unfiltered half maps of these very particles, or leave out --halves to have them made";

  const std::string& table() const { return source_.set().table; }

  void tell(double fault, double warned_from, double refused_from, const std::string& fact) const {
    const std::string text = fmt::format("{}: {}", fact, kCure);
    if (fault >= refused_from) return source_.options().allowed.raise({Check::fit, text}, observer_);
    if (fault >= warned_from) observer_.warning(text);
  }

  std::string maps_;
  const TableSource& source_;
  Observer& observer_;
};

}  // namespace

double SampleFit::grey_scale(std::span<const float> scales) const {
  double cross = 0;
  double model = 0;
  for (const Image& image : images) {
    cross += image.cross;
    model += scales[image.id] * image.model;
  }
  return cross / model;
}

SampleFit check_given_halves(HalfMaps& halves, const std::vector<std::string>& names, const Region& region,
                             const TableSource& source, Projector& projector, RunLog& log) {
  const DrawnImages sample(source, projector, log);
  const Judge judge(names, source, log);
  Evidence evidence = gather_evidence(halves, sample, projector);
  judge.any_fit(evidence.grey_scale());
  const Ratio ownership = evidence.ownership(sample.particles());
  const bool are_swapped = ownership.value < -0.25 && ownership.sure_size() > 0;
  if (are_swapped) std::swap(evidence.own, evidence.other);
  const double misfit = evidence.shape_misfit();
  judge.shape(misfit);
  if (judge.split(evidence, ownership)) std::swap(halves[0], halves[1]);
  const Ratio left = share_left(evidence, halves, region, sample);
  judge.removed_part(left);
  std::string text = fmt::format("on {} images: misfit {:.0f} %, {:.0f} ± {:.0f} % of the removed part is there",
                                 sample.particles().size(), 100 * misfit, 100 * (1 + left.value), 100 * left.error);
  if (std::isfinite(ownership.error)) {
    text += fmt::format(", own noise {:.2f} ± {:.2f}", std::abs(ownership.value), ownership.error);
  }
  log.tell({{"Check", text}});

  SampleFit fit;
  const std::vector<double> cross = evidence.own.by_image(&ShellSums::cross, evidence.signal_weights);
  const std::vector<double> model = evidence.own.by_image(&ShellSums::model, evidence.signal_weights);
  for (std::size_t i = 0; i < cross.size(); ++i) fit.images.push_back({sample.particles()[i].id, cross[i], model[i]});
  return fit;
}

}  // namespace recfourier

#include "recfourier/analysis/trial/fit.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>
#include <numeric>
#include <utility>

#include "analysis/trial/half_sums.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::trial {
namespace {

/// The sample grows through these sizes, while something is open.
constexpr std::array<std::size_t, 3> kRounds{256, 1280, 4096};
constexpr std::size_t kLeastImagesToRefuse = 800;

/// Another reading wins by this many errors, and by this fraction, since readings that hardly differ would win on
/// clean data otherwise.
constexpr double kErrorsToWin = 5;
constexpr double kLeastGain = 0.05;
constexpr double kErrorsToShow = 3;
/// Particles whose spherical mean scores this many errors of the coarse shells would show their shape too.
constexpr double kRoundErrors = 3;
/// The same for images that do fit their shifts, and so may be the right ones of a nearly spherical particle.
constexpr double kRoundErrorsIfCentred = 30;

struct Band {
  int first_shell;
  int last_shell;
};
constexpr Band kCoarseShells{0, 8};
constexpr Band kAllShells{0, 1000};

/// One reading's result on some images.
struct Fit {
  struct Shell {
    double shared = 0;
    double variance_of_noise = 0;
    double squares = 0;          ///< Of the terms: the variance if the noise is not as white as assumed.
    std::vector<float> terms{};  ///< Of every voxel, if the reading has the table's views.
  };

  Score in(Band band) const {
    Shell total;
    for (int s = band.first_shell; s <= band.last_shell && s < std::ssize(shells); ++s) {
      total.shared += shells[s].shared;
      total.variance_of_noise += shells[s].variance_of_noise;
      total.squares += shells[s].squares;
    }
    return {per_image(total.shared), per_image(std::sqrt(std::max(total.variance_of_noise, total.squares)))};
  }
  double per_image(double total) const { return 4 * total / static_cast<double>(std::max<std::size_t>(images, 1)); }
  double round() const { return per_image(round_total); }

  /// Weak particles show best in the coarse shells, and the CTF's zeros in the fine ones.
  std::array<Band, 5> bands() const {
    return {{kCoarseShells, {0, 11}, {0, 16}, kAllShells, {static_cast<int>(shells.size()) / 2, 1000}}};
  }
  bool shows_signal() const {
    return std::ranges::any_of(bands(), [&](Band band) { return in(band).value > kErrorsToShow * in(band).error; });
  }
  double round_errors() const { return round() / (in(kCoarseShells).error + 1e-30); }

  Reading reading{};
  std::size_t images = 0;
  std::vector<Shell> shells{};
  double round_total = 0;
  double round_share = 0;
};

/// Such a reading changes only the CTF or the shifts, so it fills the same voxels as the table does.
bool has_stated_views(const Reading& reading) {
  return reading.angles == Angles::as_stated && reading.angle_factor == 1 && reading.pixel_factor == 1;
}

void add_class(Fit& fit, const Sample& sample, std::span<const Spectrum> spectra) {
  // Shell 1 is mostly the background's slope.
  HalfSums sums({1.5, sample.shells().outer}, 1, RoundPart::removed);
  sums.insert(sample, spectra, fit.reading);
  fit.shells.resize(std::max<std::size_t>(fit.shells.size(), sums.reach() + 1));
  const bool keeps_terms = has_stated_views(fit.reading);
  sums.for_each([&](int x, int y, int z, const Sums& both) {
    const float product = both[0].weight * both[1].weight;
    if (product == 0 && !keeps_terms) return;
    Fit::Shell& shell = fit.shells[std::lrint(std::sqrt(static_cast<float>(x * x + y * y + z * z)))];
    const float term = product == 0 ? 0 : shared_term(both);
    if (keeps_terms) shell.terms.push_back(term);
    if (product == 0) return;
    const float total_weight = both[0].weight + both[1].weight;
    shell.shared += term;
    shell.variance_of_noise += product / (2 * total_weight * total_weight);
    shell.squares += term * term;
  });
  fit.images += spectra.size();
  fit.round_total += sums.round_total();
  fit.round_share = std::max(fit.round_share, sums.round_share());
}

/// The largest classes share `count`, so that one of junk does not decide alone.
std::vector<std::size_t> share_among(std::span<const Sample> classes, std::size_t count) {
  std::vector<std::size_t> shares(classes.size());
  for (const std::size_t most : {std::max(kRounds.front(), count / 4), count}) {
    for (std::size_t i = 0; i < classes.size(); ++i) {
      const std::size_t more = std::min(count, std::min(most, classes[i].size()) - shares[i]);
      shares[i] += more;
      count -= more;
    }
  }
  return shares;
}

std::vector<Fit> fits_of(std::span<Sample> classes, std::size_t count, std::span<const Reading> readings) {
  std::vector<Fit> fits;
  for (const Reading& reading : readings) fits.push_back({reading});
  const std::vector<std::size_t> shares = share_among(classes, count);
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (shares[i] == 0) continue;
    const std::span<const Spectrum> spectra = classes[i].spectra(0, shares[i]);
    parallel_for(static_cast<int>(fits.size()), classes[i].threads(),
                 [&](int index, int /*worker*/) { add_class(fits[index], classes[i], spectra); });
  }
  return fits;
}

/// The coarse power that the middle of an image has beyond its edges. It shows particles whatever their shapes and
/// poses are. Σ Re(X(p) conj X(p + 1)) weights each pixel's square by a cosine, which is -1 in the middle of the box.
Score central_power(std::span<Sample> classes, std::size_t count) {
  std::map<const Lattice*, std::vector<std::pair<std::size_t, std::size_t>>> neighbours;
  const auto pairs_of = [&](const Lattice& lattice) -> const auto& {
    const auto [place, is_new] = neighbours.try_emplace(&lattice);
    const auto end_of = [&](float radius) -> std::size_t {
      return std::ranges::lower_bound(lattice.radius, radius) - lattice.radius.begin();
    };
    const std::size_t first = end_of(2.5F);
    const std::size_t last = end_of(12);
    for (std::size_t i = first; is_new && i < last; ++i) {
      for (std::size_t j = first; j < i; ++j) {
        const float distance = std::abs(lattice.x[i] - lattice.x[j]) + std::abs(lattice.y[i] - lattice.y[j]);
        if (distance == 1) place->second.emplace_back(i, j);
      }
    }
    return place->second;
  };
  const std::vector<std::size_t> shares = share_among(classes, count);
  double sum = 0;
  double squares = 0;
  double images = 0;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    for (const Spectrum& spectrum : classes[i].spectra(0, shares[i])) {
      double power = 0;
      for (const auto& [a, b] : pairs_of(*spectrum.lattice)) {
        power -= (spectrum.re[a] * spectrum.re[b] + spectrum.im[a] * spectrum.im[b]) / 2;
      }
      sum += power;
      squares += power * power;
      ++images;
    }
  }
  return {sum / images, std::sqrt(std::max(0.0, squares - sum * sum / images)) / images};
}

Score lead(const Fit& fit, const Fit& other, Band band) {
  const Score own = fit.in(band);
  const Score others = other.in(band);
  Score found{own.value - others.value, std::max(own.error, others.error)};
  if (!has_stated_views(fit.reading) || !has_stated_views(other.reading)) return found;
  // In the coarse shells two such readings give nearly the same terms, whose scatter is no error of their difference.
  double squares = 0;
  for (int s = band.first_shell; s <= band.last_shell && s < std::ssize(fit.shells); ++s) {
    const std::vector<float>& terms = fit.shells[s].terms;
    squares += std::transform_reduce(terms.begin(), terms.end(), other.shells.at(s).terms.begin(), 0.0, std::plus{},
                                     [](float a, float b) { return (a - b) * (a - b); });
  }
  found.error = std::min(found.error, fit.per_image(std::sqrt(squares)));
  return found;
}

bool have_same_ctf(const Reading& a, Reading b) {
  b.angles = a.angles;
  b.angle_factor = a.angle_factor;
  b.shift_factor = a.shift_factor;
  return a == b;
}

bool leads(const Fit& fit, const Fit& other, double errors) {
  const double overall = lead(fit, other, kAllShells).value;
  const double needed = have_same_ctf(fit.reading, other.reading) ? kLeastGain * other.in(kAllShells).value : 0;
  // Wrong shifts turn a round particle's mean into shapes, which the halves of a clean set can share by chance.
  if (overall <= needed || overall + fit.round() - other.round() <= 0) return false;
  return std::ranges::any_of(fit.bands(), [&](Band band) {
    const auto [value, error] = lead(fit, other, band);
    return std::min(value, fit.in(band).value) > errors * error && value > kLeastGain * other.in(band).value;
  });
}

bool trails(const Fit& fit, const Fit& other) {
  return std::ranges::any_of(fit.bands(), [&](Band band) {
    const auto [value, error] = lead(other, fit, band);
    return std::min(value, other.in(band).value) > kErrorsToShow * error;
  });
}

/// Whether more images could make it win. After the first round it has to be ahead.
bool may_yet_lead(const Fit& fit, const Fit& other, bool is_first_round) {
  return !trails(fit, other) && std::ranges::any_of(fit.bands(), [&](Band band) {
    const auto [value, error] = lead(fit, other, band);
    return value + (is_first_round ? 1.5 : -1.5) * error > kLeastGain * other.in(band).value;
  });
}

/// What makes some readings pointless.
struct Traits {
  explicit Traits(std::span<const Sample> classes) {
    const Plan& plan = classes.front().plan();
    const std::span<const Entry> all = classes.front().entries();
    const std::span<const Entry> entries = all.first(std::min(all.size(), kRounds.front()));
    has_ctf = plan.settings().ctf != CtfMode::none;
    for (const auto& [particle, half] : entries) {
      has_shifts = has_shifts || std::abs(particle.shift_x_px) + std::abs(particle.shift_y_px) > 0.01F;
      has_ctf = has_ctf && !plan.optics()[particle.optics].premultiplied;
      mean_defocus_angstrom += std::abs(particle.ctf.defocus_u_angstrom) / static_cast<double>(entries.size());
    }
  }

  bool has_shifts = false;
  bool has_ctf = false;  ///< One that is yet to be applied.
  double mean_defocus_angstrom = 0;
};

/// The readings that differ from `base` in one thing.
std::vector<Reading> neighbours(const Reading& base, const Traits& traits, bool with_rare) {
  std::vector<Reading> found;
  const auto add = [&]<class Value>(Value Reading::*member, Value value) {
    if (base.*member != value) found.emplace_back(base).*member = value;
  };
  for (const Angles angles : {Angles::inverted, Angles::psi_negated, Angles::exchanged}) add(&Reading::angles, angles);
  if (with_rare) {
    for (const Angles angles : {Angles::as_stated, Angles::rot_negated, Angles::mirrored})
      add(&Reading::angles, angles);
  }
  if (traits.has_shifts) {
    for (const float factor : {-1.0F, 2.0F, 0.5F}) add(&Reading::shift_factor, base.shift_factor * factor);
    constexpr float kRoot = std::numbers::sqrt2_v<float>;
    if (with_rare) {
      for (const float factor : {4.0F, 0.25F, kRoot, 1 / kRoot})
        add(&Reading::shift_factor, base.shift_factor * factor);
    }
  }
  if (!traits.has_ctf) return found;
  add(&Reading::phases, Phases::otherwise);
  for (const float factor : {2.0F, 0.5F}) add(&Reading::pixel_factor, base.pixel_factor * factor);
  if (traits.mean_defocus_angstrom < 6000) add(&Reading::defocus_factor, 10.0F);
  if (with_rare) {
    add(&Reading::phases, Phases::as_stated);
    add(&Reading::defocus_factor, 0.1F);
    for (const float factor : {4.0F, 0.25F}) add(&Reading::pixel_factor, base.pixel_factor * factor);
  }
  return found;
}

class FitTrial {
 public:
  FitTrial(std::span<Sample> classes, std::span<const Reading> suspects, Scope scope, Observer& observer)
      : classes_(classes), suspects_(suspects), scope_(scope), observer_(observer), traits_(classes) {
    for (const Sample& sample : classes) available_ += sample.size();
    verdict_.cleared.resize(suspects.size());
  }

  FitVerdict run() {
    std::vector<Reading> open = scope_ == Scope::readings ? neighbours({}, traits_, false) : std::vector<Reading>{};
    for (const Reading& suspect : suspects_) {
      const bool can_be_tried = traits_.has_ctf || have_same_ctf(suspect, {});
      if (can_be_tried && std::ranges::find(open, suspect) == open.end()) open.push_back(suspect);
    }
    if (open.empty() && scope_ == Scope::suspects) return verdict_;
    for (const std::size_t count : kRounds) {
      play_round(count, open);
      if (stated_.images < kLeastImages) return verdict_;
      // A winner is named from the second round on, which tells it from the readings that resemble it.
      if (count >= available_ || (count > kRounds.front() && best_)) break;
      if (open.empty() && (scope_ == Scope::suspects || !fit_is_open())) break;
    }
    if (scope_ == Scope::readings && (best_ || (!stated_.shows_signal() && may_be_refused()))) climb();
    if (!best_ && scope_ != Scope::suspects && fit_is_open() && count_ < available_) {
      open.clear();
      play_round(kMostImages, open);
    }

    verdict_.images = stated_.images;
    verdict_.stated = stated_.in(kAllShells);
    verdict_.fits = stated_.shows_signal();
    if (best_) {
      verdict_.better = best_->reading;
      verdict_.better_score = best_->in(kAllShells);
    } else if (scope_ != Scope::suspects && !verdict_.fits) {
      verdict_.nothing_fits = may_be_refused() && should_show_shape();
    }
    return verdict_;
  }

 private:
  /// Images that are all alike fit any pose.
  bool may_be_refused() const { return stated_.images >= kLeastImagesToRefuse && stated_.round_share < 0.6; }

  bool should_show_shape() {
    const Score central = central_power(classes_, count_);
    if (central.value - stated_.round() > kErrorsToWin * std::max(central.error, 2 * stated_.in(kCoarseShells).error))
      return true;
    if (stated_.round_errors() <= kRoundErrors) return false;
    const Reading unshifted{.shift_factor = 0};
    return stated_.round_errors() > kRoundErrorsIfCentred ||
           stated_.round() < 1.1 * fits({&unshifted, 1}).front().round();
  }

  /// Whether more images could show a fit, or its lack. The error falls with their number.
  bool fit_is_open() const {
    if (stated_.shows_signal()) return false;
    const double growth = static_cast<double>(std::min(available_, kMostImages)) / static_cast<double>(count_);
    return count_ == kRounds.front() || stated_.round_errors() * growth > kRoundErrors;
  }

  std::vector<Fit> fits(std::span<const Reading> readings) {
    observer_.poll();
    return fits_of(classes_, count_, readings);
  }

  bool is_suspect(const Reading& reading) const { return std::ranges::find(suspects_, reading) != suspects_.end(); }

  /// Before its first zero a CTF only weights the images, and other weights can suit them better by accident. So
  /// another defocus or pixel size has to do better than no CTF too.
  bool beats(const Fit& fit, const Fit& other, double errors) {
    if (!leads(fit, other, errors)) return false;
    const bool has_other_zeros = fit.reading.pixel_factor != other.reading.pixel_factor ||
                                 fit.reading.defocus_factor != other.reading.defocus_factor;
    if (!has_other_zeros || is_suspect(fit.reading)) return true;
    Reading flat = fit.reading;
    flat.phases = Phases::no_ctf;
    return leads(fit, fits({&flat, 1}).front(), errors);
  }

  std::optional<Fit> best_of(std::vector<Fit> others, const Fit& base, double errors) {
    std::ranges::stable_sort(others, std::greater{}, [](const Fit& fit) { return fit.in(kAllShells).value; });
    const auto found = std::ranges::find_if(others, [&](const Fit& fit) { return beats(fit, base, errors); });
    return found == others.end() ? std::nullopt : std::optional(*found);
  }

  /// Leaves in `open` what more images could decide.
  void play_round(std::size_t count, std::vector<Reading>& open) {
    count_ = count;
    open.emplace_back();
    std::vector<Fit> others = fits(std::exchange(open, {}));
    stated_ = others.back();
    others.pop_back();
    for (const Fit& fit : others) {
      const bool is_out = trails(fit, stated_) && !leads(fit, stated_, kErrorsToShow);
      for (std::size_t i = 0; i < suspects_.size(); ++i) {
        if (suspects_[i] == fit.reading) verdict_.cleared[i] = is_out && lead(fit, stated_, kAllShells).value < 0;
      }
      if (is_out) continue;
      if (is_suspect(fit.reading) || leads(fit, stated_, kErrorsToShow) ||
          may_yet_lead(fit, stated_, count == kRounds.front())) {
        open.push_back(fit.reading);
      }
    }
    best_ = best_of(std::move(others), stated_, kErrorsToWin);
  }

  /// A table can be misread in rare ways, and in several at once.
  void climb() {
    constexpr int kMostSteps = 4;
    Fit reached = stated_;
    for (int step = 0; step < kMostSteps; ++step) {
      std::vector<Fit> others = fits(neighbours(reached.reading, traits_, true));
      if (step == 0 && best_) others.push_back(*best_);
      std::optional<Fit> next = best_of(std::move(others), reached, kErrorsToShow);
      if (!next) break;
      reached = std::move(*next);
    }
    if (leads(reached, stated_, kErrorsToWin)) best_ = std::move(reached);
  }

  std::span<Sample> classes_;
  std::span<const Reading> suspects_;
  Scope scope_;
  Observer& observer_;
  Traits traits_;
  std::size_t available_ = 0;
  std::size_t count_ = 0;
  Fit stated_;
  std::optional<Fit> best_;
  FitVerdict verdict_;
};

}  // namespace

FitVerdict try_fit(std::span<Sample> classes, std::span<const Reading> suspects, Scope scope, Observer& observer) {
  if (classes.empty() || classes.front().size() < kLeastImages) return {.cleared = std::vector<bool>(suspects.size())};
  return FitTrial(classes, suspects, scope, observer).run();
}

}  // namespace recfourier::trial

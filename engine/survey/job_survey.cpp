#include "engine/survey/job_survey.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "recfourier/core/error.hpp"
#include "recfourier/core/outliers.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::engine {
namespace {

/// Above the bits of any Contrast, so the least over the ranks is what one of them measured.
constexpr std::size_t kUnmeasured = std::numeric_limits<std::size_t>::max();
constexpr std::size_t kPeersOfOtherPasses = 512;

/// Such as " of half 2 of class 3", for a map or half map that has no other images than those at these positions.
std::optional<std::string> emptied_map(const Job& job, std::span<const std::size_t> positions) {
  if (positions.empty()) return std::nullopt;
  const auto halves = static_cast<std::size_t>(job.layout.halves);
  std::vector<std::array<std::size_t, 2>> all(job.layout.classes.size());
  const auto count_of = [&](auto& counts, const Particle& p) -> std::size_t& {
    return counts[p.sum / halves].at(p.sum % halves % 2);
  };
  for (const Particle& particle : job.particles) ++count_of(all, particle);
  auto left = all;
  for (const std::size_t position : positions) --count_of(left, job.particles[position]);
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (const int half : {0, 1}) {
      if (all[i].at(half) == 0 || left[i].at(half) > 0) continue;
      std::string which = left[i][0] + left[i][1] > 0 ? fmt::format(" of half {}", half + 1) : "";
      if (const int number = job.layout.classes[i]; number != 0) which += fmt::format(" of class {}", number);
      return which;
    }
  }
  return std::nullopt;
}

/// What a backend would measure. Nothing for an image that is not finite, which a backend refuses.
std::optional<ImageLevels> read_levels(const Plan& plan, const Job& job, const Particle& particle) {
  const int box = plan.optics().at(particle.optics).box_px;
  const PixelFormat format = job.format_of(particle);
  std::vector<float> pixels(static_cast<std::size_t>(box) * box);
  std::vector<std::byte> stored(bytes_per_pixel(format.type) * pixels.size());
  job.read({&particle, 1}, stored.data());
  decode_pixels(stored.data(), format, pixels);
  PixelTotals totals{pixels[0], pixels[0], pixels[0], 0, 0, 0};
  for (const float pixel : pixels) {
    const double difference = double{pixel} - totals.origin;
    totals.minimum = std::min(totals.minimum, pixel);
    totals.maximum = std::max(totals.maximum, pixel);
    totals.sum += difference;
    totals.sum_sq += difference * difference;
  }
  return totals.is_finite() ? std::optional(totals.levels(particle.id, box)) : std::nullopt;
}

}  // namespace

JobSurvey::JobSurvey(const Plan& plan, const Job& job, int threads, Ranks& ranks)
    : plan_(plan), job_(job), threads_(threads), ranks_(ranks), words_(job.particles.size(), kUnmeasured) {
  std::size_t id_count = 0;
  for (const Particle& particle : job.particles) id_count = std::max(id_count, std::size_t{particle.id} + 1);
  position_of_id_.resize(id_count);
  for (std::uint32_t i = 0; i < job.particles.size(); ++i) position_of_id_[job.particles[i].id] = i;
}

void JobSurvey::collect(Workers& workers) {
  workers.take_image_levels([&](const ImageLevels& levels) {
    words_[position_of_id_.at(levels.id)] = std::bit_cast<std::size_t>(Contrast::of(levels, plan_));
  });
  ranks_.take_least(words_);
}

StoredSurvey JobSurvey::stored() const {
  return {{words_.begin(), words_.end()}, {left_out_.begin(), left_out_.end()}};
}

void JobSurvey::restore(const StoredSurvey& stored) {
  if (stored.contrasts.size() == words_.size()) words_.assign(stored.contrasts.begin(), stored.contrasts.end());
  left_out_.assign(stored.left_out.begin(), stored.left_out.end());
  share_left_out();
}

JobSurvey::Verdict JobSurvey::judge(const Pass& pass, Observer& observer) {
  const std::vector<std::size_t> before = left_out_;
  Verdict verdict = ranks_.is_writer() ? decide(pass, observer) : Verdict{};
  share_left_out();
  verdict.repeat = left_out_ != before;
  return verdict;
}

JobSurvey::Verdict JobSurvey::decide(const Pass& pass, Observer& observer) {
  const ImageFindings findings = findings_on(pass);
  const ImageNames counting = [](std::span<const std::uint32_t> ids) { return fmt::format("{} in all", ids.size()); };
  const ImageNames& names = job_.names ? job_.names : counting;

  Verdict verdict;
  std::vector<std::size_t> lost = positions_of(findings.constant);
  if (const auto which = emptied_map(job_, lost)) {
    throw Error(
        Subject::images,
        fmt::format("{}: every image{} is constant, as after a failed copy, so there is nothing to make a map of",
                    job_.input_name, *which));
  }
  if (!lost.empty()) verdict.warnings.push_back(findings.describe_constant(names));

  std::erase_if(left_out_, [&](std::size_t position) { return is_in(pass, position); });
  if (const std::vector<std::size_t> outliers = positions_of(findings.outliers()); !outliers.empty()) {
    const std::vector<std::string> lines = findings.describe_outliers(names);
    lost.insert(lost.end(), outliers.begin(), outliers.end());
    outlier_count_ += outliers.size();
    if (const auto objection = object_to(lines, lost)) {
      Error::about(Subject::images, [&] { job_.allowed.raise(*objection, observer); });
      lost.resize(findings.constant.size());
    } else {
      for (const std::string& line : lines) verdict.warnings.push_back(line + ". Such images are left out");
      left_out_.insert(left_out_.end(), outliers.begin(), outliers.end());
      std::ranges::sort(left_out_);
    }
  }
  verdict.uncounted = particles_lost(lost);
  verdict.lost = std::move(lost);
  return verdict;
}

std::optional<Objection> JobSurvey::object_to(const std::vector<std::string>& lines,
                                              std::span<const std::size_t> lost) const {
  const auto because = [&](const std::string& reason) {
    return Objection{Check::images,
                     fmt::format("{}. {}: normalise the stacks, or remove those rows", fmt::join(lines, ". "), reason)};
  };
  if (are_too_many(outlier_count_, words_.size())) {
    return because(fmt::format("{} of {} images are too many to leave out (over 2 %)", outlier_count_, words_.size()));
  }
  if (const auto which = emptied_map(job_, lost))
    return because(fmt::format("Without them no image{} is left", *which));
  if (job_.allowed.has(Check::images)) return because("That can spoil the map");
  return std::nullopt;
}

ImageFindings JobSurvey::findings_on(const Pass& pass) {
  std::vector<std::size_t> unmeasured;  // A checkpoint of format version 1 has no contrasts.
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (words_[i] == kUnmeasured && is_in(pass, i) && job_.particles[i].weight > 0) unmeasured.push_back(i);
  }
  measure(unmeasured);

  std::vector<std::size_t> peers;
  const auto image = [&](std::size_t i) {
    if (words_[i] == kUnmeasured) return SurveyedImage{};
    SurveyedImage own = SurveyedImage::of(job_.particles[i], plan_, std::bit_cast<Contrast>(words_[i]));
    own.is_judged = own.is_judged && is_in(pass, i);
    own.is_peer = own.is_peer && (peers.empty() ? own.is_judged : std::ranges::binary_search(peers, i));
    return own;
  };
  ImageFindings findings = survey_images(words_.size(), image);
  if (findings.outliers().empty() || std::cmp_equal(pass.class_count, job_.layout.classes.size())) return findings;

  // In a few classes the odd images may be the majority, so a sample of all classes says which are odd.
  const std::size_t count = std::min(kPeersOfOtherPasses, words_.size());
  for (std::size_t i = 0; i < count; ++i) peers.push_back(i * words_.size() / count);
  measure(peers);
  return survey_images(words_.size(), image);
}

void JobSurvey::measure(std::span<const std::size_t> positions) {
  if (positions.empty()) return;
  parallel_for(static_cast<int>(positions.size()), threads_, [&](int index, int /*worker*/) {
    std::size_t& word = words_[positions[index]];
    if (word != kUnmeasured) return;
    if (const auto levels = read_levels(plan_, job_, job_.particles[positions[index]])) {
      word = std::bit_cast<std::size_t>(Contrast::of(*levels, plan_));
    }
  });
}

bool JobSurvey::is_in(const Pass& pass, std::size_t position) const {
  const int place = static_cast<int>(job_.particles[position].sum) / job_.layout.halves - pass.first_class;
  return place >= 0 && place < pass.class_count;
}

std::vector<std::size_t> JobSurvey::positions_of(std::span<const std::uint32_t> ids) const {
  std::vector<std::size_t> positions(ids.size());
  std::ranges::transform(ids, positions.begin(), [&](std::uint32_t id) { return position_of_id_[id]; });
  return positions;
}

// A particle of several images counts as long as one of them is left.
std::vector<std::int64_t> JobSurvey::particles_lost(std::span<const std::size_t> positions) const {
  std::vector<std::int64_t> lost(job_.layout.classes.size() * job_.layout.halves);
  if (positions.empty()) return lost;
  const auto key = [&](const Particle& p) { return std::pair{p.sum, job_.particle_of ? job_.particle_of(p) : p.id}; };
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::int64_t> images_left;
  for (const std::size_t position : positions) --images_left[key(job_.particles[position])];
  for (const Particle& particle : job_.particles) {
    if (const auto found = images_left.find(key(particle)); found != images_left.end()) ++found->second;
  }
  for (const auto& [particle, left] : images_left) lost[particle.first] += left == 0 ? 1 : 0;
  return lost;
}

void JobSurvey::share_left_out() {
  constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();
  std::size_t count = ranks_.is_writer() ? left_out_.size() : kAny;
  ranks_.take_least({&count, 1});
  if (!ranks_.is_writer()) left_out_.assign(count, kAny);
  if (count > 0) ranks_.take_least(left_out_);
}

}  // namespace recfourier::engine

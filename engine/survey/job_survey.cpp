#include "engine/survey/job_survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "recfourier/core/error.hpp"
#include "recfourier/engine/image_survey.hpp"

namespace recfourier::engine {
namespace {

/// Above the bits of any Contrast, so the least over the ranks is what one of them measured.
constexpr std::size_t kUnmeasured = std::numeric_limits<std::size_t>::max();

/// Throws Error for a map or half map whose images are all constant. The lists have a count for each pair of sums.
void check_something_is_left(const Job& job, std::span<const std::int64_t> all,
                             std::span<const std::int64_t> constant) {
  const auto halves = static_cast<std::size_t>(job.layout.halves);
  for (std::size_t position = 0; position < job.layout.classes.size(); ++position) {
    std::array<std::int64_t, 2> images{};
    std::array<std::int64_t, 2> left{};
    for (std::size_t i = 0; i < halves; ++i) {
      images.at(i % 2) += all[position * halves + i];
      left.at(i % 2) += all[position * halves + i] - constant[position * halves + i];
    }
    for (const int half : {0, 1}) {
      if (images.at(half) == 0 || left.at(half) > 0) continue;
      std::string which = left[0] + left[1] > 0 ? fmt::format(" of half {}", half + 1) : "";
      if (const int number = job.layout.classes[position]; number != 0) which += fmt::format(" of class {}", number);
      throw Error(
          fmt::format("{}: every image{} is constant, as after a failed copy, so there is nothing to make a map of",
                      job.input_name, which));
    }
  }
}

}  // namespace

JobSurvey::JobSurvey(const Plan& plan, const Job& job, Ranks& ranks)
    : plan_(plan), job_(job), ranks_(ranks), words_(job.particles.size(), kUnmeasured) {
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

void JobSurvey::restore(std::span<const std::int64_t> stored) {
  if (stored.size() == words_.size()) words_.assign(stored.begin(), stored.end());
}

JobSurvey::Verdict JobSurvey::judge(const Pass& pass) const {
  const SumLayout& layout = job_.layout;
  Verdict verdict{.constant = std::vector<std::int64_t>(layout.classes.size() * layout.halves), .warnings = {}};
  std::vector<std::int64_t> all(verdict.constant.size());
  const auto is_judged = [&](std::size_t i) {
    const int position = static_cast<int>(job_.particles[i].sum) / layout.halves - pass.first_class;
    return words_[i] != kUnmeasured && position >= 0 && position < pass.class_count;
  };
  for (std::size_t i = 0; i < words_.size(); ++i) {
    ++all[job_.particles[i].sum];
    if (is_judged(i) && std::bit_cast<Contrast>(words_[i]).is_constant()) ++verdict.constant[job_.particles[i].sum];
  }
  check_something_is_left(job_, all, verdict.constant);
  // A particle of several images still counts if some of them are blank.
  for (std::size_t pair = 0; pair < job_.particle_counts.size(); ++pair) {
    if (std::cmp_not_equal(job_.particle_counts[pair], all[pair])) verdict.constant[pair] = 0;
  }

  const auto image = [&](std::size_t i) {
    if (!is_judged(i)) return SurveyedImage{};
    return SurveyedImage::of(job_.particles[i], plan_, std::bit_cast<Contrast>(words_[i]));
  };
  const ImageNames counting = [](std::span<const std::uint32_t> ids) { return fmt::format("{} in all", ids.size()); };
  verdict.warnings = image_warnings(words_.size(), image, job_.names ? job_.names : counting);
  return verdict;
}

}  // namespace recfourier::engine

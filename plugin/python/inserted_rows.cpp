#include "plugin/python/inserted_rows.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "plugin/pipeline/trial/misreadings.hpp"
#include "recfourier/core/outliers.hpp"

namespace recfourier::python {

using metadata::Outliers;

std::string name_images(std::span<const std::uint32_t> ids) {
  const auto listed = ids.first(std::min<std::size_t>(ids.size(), 10));
  return fmt::format("{} {}{}, counted from 0 over all insertions", ids.size() == 1 ? "image" : "images",
                     fmt::join(listed, ", "),
                     listed.size() < ids.size() ? fmt::format(", ... ({} in all)", ids.size()) : "");
}

std::vector<Outliers> InsertedRows::screen(std::span<const Particle> particles) const {
  for (std::size_t i = 0; i < particles.size(); ++i) {
    const std::string problem = metadata::unusable_value(particles[i], plan_->optics().front());
    if (!problem.empty()) throw UsageError(fmt::format("row {} of the arrays: {}", i, problem));
  }
  for (const Objection& objection : metadata::check_values(rows_of(particles)).objections) {
    // One call may well hold a single view.
    if (objection.check != Check::angles && !allowed_.has(objection.check)) throw UsageError(objection.as_error());
  }
  if (particles.size() < metadata::kRowsOfARealSet) return {};
  std::vector<Outliers> kinds = metadata::find_outliers(rows_of(particles));
  std::erase_if(kinds, [&](const Outliers& outliers) { return allowed_.has(outliers.check); });
  return kinds;
}

void InsertedRows::add_left_out(std::vector<Outliers> kinds) {
  for (Outliers& outliers : kinds) {
    const auto known = std::ranges::find(left_out_, outliers.value_name, &Outliers::value_name);
    if (known == left_out_.end()) {
      left_out_.push_back(std::move(outliers));
    } else {
      known->ids.insert(known->ids.end(), outliers.ids.begin(), outliers.ids.end());
    }
  }
}

void InsertedRows::sample_if_suspect(std::span<const Particle> particles,
                                     const std::function<void(std::size_t, std::span<float>)>& read) {
  constexpr std::size_t kKeptImages = 1024;
  const std::size_t room = kKeptImages - (sample_ ? sample_->size() : 0);
  if (room == 0) return;
  // Looking only when the rows have doubled keeps many small calls cheap.
  if (particles_.size() >= 2 * checked_) {
    checked_ = particles_.size();
    is_suspect_ = !metadata::check_values(rows_of(particles_)).suspicions.empty();
  }
  if (!is_suspect_) return;
  if (!sample_)
    sample_.emplace(*plan_, std::vector<trial::Entry>{}, nullptr, trial::coarse_shells(*plan_, {}), threads_);
  const int box = plan_->optics().front().box_px;
  std::vector<float> pixels(std::size_t{1} * box * box);
  const std::size_t count = std::min(room, particles.size());
  for (std::size_t i = 0; i < count; ++i) {
    // Steps of an odd length meet both halves of an alternating split.
    const std::size_t position = i * ((particles.size() / count - 1) | 1U);
    const Particle& particle = particles[position];
    if (particle.weight == 0) continue;
    read(position, pixels);
    sample_->add({particle, static_cast<int>(has_halves_ ? particle.sum : sample_->size() % 2)}, pixels);
  }
}

void InsertedRows::clear() {
  checked_ = 0;
  sample_.reset();
  particles_.clear();
  left_out_.clear();
}

void InsertedRows::judge(Observer& observer) {
  std::size_t count = 0;
  for (const Outliers& outliers : left_out_) count += outliers.ids.size();
  for (const Outliers& outliers : left_out_) {
    const std::string fact = outliers.describe(name_images(outliers.ids));
    if (are_too_many(count, count + particles_.size())) {
      allowed_.raise(
          {outliers.check, fmt::format("{}. {} of {} images are too many to leave out (over 2 %): correct them", fact,
                                       count, count + particles_.size())},
          observer);
    }
    observer.warning(fact + ". That would spoil the map, so such images are left out");
  }
  // Those of a call with too few peers are in the sums already.
  for (const Outliers& outliers : metadata::find_outliers(rows_of(particles_))) {
    allowed_.raise({outliers.check, outliers.describe(name_images(outliers.ids)) +
                                        ", which spoils the map: call clear(), and insert the images without those"},
                   observer);
  }
  const metadata::Verdicts verdicts = metadata::check_values(rows_of(particles_));
  for (const Objection& objection : verdicts.objections) allowed_.raise(objection, observer);
  Findings findings;
  judge_fit(sample_ ? std::span(&*sample_, 1) : std::span<trial::Sample>{},
            {.suspicions = verdicts.suspicions, .allowed = allowed_}, findings, observer);
  findings.tell(allowed_, observer);
  for (const std::string& line : verdicts.notices) observer.notice(line);
}

}  // namespace recfourier::python

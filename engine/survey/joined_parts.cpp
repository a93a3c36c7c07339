#include "engine/survey/joined_parts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "engine/survey/likeness.hpp"
#include "recfourier/cpu/cpu_backend.hpp"

namespace recfourier::engine {
namespace {

/// The images of a first look, from all the parts together, and the fewest from each.
constexpr std::size_t kFirstImages = 400;
constexpr std::size_t kLeastImages = 50;
/// Tables that this leaves in doubt give so many times more.
constexpr std::size_t kSecondLookFactor = 10;
/// Many groups come from one processing, and sampling each would cost a run its speed.
constexpr std::size_t kMostGroups = 8;
constexpr std::size_t kBatchBytes = std::size_t{128} << 20U;
/// Normalised images show more signal where their pixels are larger, and clean images deviate less than noisy ones.
/// So short of kFarGreyRatio, both the images and their map have to be brighter.
constexpr double kDeviationRatio = 3;
constexpr double kSignalRatio = 2;

struct Part {
  std::size_t size = 0;
  std::uint32_t first_id = 0;
};

struct Sample {
  LowFrequencies sums;
  double deviation = 0;  ///< The images' median, or 0 if all are constant.
};

Plan small_plan(const Plan& plan) {
  Settings settings = plan.settings();
  const Settings plain;
  settings.method = plain.method;
  settings.image_padding = settings.grid_padding = plain.grid_padding;
  settings.max_resolution_per_px = plain.max_resolution_per_px;
  settings.blob.reset();
  settings.fast = false;
  settings.operators = plain.operators;
  settings.helix.reset();
  settings.box = std::min(plan.optics().front().box_px, 2 * kComparedCycles);
  return {settings, plan.optics()};
}

class PartCheck {
 public:
  PartCheck(const Plan& plan, const Job& job, Observer& observer)
      : plan_(small_plan(plan)),
        job_(job),
        observer_(observer),
        are_tables_(job.tables.size() > 1),
        parts_(are_tables_ ? job.tables.size() : plan.optics().size()) {
    for (const Particle& particle : job.particles) {
      if (Part& part = parts_.at(part_of(particle)); part.size++ == 0) part.first_id = particle.id;
    }
  }

  /// Holds each part against the largest.
  std::optional<std::string> find_fault(BackendOptions options) {
    const auto largest = static_cast<std::size_t>(std::ranges::max_element(parts_, {}, &Part::size) - parts_.begin());
    std::vector<std::size_t> open;
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      if (part != largest && parts_[part].size > 0) open.push_back(part);
    }
    std::size_t count = std::max(kLeastImages, kFirstImages / (open.size() + 1));
    for (int look = 0; look < (are_tables_ ? 2 : 1) && !open.empty(); ++look, count *= kSecondLookFactor) {
      options.expected_images = count;
      const std::unique_ptr<Backend> backend = cpu::make_backend(plan_, options);
      const std::vector<std::vector<Particle>> drawn = draw(count);
      const Sample lead = sample(*backend, drawn[largest]);
      std::vector<std::size_t> doubtful;
      for (const std::size_t part : open) {
        const Sample own = sample(*backend, drawn[part]);
        const LowFrequencies::Likeness likeness = own.sums.compare(lead.sums);
        if (auto fault = fault_of(part, largest, likeness, own.deviation / lead.deviation)) return fault;
        if (!likeness.is_significant && parts_[largest].size > count) doubtful.push_back(part);
      }
      open = std::move(doubtful);
    }
    return std::nullopt;
  }

 private:
  std::size_t part_of(const Particle& particle) const {
    return are_tables_ ? job_.table_of(particle) : particle.optics;
  }

  /// Up to `count` of each part, evenly spread.
  std::vector<std::vector<Particle>> draw(std::size_t count) const {
    std::vector<std::vector<Particle>> drawn(parts_.size());
    std::vector<std::size_t> seen(parts_.size());
    for (const Particle& particle : job_.particles) {
      const std::size_t part = part_of(particle);
      if (seen[part]++ * count >= drawn[part].size() * parts_[part].size) drawn[part].emplace_back(particle).sum = 0;
    }
    return drawn;
  }

  /// A stray image would outweigh all the others, so a sample that has any is summed again without them.
  Sample sample(Backend& backend, std::vector<Particle> particles) const {
    const auto insert = [&] {
      backend.clear();
      for (std::span<const Particle> rest = particles; !rest.empty();) {
        observer_.poll();
        const Batch batch = first_batch(plan_, job_, rest, backend.batch_size());
        backend.insert(batch);
        rest = rest.subspan(batch.particles.size());
      }
    };
    insert();
    std::vector<ImageLevels> levels = backend.take_image_levels();
    std::erase_if(levels, [](const ImageLevels& image) { return image.is_constant(); });
    Sample result{LowFrequencies(plan_)};
    if (levels.empty()) return result;
    std::ranges::sort(levels, {}, &ImageLevels::standard_deviation);
    result.deviation = levels[levels.size() / 2].standard_deviation;
    const auto is_stray = [&](const ImageLevels& image) {
      return image.standard_deviation > kFarGreyRatio * result.deviation;
    };
    if (const auto strays = std::span(std::ranges::find_if(levels, is_stray), levels.end()); !strays.empty()) {
      std::erase_if(particles,
                    [&](const Particle& p) { return std::ranges::count(strays, p.id, &ImageLevels::id) > 0; });
      insert();
    }
    result.sums.add(source_of(backend, 0));
    return result;
  }

  /// `ratio` is the part's deviation over that of `lead`.
  std::optional<std::string> fault_of(std::size_t part, std::size_t lead, const LowFrequencies::Likeness& likeness,
                                      double ratio) const {
    if (likeness.is_opposite()) {
      return fmt::format(
          "{} and {} have opposite contrast (small maps of the two correlate by {:.2f}), so they would cancel: "
          "multiply the images of one by -1, or extract them again with the other's contrast",
          name(lead), name(part), likeness.correlation);
    }
    if (!are_tables_ || !std::isnormal(ratio)) return std::nullopt;
    const bool is_brighter = ratio > 1;
    const double factor = is_brighter ? ratio : 1 / ratio;
    const bool map_agrees = likeness.is_scaled_by(kSignalRatio) && likeness.first_is_brighter == is_brighter;
    if (factor < (map_agrees ? kDeviationRatio : kFarGreyRatio)) return std::nullopt;
    return fmt::format(
        "the tables are far apart in grey scale: the images of {} have {:.3g} times the standard deviation of those of "
        "{}, and would drown them. Normalise the stacks alike, as relion_preprocess --norm does",
        name(is_brighter ? part : lead), factor, name(is_brighter ? lead : part));
  }

  std::string name(std::size_t part) const {
    if (are_tables_) return job_.tables[part];
    return job_.names ? "the optics group of " + job_.names({&parts_[part].first_id, 1}) : "an optics group";
  }

  Plan plan_;
  const Job& job_;
  Observer& observer_;
  bool are_tables_;
  std::vector<Part> parts_;
};

}  // namespace

void check_parts_agree(const Plan& plan, const Job& job, const EngineOptions& options, int threads,
                       Observer& observer) {
  const std::size_t groups = plan.optics().size();
  if (job.tables.size() < 2 && (groups < 2 || groups > kMostGroups)) return;
  const std::optional<std::string> fault =
      PartCheck(plan, job, observer)
          .find_fault({.threads = threads,
                       .memory_bytes = std::min(kBatchBytes, options.max_memory_bytes.value_or(kBatchBytes)),
                       .host_images = options.host_images,
                       .will_finish = false});
  if (fault) Error::about(Subject::images, [&] { job.allowed.raise({Check::images, *fault}, observer); });
}

}  // namespace recfourier::engine

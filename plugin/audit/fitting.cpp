#include "plugin/audit/fitting.hpp"

#include <algorithm>
#include <future>
#include <memory>
#include <numeric>
#include <utility>

#include "plugin/audit/comparers.hpp"
#include "plugin/audit/tables.hpp"
#include "plugin/pipeline/maps/volumes_of_sums.hpp"

namespace recfourier {
namespace {

using analysis::ImageSums;
using analysis::Reference;

/// For the images' usual power in each shell.
constexpr std::size_t kLearningImages = 256;
constexpr std::size_t kExamples = 6;

template <class T>
void share(std::span<T> values, engine::Ranks& ranks) {
  ranks.share_from_writer(std::as_writable_bytes(values));
}

/// Gives the other ranks the writer's reference in `room`. Null if the writer has none.
const Reference* shared_reference(const Reference* own, Reference& room, engine::Ranks& ranks) {
  if (ranks.size() == 1) return own;
  if (own != nullptr) room.fsc = own->fsc;
  std::array sizes{own != nullptr ? own->halves[0].box : 0, static_cast<int>(room.fsc.size())};
  share(std::span<int>(sizes), ranks);
  if (sizes[0] == 0) return nullptr;
  room.fsc.resize(sizes[1]);
  share(std::span(room.fsc), ranks);
  for (const int half : {0, 1}) {
    Volume& map = room.halves.at(half) = Volume(sizes[0], 1);
    if (own != nullptr) std::ranges::copy(own->halves.at(half).voxels, map.voxels.begin());
    share(std::span<float>(map.voxels), ranks);
  }
  return &room;
}

/// One class after another, and then the findings on them all.
class Fitting {
 public:
  Fitting(const TableSource& source, const engine::Placement& placement, bool for_findings, Observer& observer,
          engine::Ranks& ranks)
      : source_(source),
        set_(source.set()),
        job_(source.job()),
        placement_(place_comparers(source.plan(), source.options(), placement, observer)),
        for_findings_(for_findings),
        observer_(observer),
        ranks_(ranks),
        spectra_(source.plan(), std::max<std::size_t>(set_.micrographs.size(), 1)),
        micrographs_(set_.micrographs.size()),
        stacks_(set_.stacks.size()) {
    fits_.by_id.resize(set_.rows.size());
    fits_.grey_scale.resize(source.classes().size());
  }

  void add_class(std::size_t position, const Reference* reference) {
    std::vector<Particle> images;
    for (const Particle& particle : source_.selection().particles) {
      if (particle.sum / 2 == position) images.emplace_back(particle).sum %= 2;
    }
    if (reference == nullptr) {
      for (const Particle& image : images) list(image, {});
    } else {
      fit(position, images, *reference);
    }
    images_before_ += images.size();
  }

  Fits finish() {
    if (for_findings_) ranks_.add_at_writer(spectra_.values());
    if (!for_findings_ || !ranks_.is_writer()) return std::move(fits_);
    analysis::AuditFindings& findings = fits_.findings;
    std::ranges::stable_sort(findings.particles, {}, &analysis::ParticleFit::row);
    const auto tilts = std::ranges::unique(findings.particles, {}, &analysis::ParticleFit::row);
    findings.particles.erase(tilts.begin(), tilts.end());
    const double spread = analysis::scale_spread(findings.particles);
    findings.micrographs = rank_micrographs(micrographs_, set_.micrographs, spectra_, spread);
    findings.of_tilt_series = set_.has_tilts();
    for (std::uint32_t stack = 0; stack < stacks_.size(); ++stack) {
      if (stacks_[stack].fits_nothing(spread)) fits_.unfitting_stacks.push_back(stack);
    }
    return std::move(fits_);
  }

 private:
  std::uint32_t row_of(const Particle& image) const { return particle_row(set_, image.id); }
  std::size_t micrograph_of(const Particle& image) const {
    return set_.micrographs.empty() ? 0 : set_.micrograph_of[image.id];
  }
  void list(const Particle& image, const ImageFit& fit) {
    if (for_findings_) fits_.findings.particles.push_back({row_of(image), fit.scale, fit.scale_error, fit.noise});
  }

  void fit(std::size_t position, std::span<const Particle> images, const Reference& reference) {
    auto owner = std::make_unique<const Comparers>(source_.plan(), source_.options(), job_, placement_, reference);
    const Comparers& comparers = *owner;
    if (source_.options().cross_check && ranks_.is_writer() && !std::exchange(is_checked_, true)) {
      comparers.cross_check(images, reference, observer_);
    }
    analysis::ShellWeights weights(source_.plan(), reference.fsc);
    comparers.compare(
        spread_sample(images, kLearningImages),
        [&](const Particle& image, std::span<const ShellSums> shells) { weights.learn(image.optics, shells); },
        [&](std::size_t /*done*/) { observer_.poll(); });
    weights.end_learning();
    const std::vector<ImageSums> sums = measure(comparers, weights, images);
    if (!ranks_.is_writer()) return;
    const bool shows_examples = for_findings_ && !source_.options().report.empty();
    // Freeing a GPU's buffers takes as long as what follows.
    const auto freeing = std::async(std::launch::async, [&] {
      if (!shows_examples) owner.reset();
    });

    // Each run of `order` is one particle, with the image that tells most of it first.
    std::vector<std::uint32_t> order(images.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](auto i) { return std::pair(row_of(images[i]), -sums[i].bands[0].model); });
    std::vector<ImageSums> particles;
    std::vector<Particle> first_images;
    for (const std::uint32_t i : order) {
      if (particles.empty() || row_of(first_images.back()) != row_of(images[i])) {
        particles.emplace_back();
        first_images.push_back(images[i]);
      }
      add_image(particles.back(), sums[i]);
    }
    const analysis::ClassFit fit = fit_class(particles, weights.own_shares());
    fits_.grey_scale[position] = fit.grey_scale;
    std::size_t particle = 0;
    for (const std::uint32_t i : order) {
      if (row_of(first_images[particle]) != row_of(images[i])) ++particle;
      fits_.by_id[images[i].id] = fit.particles[particle];
    }
    if (!for_findings_) return;

    for (std::size_t i = 0; i < particles.size(); ++i) {
      const Particle& image = first_images[i];
      list(image, fit.particles[i]);
      if (!micrographs_.empty()) micrographs_[micrograph_of(image)].add(particles[i], fit.particles[i]);
      // A particle's tilts lie in several files, or in one that it shares with no other.
      if (!set_.has_tilts()) stacks_[set_.images[image.id].stack].add(particles[i], fit.particles[i]);
    }
    if (particles.size() > std::exchange(largest_class_, std::max(largest_class_, particles.size()))) {
      fits_.findings.first_fine_angstrom = weights.first_fine_angstrom();
      fits_.findings.finest_angstrom = weights.finest_angstrom();
    }
    if (shows_examples) add_examples(comparers, std::move(first_images));
  }

  /// Each rank reads one stretch of the images, and the writer gets the sums of all.
  std::vector<ImageSums> measure(const Comparers& comparers, const analysis::ShellWeights& weights,
                                 std::span<const Particle> images) {
    const auto start_of = [&](int rank) { return images.size() * rank / ranks_.size(); };
    const std::size_t first = start_of(ranks_.rank());
    const std::size_t count = start_of(ranks_.rank() + 1) - first;
    std::vector<ImageSums> sums(images.size());
    comparers.compare(
        images.subspan(first, count),
        [&](const Particle& image, std::span<const ShellSums> shells) {
          sums[&image - images.data()] = weights.reduce(image.optics, shells, spectra_, micrograph_of(image));
        },
        [&](std::size_t done) {
          observer_.progress(images_before_ + images.size() * done / count, source_.selection().particles.size());
          observer_.poll();
        });
    ranks_.add_at_writer({reinterpret_cast<float*>(sums.data()), sums.size() * sizeof(ImageSums) / sizeof(float)});
    return sums;
  }

  /// Keeps the lowest and the highest scales of all classes so far.
  void add_examples(const Comparers& comparers, std::vector<Particle> images) {
    std::erase_if(images,
                  [&](const Particle& p) { return fits_.by_id[p.id].scale_error == analysis::kUnknownScaleError; });
    const auto count = static_cast<std::ptrdiff_t>(std::min(kExamples, images.size() / 2));
    for (const float sign : {1.0F, -1.0F}) {
      std::vector<analysis::FitExample>& examples = sign > 0 ? fits_.findings.worst : fits_.findings.best;
      // With the error counted against them, these are no mere accidents of the noise.
      std::ranges::partial_sort(images, images.begin() + count, {}, [&](const Particle& p) {
        return sign * fits_.by_id[p.id].scale + fits_.by_id[p.id].scale_error;
      });
      for (const Particle& image : std::span(images).first(count)) {
        const auto [pixels, projection] = comparers.show(image);
        examples.push_back(analysis::make_example(set_.describe(image.id), fits_.by_id[image.id].scale, pixels,
                                                  projection, set_.optics[image.optics].box_px));
      }
      std::ranges::stable_sort(examples, {}, [&](const analysis::FitExample& each) { return sign * each.scale; });
      examples.resize(std::min(examples.size(), kExamples));
    }
  }

  const TableSource& source_;
  const metadata::ProjectionSet& set_;
  engine::Job job_;
  engine::Placement placement_;
  bool for_findings_;
  Observer& observer_;
  engine::Ranks& ranks_;
  analysis::NoiseSpectra spectra_;
  std::vector<analysis::GroupSums> micrographs_;
  std::vector<analysis::GroupSums> stacks_;
  Fits fits_;
  std::size_t images_before_ = 0;
  std::size_t largest_class_ = 0;
  bool is_checked_ = false;
};

}  // namespace

void make_own_halves(const TableSource& source, const engine::Placement& placement, Observer& observer,
                     engine::Ranks& ranks, const std::function<void(std::size_t, Reconstruction)>& take) {
  const std::unique_ptr<engine::Engine> engine = source.start_unstored(placement, observer, ranks);
  for (std::size_t position = 0; const std::optional<engine::ClassSums> sums = engine->next(); ++position) {
    Reconstruction maps = halves_in_table_frame(*sums, source.plan(), observer);
    if (!maps.halves.empty()) take(position, std::move(maps));
  }
}

Reconstruction halves_in_table_frame(const engine::ClassSums& sums, const Plan& plan, Observer& observer) {
  if (sums.particles[0] == 0 || sums.particles[1] == 0) return {};
  return make_half_maps(sums, MapForm({}, plan), observer);
}

std::optional<Reference> reference_of(const Reconstruction& maps, int threads) {
  if (maps.halves.empty()) return std::nullopt;
  return analysis::make_reference(maps.halves[0], maps.halves[1], threads, maps.last_shell, maps.copies);
}

Fits fit_particles(const TableSource& source, std::span<const std::optional<Reference>> by_class,
                   const engine::Placement& placement, Observer& observer, engine::Ranks& ranks, bool for_findings) {
  ranks.keep_only(!placement.idle);
  if (placement.idle) return {};
  Fitting fitting(source, placement, for_findings, observer, ranks);
  for (std::size_t position = 0; position < source.classes().size(); ++position) {
    Reference room;
    const bool has_own = ranks.is_writer() && by_class[position];
    fitting.add_class(position, shared_reference(has_own ? &by_class[position].value() : nullptr, room, ranks));
  }
  return fitting.finish();
}

}  // namespace recfourier

#include "recfourier/engine/engine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <set>
#include <utility>

#include "engine/disk/disk_finisher.hpp"
#include "engine/passes.hpp"
#include "engine/stored/checkpoint.hpp"
#include "engine/stored/fingerprint.hpp"
#include "engine/survey/job_survey.hpp"
#include "engine/survey/joined_parts.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/engine/digest.hpp"

namespace recfourier::engine {
namespace {

constexpr std::size_t kLeastCheckpointRounds = 50;

/// Ranks take their share of the particles by position, so they have to have the same list.
void check_ranks_agree(const Plan& plan, const Job& job, const EngineOptions& options, Ranks& ranks) {
  if (ranks.size() == 1) return;
  const Parameters parameters = parameters_of(plan, job.parameters);
  Digest digest;
  for (const auto& [name, value] : parameters.values) digest.add_all(value);
  digest.add_all(parameters.symmetry).add(table_digest(plan, job), options.checkpoint.empty());
  std::array<std::size_t, 2> least{digest.value(), ~digest.value()};
  ranks.take_least(least);
  if (least[0] != ~least[1]) throw Error("the MPI ranks were given different particles or options");
}

SumsHeader describe_job(const Plan& plan, const Job& job, bool for_a_file) {
  SumsHeader header{.input = job.input_name, .layout = job.layout, .provenance = job.provenance};
  header.particles.resize(job.layout.classes.size() * job.layout.halves);
  for (const Particle& particle : job.particles) ++header.particles.at(particle.sum);
  if (for_a_file) {
    header.parameters = parameters_of(plan, job.parameters);
    header.marks = particle_marks(plan, job);
  }
  return header;
}

/// A checkpoint counts images, and everything that the user sees counts particles.
SumsHeader counting_particles(SumsHeader header, const Job& job) {
  if (!job.particle_counts.empty()) header.particles.assign(job.particle_counts.begin(), job.particle_counts.end());
  return header;
}

/// Puts the job's particles into the backends of each pass.
class Insertion final : public Passes {
 public:
  Insertion(const Plan& plan, Job job, SumsHeader header, Hardware hardware, const EngineOptions& options,
            Observer& observer, Ranks& ranks)
      : Passes(plan, counting_particles(header, job), std::move(hardware), options, observer, ranks),
        job_(std::move(job)),
        survey_(plan, job_, threads(), ranks),
        total_(job_.particles.size() * slab_count()) {
    if (ranks.is_writer()) check_parts_agree(plan, job_, options, threads(), observer);
    if (options.checkpoint.empty()) return;
    checkpoint_ = std::make_unique<Checkpoint>(plan, job_, std::move(header), options, ranks);
    survey_.restore(checkpoint_->survey());
    if (const double done = checkpoint_->fraction_done(); done > 0) {
      observer.notice(fmt::format("resuming from the checkpoint {}, which holds {:.1f}% of the work",
                                  options.checkpoint, 100 * done));
    }
  }

  std::vector<std::uint32_t> left_out_ids() const override { return {left_out_ids_.begin(), left_out_ids_.end()}; }

  void remove_checkpoint() override {
    if (checkpoint_) checkpoint_->remove();
  }

 private:
  Workers fill(const Pass& pass) override {
    {
      Workers workers = fill_parts(pass);
      // Every slab sees every image, so the first speaks for all.
      if (pass.planes.first > 0) return workers;
      const JobSurvey::Verdict verdict = survey_.judge(pass, observer());
      amend(verdict.uncounted, verdict.warnings);
      for (const std::size_t position : verdict.lost) left_out_ids_.insert(job_.particles[position].id);
      if (!verdict.repeat) return workers;
    }
    // Subtracting a bright image would leave its rounding errors, so the pass starts again with empty backends.
    if (checkpoint_) checkpoint_->restart(pass);
    total_ += image_count(pass);
    return fill_even(pass);
  }

  Workers fill_parts(const Pass& pass) {
    // A checkpoint from a run with other slabs can be further on in some of these planes than in others.
    if (const auto parts = checkpoint_ ? checkpoint_->even_parts(pass) : std::vector<Pass>{}; parts.size() > 1) {
      const std::size_t done_before = done_;
      for (const Pass& part : parts) {
        fill_even(part);
        done_ = done_before;
      }
    }
    return fill_even(pass);
  }

  Workers fill_even(const Pass& pass) {
    std::vector<std::size_t> inserted(pass.class_count);
    for (int i = 0; checkpoint_ && i < pass.class_count; ++i) {
      inserted[i] = checkpoint_->inserted(pass.first_class + i, pass.planes.first);
    }
    std::vector<Particle> selected;
    std::span<const Particle> particles = job_.particles;
    if (job_.layout.classes.size() > 1 || survey_.leaves_any_out()) {
      particles = selected = select(pass, inserted);
    } else {
      particles = particles.subspan(inserted.front());
    }
    done_ += image_count(pass) - particles.size();

    Workers workers = start(pass, particles.size());
    if (checkpoint_) {
      const ScopedTimer timer = stopwatch().time("checkpoint");
      checkpoint_->load(pass, workers);
    }
    const std::size_t batch_size = batch_size_for(particles.size(), workers);
    bool unsaved = false;
    const auto save = [&] {
      if (!std::exchange(unsaved, false)) return;
      const ScopedTimer timer = stopwatch().time("checkpoint");
      survey_.collect(workers);
      checkpoint_->save(pass, inserted, workers, survey_.stored());
    };

    while (!particles.empty()) {
      report_progress();
      poll(save);
      // The deal depends on nothing but the list, so the sums' bits do not depend on timing.
      std::vector<Batch> round;
      while (round.size() < workers.total() && !particles.empty()) {
        round.push_back(first_batch(plan(), job_, particles, batch_size));
        for (const Particle& particle : round.back().particles) ++inserted[particle.sum / job_.layout.halves];
        done_ += round.back().particles.size();
        particles = particles.subspan(round.back().particles.size());
      }
      workers.insert(round);
      unsaved = true;
    }
    workers.wait();
    report_progress();
    if (checkpoint_) save();
    if (!checkpoint_ && pass.planes.first == 0) survey_.collect(workers);
    return workers;
  }

  std::size_t image_count(const Pass& pass) const {
    if (job_.layout.classes.size() == 1) return job_.particles.size();
    return std::ranges::count_if(job_.particles, [&](const Particle& particle) { return holds(pass, particle); });
  }

  bool holds(const Pass& pass, const Particle& particle) const {
    const int position = static_cast<int>(particle.sum) / job_.layout.halves;
    return position >= pass.first_class && position < pass.first_class + pass.class_count;
  }

  /// What the sums take of the pass's classes, without the first `skipped` of each, with the pass's sum indices.
  std::vector<Particle> select(const Pass& pass, std::vector<std::size_t> skipped) const {
    const int halves = job_.layout.halves;
    std::vector<Particle> selected;
    for (std::size_t position = 0; position < job_.particles.size(); ++position) {
      const Particle& particle = job_.particles[position];
      if (!holds(pass, particle) || survey_.leaves_out(position)) continue;
      const int i = static_cast<int>(particle.sum) / halves - pass.first_class;
      if (skipped[i] > 0) {
        --skipped[i];
      } else {
        selected.emplace_back(particle).sum -= pass.first_class * halves;
      }
    }
    return selected;
  }

  /// Several backends get equal shares of the last round too, and a checkpoint gets enough chances to save.
  std::size_t batch_size_for(std::size_t images, const Workers& workers) const {
    if (images == 0 || (workers.total() == 1 && !checkpoint_)) return workers.batch_size();
    const std::size_t share = (images + workers.total() - 1) / workers.total();
    const std::size_t rounds =
        std::max((share - 1) / workers.batch_size() + 1, checkpoint_ ? kLeastCheckpointRounds : 1);
    return (share + rounds - 1) / rounds;
  }

  /// With a checkpoint, the ranks decide together whether to save and whether to stop.
  void poll(const std::function<void()>& save) {
    std::exception_ptr stop;
    try {
      observer().poll();
    } catch (...) {
      if (!checkpoint_) throw;
      stop = std::current_exception();
    }
    if (!checkpoint_) return;

    std::array<std::size_t, 2> all_can{stop ? 0U : 1U, ranks().is_writer() && checkpoint_->is_due() ? 0U : 1U};
    ranks().take_least(all_can);
    const auto [go_on, put_off_saving] = all_can;
    if (go_on == 0 || put_off_saving == 0) save();
    if (go_on != 0) return;
    if (checkpoint_->fraction_done() > 0) {
      observer().notice(fmt::format("the checkpoint holds {:.1f}% of the work, and the same command resumes from it",
                                    100 * checkpoint_->fraction_done()));
    }
    if (stop) std::rethrow_exception(stop);
    throw Error("stopped, since another MPI rank was told to stop");
  }

  void report_progress() const { observer().progress(done_, total_); }

  Job job_;
  JobSurvey survey_;
  std::set<std::uint32_t> left_out_ids_;
  std::unique_ptr<Checkpoint> checkpoint_;
  std::size_t total_;  ///< The images of all passes, as far as they are known.
  std::size_t done_ = 0;
};

}  // namespace

std::string describe_memory(const Plan& plan, const SumLayout& layout, const Placement& placement,
                            const EngineOptions& options, const Ranks& ranks) {
  const MemoryProblem problem = memory_problem(plan, layout, hardware_for(plan, placement, options, ranks), options);
  const MemoryPlan memory = plan_memory(problem);
  std::string text = describe(problem, memory);
  if (memory.finish == FinishPlace::disk) text += "\n  scratch files: " + check_scratch_space(plan, layout.halves);
  return text;
}

std::unique_ptr<Engine> reconstruct(const Plan& plan, Job job, Hardware hardware, const EngineOptions& options,
                                    Observer& observer, Ranks& ranks) {
  check_ranks_agree(plan, job, options, ranks);
  const bool writes_sums = ranks.is_writer() && !(options.save_sums.empty() && options.checkpoint.empty());
  SumsHeader header = describe_job(plan, job, writes_sums);
  hardware.make_backend = [make = hardware.make_backend, bytes = job.source_bytes](BackendOptions own, auto worker) {
    own.source_bytes = bytes;
    return make(own, worker);
  };
  return std::make_unique<Insertion>(plan, std::move(job), std::move(header), std::move(hardware), options, observer,
                                     ranks);
}

std::unique_ptr<Engine> reconstruct(const Plan& plan, Job job, const Placement& placement, const EngineOptions& options,
                                    Observer& observer, Ranks& ranks) {
  ranks.keep_only(!placement.idle);
  if (placement.idle) return std::make_unique<Engine>();
  std::size_t all_on_gpus = placement.kind == BackendChoice::gpu ? 1 : 0;
  ranks.take_least({&all_on_gpus, 1});
  if (all_on_gpus == 0 && placement.kind == BackendChoice::gpu) {
    observer.notice("some MPI ranks use the CPU, and the others wait for them; with --backend gpu they name the cause");
  }
  return reconstruct(plan, std::move(job), hardware_for(plan, placement, options, ranks), options, observer, ranks);
}

}  // namespace recfourier::engine

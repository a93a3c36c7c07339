#include "plugin/pipeline/input/table_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "plugin/pipeline/cross_check.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "plugin/pipeline/summary.hpp"
#include "recfourier/core/copies.hpp"

namespace recfourier {

TableSource::TableSource(Options options, metadata::ProjectionSet set, Selection selection, Plan plan)
    : options_(std::move(options)),
      shared_set_(std::make_shared<const metadata::ProjectionSet>(std::move(set))),
      selection_(std::move(selection)),
      plan_(std::move(plan)),
      reader_(set_.stacks) {
  order_for_reading(selection_.particles, set_, plan_);
  if (options_.reslog) subsets_ = split_into_subsets(selection_, set_);
  if (!options_.save_table.empty()) saved_table_.emplace(set_, options_.save_table);
}

std::vector<std::string> TableSource::files() const { return input_files(set_, options_); }

Facts TableSource::facts() const {
  Facts facts = table_facts(set_);
  for (const Facts& more : {selection_facts(selection_, options_), plan_facts(plan_, symmetry_name(options_, set_))}) {
    facts.insert(facts.end(), more.begin(), more.end());
  }
  return facts;
}

void TableSource::remark(Observer& observer) const {
  remark_on_table(set_, selection_, options_, observer);
  if (saved_table_) saved_table_->remark(observer);
}

std::optional<io::StagedFile> TableSource::saved_table(const engine::Engine& engine) const {
  if (!saved_table_) return std::nullopt;
  return saved_table_->write(selection_.particles, engine.left_out_ids());
}

std::unique_ptr<engine::Engine> TableSource::start(const engine::Placement& placement, RunLog& log,
                                                   engine::Ranks& ranks) const {
  if (const auto objection = object_to_stored_copies(plan_, "the checkpoint " + options_.checkpoint)) {
    options_.allowed.raise(*objection, log);
  }
  const engine::EngineOptions engine = engine_options(options_, selection_.layout.classes.size());
  if (options_.cross_check && ranks.is_writer()) {
    // A job that does not fit should be refused now, and not be checked at a box that it will never have.
    engine::describe_memory(plan_, engine_layout(selection_.layout, options_), placement, engine, ranks);
    announce(cross_check(plan_, job(), placement, engine, log), log);
    log.lap("cross_check");
  }
  engine::Job work = job();
  work.provenance = {.symmetry = options_.symmetry,
                     .weighted = selection_.weighted,
                     .split_by_filament = selection_.by_filament,
                     .independent_halves = selection_.independent_halves,
                     .warnings = log.warnings()};
  if (plan_.settings().ctf == CtfMode::weighted) {
    if (options_.odd_aberrations == metadata::OddAberrations::off) work.parameters["odd_aberrations"] = "off";
    if (options_.odd_aberrations == metadata::OddAberrations::reversed) work.parameters["odd_aberrations"] = "reversed";
  }
  if (const Vector3 point = options_.recenter_angstrom.value_or(Vector3{}); point != Vector3{}) {
    work.parameters["recenter"] = fmt::format("{}", fmt::join(point, " "));
  }
  return engine::reconstruct(plan_, std::move(work), placement, engine, log, ranks);
}

std::unique_ptr<engine::Engine> TableSource::start_unstored(const engine::Placement& placement, Observer& observer,
                                                            engine::Ranks& ranks) const {
  engine::EngineOptions engine = engine_options(options_, selection_.layout.classes.size());
  engine.save_sums.clear();
  engine.checkpoint.clear();
  return engine::reconstruct(plan_, job(), placement, engine, observer, ranks);
}

void TableSource::reweight(std::span<const float> factors) {
  for (std::vector<Particle>* particles : {&selection_.particles, &subsets_.particles}) {
    for (Particle& particle : *particles) particle.weight *= factors[particle.id];
  }
  selection_.weighted = true;
}

std::vector<EulerAngles> TableSource::views(int class_number) const {
  const engine::SumLayout& layout = selection_.layout;
  std::vector<EulerAngles> angles;
  for (const Particle& particle : selection_.particles) {
    if (layout.classes[particle.sum / layout.halves] == class_number) angles.push_back(particle.angles);
  }
  return angles;
}

engine::Job TableSource::job() const {
  engine::Job work{
      .particles = options_.reslog ? subsets_.particles : selection_.particles,
      .layout = engine_layout(selection_.layout, options_),
      .format_of = [this](const Particle& particle) { return set_.stacks[set_.images[particle.id].stack].format; },
      .read = [this](std::span<const Particle> particles, std::byte* out) { read(particles, out); },
      .locate =
          [this](const Particle& particle) {
            const io::ImageRef image = set_.images[particle.id];
            return engine::ImageLocation{set_.stacks[image.stack].path, image.image};
          },
      .input_name = set_.table,
      .cut_outs = tilt_pixels_.cut_outs(),
      .source_bytes = tilt_image_bytes(set_),
      .particle_counts = options_.reslog ? subsets_.counts : selection_.counts};
  work.names = [this](std::span<const std::uint32_t> ids) {
    const std::string first = set_.describe(std::ranges::min(ids));
    return ids.size() == 1 ? first : set_.list_rows(ids) + ", beginning with " + first;
  };
  if (set_.has_tilts()) work.particle_of = [this](const Particle& image) { return set_.rows[image.id].particle_row; };
  std::vector<std::size_t> last_rows;
  for (const metadata::TablePart& table : set_.joined) {
    work.tables.push_back(table.name);
    last_rows.push_back((last_rows.empty() ? 0 : last_rows.back()) + table.row_count);
  }
  work.table_of = [this, last_rows](const Particle& particle) {
    return static_cast<std::size_t>(std::ranges::lower_bound(last_rows, set_.rows[particle.id].row) -
                                    last_rows.begin());
  };
  work.allowed = options_.allowed;
  return work;
}

void TableSource::read(std::span<const Particle> particles, std::byte* out) const {
  if (!particles.empty() && tilt_pixels_.place(particles.front())) return tilt_pixels_.read(particles, out);
  std::vector<io::ImageRef> images(particles.size());
  std::transform(particles.begin(), particles.end(), images.begin(),
                 [&](const Particle& particle) { return set_.images[particle.id]; });
  reader_.read(images, out);
}

}  // namespace recfourier

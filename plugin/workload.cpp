#include "plugin/workload.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

engine::BackendKind backend_kind(BackendChoice choice) {
  switch (choice) {
    case BackendChoice::gpu:
      return engine::BackendKind::gpu;
    case BackendChoice::cpu:
      return engine::BackendKind::cpu;
    case BackendChoice::reference:
      return engine::BackendKind::reference;
    case BackendChoice::automatic:
      break;
  }
  return engine::BackendKind::automatic;
}

}  // namespace

void check_usage(const Options& options) {
  if (options.input.empty()) throw UsageError("no table of particles is given: use -i TABLE");
  make_settings(options);
}

std::vector<std::string> input_files(const metadata::ProjectionSet& set, const Options& options) {
  std::vector<std::string> files = set.input_files;
  if (names_symmetry_file(options)) files.push_back(options.symmetry);
  return files;
}

metadata::ReadOptions read_options(const Options& options) {
  return {.datadir = options.datadir,
          .passthrough = options.passthrough,
          .sampling_angstrom = options.sampling_angstrom,
          .use_weights = options.use_weights,
          .ctf = options.ewald == Ewald::off ? options.ctf : CtfMode::weighted,
          .need_halves = options.half_maps || options.regularize || options.subset != 0,
          .need_classes = options.class_number != 0,
          .need_pixel_size = options.helix.has_value(),
          .threads = thread_count(options)};
}

engine::BackendRequest backend_request(const Options& options) {
  engine::BackendRequest request{.kind = backend_kind(options.backend),
                                 .accept_physical_ids = options.personality != Personality::native,
                                 .threads = options.threads_per_gpu > 0 ? options.threads_per_gpu : options.threads};
  if (options.backend == BackendChoice::automatic || options.backend == BackendChoice::gpu) {
    request.devices = options.devices;
    request.gpus_per_node = options.gpus_per_node;
  }
  return request;
}

engine::EngineOptions engine_options(const Options& options) {
  engine::EngineOptions engine{.save_sums = options.save_sums, .checkpoint = options.checkpoint};
  if (options.max_memory_bytes > 0) engine.max_memory_bytes = options.max_memory_bytes;
  if (options.buffer_images > 0) engine.host_images = options.buffer_images;
  engine.checkpoint_interval_seconds = options.checkpoint_interval_seconds.value_or(engine.checkpoint_interval_seconds);
  return engine;
}

Workload::Workload(metadata::ProjectionSet set, const Options& options)
    : set_(std::move(set)),
      plan_(make_settings(options, set_.dihedral_axis()), set_.optics),
      selection_(select_particles(set_, options)),
      reader_(set_.stacks) {
  order_for_reading(selection_.particles, set_, plan_);
}

void Workload::read(std::span<const Particle> particles, std::byte* out) const {
  std::vector<io::ImageRef> images(particles.size());
  std::transform(particles.begin(), particles.end(), images.begin(),
                 [&](const Particle& particle) { return set_.images[particle.id]; });
  reader_.read(images, out);
}

engine::Job Workload::job() const {
  return {.particles = selection_.particles,
          .layout = selection_.layout,
          .format_of = [this](const Particle& particle) { return format_of(particle); },
          .read = [this](std::span<const Particle> particles, std::byte* out) { read(particles, out); },
          .locate =
              [this](const Particle& particle) {
                const io::ImageRef image = set_.images[particle.id];
                return engine::ImageLocation{set_.stacks[image.stack].path, image.image};
              },
          .input_name = set_.table};
}

}  // namespace recfourier

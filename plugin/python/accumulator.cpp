#include "plugin/python/accumulator.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <utility>

#include "plugin/summary.hpp"
#include "plugin/workload.hpp"
#include "recfourier/analysis/fsc.hpp"
#include "recfourier/engine/hardware.hpp"

namespace recfourier::python {
namespace {

std::unique_ptr<Backend> make_whole_backend(const Plan& plan, const engine::Placement& placement,
                                            const Options& options) {
  const engine::EngineOptions engine = engine_options(options);
  const engine::SumLayout layout{.halves = options.half_maps ? 2 : 1};
  engine::Hardware hardware = engine::hardware_for(plan, placement, engine, engine::Ranks{});
  hardware.need.last_finish_bytes = hardware.need.finish_bytes;  // The sums outlive every finish.
  const engine::MemoryProblem problem = engine::memory_problem(plan, layout, hardware, engine);
  const engine::MemoryPlan memory = engine::plan_memory(problem);
  if (memory.finish != engine::FinishPlace::backend) {
    throw Error(fmt::format(
        "a Reconstructor holds its whole grid, which does not fit in {} of {} memory ({}); lower map_box "
        "or padding, or call reconstruct(), which can take several passes",
        engine::format_bytes(problem.backend_bytes), problem.on_device ? "device" : "host", problem.backend_limit));
  }
  return hardware.make_backend({.threads = hardware.threads,
                                .sum_count = layout.halves,
                                .memory_bytes = memory.backend_bytes,
                                .host_images = engine.host_images},
                               0);
}

}  // namespace

std::vector<std::string> Maps::save(const std::string& path) const {
  if (!device_voxels) return recfourier::save(result, path);
  const Reconstruction& maps = result.classes.at(0);
  Result on_host;
  on_host.options = result.options;
  Reconstruction& copy = on_host.classes.emplace_back();
  copy.images = maps.images;
  copy.half_images = maps.half_images;
  copy.fsc = maps.fsc;
  copy.map = Volume(maps.map.box, maps.map.voxel_angstrom);
  gpu::copy_to_host(device(), device_voxels.get(), std::as_writable_bytes(std::span(copy.map.voxels)));
  for (const Volume& half : maps.halves) {
    Volume& twin = copy.halves.emplace_back();
    twin.box = half.box;
    twin.voxel_angstrom = half.voxel_angstrom;
    twin.voxels = half.voxels.clone();
  }
  return recfourier::save(on_host, path);
}

Accumulator::Accumulator(const Options& options, const Optics& optics, Observer& observer)
    : plan_(make_settings(options), {optics}), process_(getpid()) {
  if (options.devices.size() > 1) throw UsageError("a Reconstructor uses one GPU, so device takes one id");
  const engine::Placement placement = engine::choose_backend(backend_request(options));
  options_ = options_in_effect(options, plan_, placement);
  backend_ = make_whole_backend(plan_, placement, options_);

  notices_ = idle_option_notices(options);
  if (!placement.notice.empty()) notices_.push_back(placement.notice);
  notices_.insert(notices_.end(), plan_.notices().begin(), plan_.notices().end());
  for (const std::string& line : notices_) observer.notice(line);
}

Accumulator::~Accumulator() {
  // The backend's threads and context stayed in the parent, so its destructor would wait for ever.
  if (is_forked_from_gpu()) [[maybe_unused]]
    const Backend* abandoned = backend_.release();
}

std::optional<int> Accumulator::device() const {
  return options_.backend == BackendChoice::gpu ? std::optional(options_.devices.at(0)) : std::nullopt;
}

std::uintptr_t Accumulator::stream() const { return gpu_backend().stream(); }

void Accumulator::insert(std::span<const Particle> particles, PixelFormat format, const void* images, bool on_device) {
  if (on_device) {
    gpu_backend().insert_from_device(particles, format, images);
  } else {
    const int box = plan_.optics().front().box_px;
    const std::size_t image_bytes = bytes_per_pixel(format.type) * box * box;
    backend().insert({particles, format, [=](std::size_t first, std::size_t count, std::byte* out) {
                        std::memcpy(out, static_cast<const std::byte*>(images) + first * image_bytes,
                                    count * image_bytes);
                      }});
  }
  for (const Particle& particle : particles) images_.at(particle.sum) += particle.weight > 0 ? 1 : 0;
}

void Accumulator::wait() {
  if (late_failure_) std::rethrow_exception(late_failure_);
  try {
    backend().wait();
  } catch (...) {
    late_failure_ = std::current_exception();  // The caller may see a Ctrl-C in its place.
    throw;
  }
}

void Accumulator::clear() {
  backend().clear();
  images_ = {};
  late_failure_ = nullptr;
}

Maps Accumulator::finish(bool on_device, Observer& observer) {
  if (images_[0] + images_[1] == 0) throw Error("no image with a weight above 0 has been inserted");
  Maps maps;
  maps.result.options = options_;
  maps.result.notices = notices_;
  const auto note = [&](const std::vector<std::string>& lines, const std::string& label) {
    for (const std::string& line : lines) observer.notice(maps.result.notices.emplace_back(label + line));
  };
  Reconstruction& found = maps.result.classes.emplace_back();
  found.images = images_[0] + images_[1];
  FinishRequest request{.poll = [&] { observer.poll(); }};

  if (options_.half_maps) {
    found.half_images = images_;
    for (const int half : {0, 1}) {
      if (images_.at(half) == 0) throw Error(fmt::format("half {} is empty", half + 1));
      request.sums = {half};
      FinishedMap finished = backend().finish(request);
      note(finished.notices, fmt::format("half {}: ", half + 1));
      found.halves.push_back(std::move(finished.volume));
    }
    const FscCurve curve = fourier_shell_correlation(found.halves[0], found.halves[1], options_.threads);
    found.fsc = curve.correlation;
    if (const double limit = resolution_at(curve).angstrom; std::isfinite(limit)) found.resolution_angstrom = limit;
    request.sums = {0, 1};
    if (options_.regularize) request.regularizing_fsc = found.fsc;
  }

  if (on_device) {
    gpu::DeviceMap finished = gpu_backend().finish_on_device(request);
    note(finished.notices, "");
    maps.device_voxels = std::move(finished.voxels);
    found.map.box = plan_.map_box();
    found.map.voxel_angstrom = plan_.voxel_angstrom();
  } else {
    FinishedMap finished = backend().finish(request);
    note(finished.notices, "");
    found.map = std::move(finished.volume);
  }
  return maps;
}

bool Accumulator::is_forked_from_gpu() const { return options_.backend == BackendChoice::gpu && getpid() != process_; }

Backend& Accumulator::backend() const {
  if (is_forked_from_gpu()) throw Error("CUDA does not survive a fork: use multiprocessing's 'spawn' start method");
  return *backend_;
}

gpu::GpuBackend& Accumulator::gpu_backend() const {
  auto* on_gpu = dynamic_cast<gpu::GpuBackend*>(&backend());
  if (on_gpu == nullptr) throw UsageError("this Reconstructor does not use a GPU");
  return *on_gpu;
}

}  // namespace recfourier::python

#include "plugin/python/accumulator.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "plugin/pipeline/maps/volumes_of_sums.hpp"
#include "plugin/pipeline/run_log.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "recfourier/core/outliers.hpp"
#include "recfourier/engine/hardware.hpp"

namespace recfourier::python {
namespace {

std::unique_ptr<Backend> make_whole_backend(const Plan& plan, const engine::Placement& placement,
                                            const Options& options) {
  const engine::EngineOptions engine = engine_options(options);
  const engine::SumLayout layout{.halves = options.half_maps ? 2 : 1};
  engine::Hardware hardware = engine::hardware_for(plan, placement, engine, engine::Ranks{});
  // The sums outlive every finish, so the total of two halves needs room of its own.
  hardware.need.finish_bytes += options.half_maps ? plan.grid().size * hardware.need.plane_bytes : 0;
  hardware.need.last_finish_bytes = hardware.need.finish_bytes;
  const engine::MemoryProblem problem = engine::memory_problem(plan, layout, hardware, engine);
  const engine::MemoryPlan memory = engine::plan_memory(problem);
  if (!memory.finishes_in_place()) {
    throw Error(
        fmt::format("a Reconstructor holds its whole grid, which does not fit in {} of {} memory ({}); lower map_box "
                    "or padding, or call reconstruct(), which can take several passes",
                    engine::format_bytes(problem.backend_bytes), problem.on_device ? "device" : "host",
                    problem.backend_limit.text));
  }
  return hardware.make_backend({.threads = hardware.threads,
                                .sum_count = layout.halves,
                                .memory_bytes = memory.backend_bytes,
                                .host_images = engine.host_images},
                               0);
}

class ArraySource final : public MapSource {
 public:
  ArraySource(const Options& options, std::span<const Particle> particles) : options_(options), particles_(particles) {}
  std::vector<std::string> files() const override { return with_finishing_inputs({}, options_); }
  std::vector<EulerAngles> views(int /*class_number*/) const override {
    std::vector<EulerAngles> angles(particles_.size());
    std::ranges::transform(particles_, angles.begin(), &Particle::angles);
    return angles;
  }

 private:
  const Options& options_;
  std::span<const Particle> particles_;
};

/// A Reconstructor cannot read its images again, so it cannot leave any out. A few faint ones only dilute the map.
void judge_images(const std::vector<engine::SurveyedImage>& images, const Allowed& allowed, Observer& observer) {
  const engine::ImageFindings findings = engine::survey_images(images.size(), [&](std::size_t i) { return images[i]; });
  const std::vector<std::string> lines = findings.describe_outliers(name_images);
  const std::size_t faint = findings.faint.ids.size();
  if (findings.outliers().size() > faint || are_too_many(faint, findings.judged)) {
    const Objection objection{Check::images,
                              fmt::format("{}. Such images spoil the map, and cannot be taken out of the sums: call "
                                          "clear(), and insert them normalised or with weight 0",
                                          fmt::join(lines, ". "))};
    if (!allowed.has(objection.check)) {
      throw Error(Subject::images, objection.text + ". If you know better, allow=\"images\" overrules this");
    }
    observer.notice(objection.as_notice());
  } else if (faint > 0) {
    observer.warning(lines.front() + ". Such images weaken the map");
  }
  if (!findings.constant.empty()) observer.warning(findings.describe_constant(name_images));
}

}  // namespace

std::vector<std::string> Maps::save(const std::string& path) const {
  if (!device_voxels) return recfourier::save(result, path);
  const Reconstruction& maps = result.classes.at(0);
  Result on_host;
  on_host.options = result.options;
  on_host.warnings = result.warnings;
  on_host.input_files = result.input_files;
  Reconstruction& copy = on_host.classes.emplace_back();
  copy.images = maps.images;
  copy.half_images = maps.half_images;
  copy.fsc = maps.fsc;
  copy.validation = maps.validation;
  copy.convergence = maps.convergence;
  copy.half_convergence = maps.half_convergence;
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
    : plan_(plan_for_arrays(options, optics)), form_(options, plan_), rows_(plan_, options), process_(getpid()) {
  if (options.devices.size() > 1) throw UsageError("a Reconstructor uses one GPU, so device takes one id");
  if (options.choose_ewald_sign) {
    throw UsageError("a Reconstructor inserts images as they come, so ewald must be 'positive' or 'negative'");
  }
  if (const auto centre = recentring(options)) centre->check(optics);
  validator_ = Validator::for_plan(options, plan_, form_);
  const engine::Ranks alone;
  const engine::Placement placement = start_backend(options, alone).get();
  RunLog log(observer, options.strict);
  announce_plan(options, plan_, placement, log);
  options_ = options_in_effect(options, plan_, placement);
  log.poll();
  backend_ = make_whole_backend(plan_, placement, options_);
  remarks_ = log.remarks();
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

std::vector<std::uint32_t> Accumulator::screen(std::span<const Particle> particles) {
  std::vector<metadata::Outliers> kinds = rows_.screen(particles);
  std::vector<std::uint32_t> positions;
  for (const metadata::Outliers& outliers : kinds) {
    for (const std::uint32_t id : outliers.ids) positions.push_back(id - particles.front().id);
  }
  rows_.add_left_out(std::move(kinds));
  return positions;
}

void Accumulator::insert(std::span<Particle> particles, PixelFormat format, const void* images, bool on_device) {
  const int box = plan_.optics().front().box_px;
  const std::size_t image_bytes = bytes_per_pixel(format.type) * box * box;
  if (const auto centre = recentring(options_)) {
    for (Particle& particle : particles) centre->apply(plan_.optics().front(), particle);
  }
  if (on_device) {
    gpu_backend().insert_from_device(particles, format, images);
  } else {
    backend().insert({particles, format, [=](std::size_t first, std::size_t count, std::byte* out) {
                        std::memcpy(out, static_cast<const std::byte*>(images) + first * image_bytes,
                                    count * image_bytes);
                      }});
  }
  for (const Particle& particle : particles) {
    if (particle.weight == 0) continue;
    ++images_.at(particle.sum);
    surveyed_.push_back(engine::SurveyedImage::of(particle, plan_));
    rows_.add(particle);
  }
  rows_.sample_if_suspect(particles, [&](std::size_t position, std::span<float> pixels) {
    const std::byte* image = static_cast<const std::byte*>(images) + position * image_bytes;
    std::vector<std::byte> copy(on_device ? image_bytes : 0);
    if (on_device) gpu::copy_to_host(options_.devices.at(0), image, copy);
    decode_pixels(on_device ? copy.data() : image, format, pixels);
  });
}

void Accumulator::measure() {
  for (const ImageLevels& levels : backend().take_image_levels()) {
    engine::SurveyedImage& image = surveyed_.at(measured_++);
    image.contrast = engine::Contrast::of(levels, plan_);
    if (image.contrast.is_constant()) --images_.at(image.sum);
  }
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
  surveyed_.clear();
  measured_ = 0;
  rows_.clear();
  late_failure_ = nullptr;
}

Maps Accumulator::finish(bool on_device, const std::vector<std::string>& notices, Observer& observer) {
  if (on_device && form_.changes_voxels()) throw UsageError("a map that stays on the GPU cannot be cropped or flipped");
  if (surveyed_.empty()) throw Error("no image with a weight above 0 has been inserted");
  measure();
  if (images_[0] + images_[1] == 0) throw Error("every image is constant, so there is nothing to make a map of");
  for (const int half : {0, 1}) {
    if (options_.half_maps && images_.at(half) == 0) throw Error(fmt::format("half {} is empty", half + 1));
  }
  RunLog log(observer, options_.strict, remarks_);
  rows_.judge(log);
  judge_images(surveyed_, options_.allowed, log);
  for (const std::string& line : notices) log.notice(line);
  const engine::ClassSums sums{
      .backend = backend(), .sums = options_.half_maps ? std::vector{0, 1} : std::vector{0}, .particles = images_};

  Maps maps;
  const auto finish_and_keep_sums = [&](FinishRequest request) {
    request.keep_sums = true;
    if (!on_device) return backend().finish(request);
    gpu::DeviceMap finished = gpu_backend().finish_on_device(request);
    maps.device_voxels = std::move(finished.voxels);
    FinishedMap without_voxels{.volume = {}, .convergence = finished.convergence};
    without_voxels.volume.box = plan_.map_box();
    without_voxels.volume.voxel_angstrom = plan_.voxel_angstrom();
    return without_voxels;
  };
  const Request request{.options = options_, .write_files = false, .keep_maps = true};
  const ArraySource source(options_, rows_.particles());
  ResultCollector collector(request, source, options_, log);
  VolumesOfSums volumes(sums, form_, options_, log, finish_and_keep_sums);
  make_class_maps(volumes, validator_, collector, log);
  maps.result = collector.commit().result;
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

#include "plugin/python/array_projector.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <optional>
#include <utility>

#include "plugin/pipeline/stage_options.hpp"
#include "plugin/project/placed_projector.hpp"
#include "plugin/project/project_options.hpp"
#include "plugin/python/arrays.hpp"
#include "plugin/python/relay.hpp"
#include "recfourier/gpu/gpu_projector.hpp"
#include "recfourier/metadata/value_checks.hpp"

namespace recfourier::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

Plan plan_for(const Options& options, Optics optics) {
  check_projection_options(options);
  optics.pixel_angstrom = options.sampling_angstrom.value_or(1);
  return plan_for_arrays(options, optics);
}

/// The package has checked the arrays' shapes, types and places. One thread uses it at a time.
class ArrayProjector {
 public:
  ArrayProjector(const Options& options, const Optics& optics, Observer& observer)
      : plan_(plan_for(options, optics)), allowed_(options.allowed), process_(getpid()) {
    const engine::Ranks alone;
    const engine::Placement placement = start_backend(options, alone).get();
    announce_plan(options, plan_, placement, observer);
    placed_ = place_projector(plan_, options, placement, observer);
  }
  ArrayProjector(ArrayProjector&&) = default;
  ~ArrayProjector() {
    // Its context stayed in the parent.
    if (is_forked_from_gpu()) [[maybe_unused]]
      const Projector* abandoned = placed_.projector.release();
  }

  std::optional<int> device() const {
    const std::vector<engine::Device>& devices = placed_.placement.devices;
    return placed_.placement.kind == BackendChoice::gpu ? std::optional(devices.at(0).index) : std::nullopt;
  }
  std::uintptr_t stream() const { return on_gpu().stream(); }

  void set_map(const AnyArray& map) const {
    const auto* voxels = static_cast<const float*>(map.data());
    if (map.device_type() != nb::device::cpu::value) return on_gpu().set_map_from_device(0, voxels);
    projector().set_map(0, {voxels, map.size()});
  }

  void project(std::span<const Particle> particles, const AnyArray& images, Observer& observer) const {
    check_rows(particles);
    auto* pixels = static_cast<float*>(const_cast<void*>(images.data()));
    const std::size_t each = std::size_t{1} * plan_.map_box() * plan_.map_box();
    const std::size_t step = images_per_step(placed_.placement, plan_.map_box());
    for (std::size_t first = 0; first < particles.size(); first += step) {
      observer.poll();
      const auto some = particles.subspan(first, std::min(step, particles.size() - first));
      if (images.device_type() == nb::device::cpu::value) {
        project_into(projector(), some, {pixels + first * each, some.size() * each});
      } else {
        on_gpu().project_on_device(some, pixels + first * each);
      }
      observer.progress(first + some.size(), particles.size());
    }
  }

 private:
  void check_rows(std::span<const Particle> particles) const {
    for (std::size_t i = 0; i < particles.size(); ++i) {
      const std::string problem = metadata::unusable_value(particles[i], plan_.optics().front());
      if (!problem.empty()) throw UsageError(fmt::format("row {} of the arrays: {}", i, problem));
    }
    if (particles.empty()) return;
    const metadata::Verdicts verdicts = metadata::check_values({particles, plan_.optics(), plan_.settings().ctf});
    for (const Objection& objection : verdicts.objections) {
      // Any set of views can be projected.
      if (objection.check != Check::angles && !allowed_.has(objection.check)) throw UsageError(objection.as_error());
    }
  }

  bool is_forked_from_gpu() const { return placed_.placement.kind == BackendChoice::gpu && getpid() != process_; }

  Projector& projector() const {
    if (is_forked_from_gpu()) throw Error("CUDA does not survive a fork: use multiprocessing's 'spawn' start method");
    return *placed_.projector;
  }

  gpu::GpuProjector& on_gpu() const {
    auto* found = dynamic_cast<gpu::GpuProjector*>(&projector());
    if (found == nullptr) throw UsageError("this Projector does not use a GPU");
    return *found;
  }

  Plan plan_;
  Allowed allowed_;
  PlacedProjector placed_;
  pid_t process_;
};

}  // namespace

void bind_projector(nb::module_& module) {
  nb::class_<ArrayProjector>(module, "Projector")
      .def(
          "__init__",
          [](ArrayProjector* self, const Options& options, const Optics& optics, nb::handle listener) {
            std::optional<ArrayProjector> made;  // Not in place: the listener can still fail afterwards.
            run_apart(listener, [&](Observer& observer) { made.emplace(options, optics, observer); });
            new (self) ArrayProjector(std::move(made).value());
          },
          "options"_a, "optics"_a, "listener"_a)
      .def_prop_ro("device", &ArrayProjector::device)
      .def_prop_ro("stream", &ArrayProjector::stream)
      .def(
          "set_map",
          [](const ArrayProjector& self, const HeldArray& map, nb::handle listener) {
            run_apart(listener, [&](Observer&) { self.set_map(map.array); });
          },
          "map"_a, "listener"_a)
      .def(
          "project",
          [](const ArrayProjector& self, const ParticleTable& table, const HeldArray& images, nb::handle listener) {
            const std::vector<Particle> particles = to_particles(table, 0);
            run_apart(listener, [&](Observer& observer) { self.project(particles, images.array, observer); });
          },
          "table"_a, "images"_a, "listener"_a);
}

}  // namespace recfourier::python

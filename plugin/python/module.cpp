// recfourier._native: the library as the package needs it. _native.pyi describes it, and users never see it.
// It has classes and no free functions, because stubtest cannot check nanobind's.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <new>

#include "plugin/pipeline/input/half_map_source.hpp"
#include "plugin/pipeline/pipeline.hpp"
#include "plugin/python/accumulator.hpp"
#include "plugin/python/array_projector.hpp"
#include "plugin/python/arrays.hpp"
#include "plugin/python/audit.hpp"
#include "plugin/python/comparing.hpp"
#include "plugin/python/pickling.hpp"
#include "plugin/python/relay.hpp"
#include "recfourier/plugin/option_table.hpp"
#include "recfourier/plugin/project.hpp"
#include "recfourier/plugin/subtract.hpp"

// A vector claims to be copyable even when its volumes are not.
template <>
struct nanobind::detail::is_copy_constructible<recfourier::Reconstruction> : std::false_type {};
template <>
struct nanobind::detail::is_copy_constructible<recfourier::python::Maps> : std::false_type {};

namespace recfourier::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// Values are bytes, because they include file names.
using Arguments = std::vector<std::pair<std::string, std::vector<nb::bytes>>>;

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

Options to_options(const Arguments& given, Commands command) {
  std::vector<Argument> arguments;
  for (const auto& [name, values] : given) {
    Argument& argument = arguments.emplace_back(Argument{name});
    for (const nb::bytes& value : values) argument.values.push_back(to_string(value));
  }
  return normalized(make_options(arguments, Personality::native, command));
}

nb::list to_texts(const std::vector<std::string>& lines) {
  nb::list texts;
  for (const std::string& line : lines) texts.append(to_text(line));
  return texts;
}

void raise_as(const char* type, std::string_view message) {
  PyErr_SetObject(nb::module_::import_("recfourier._errors").attr(type).ptr(), to_text(message).ptr());
}

void translate_errors(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const UsageError& error) {
    raise_as("UsageError", error.what());
  } catch (const Error& error) {
    raise_as("Error", error.what());
  }
}

Maps reconstruct_table(const Options& options, bool write, nb::handle listener) {
  Maps maps;
  run_apart(listener, [&](Observer& observer) {
    engine::Ranks alone;
    maps.result = run_pipeline({.options = options, .write_files = write, .keep_maps = true}, observer, alone).result;
  });
  return maps;
}

void inspect_table(const Options& options, nb::handle listener) {
  run_apart(listener, [&](Observer& observer) { inspect(options, observer); });
}

Maps validate_halves(Options options, const nb::bytes& half1, const nb::bytes& half2, bool write, nb::handle listener) {
  options.given_halves = {to_string(half1), to_string(half2)};
  Maps maps;
  run_apart(listener, [&](Observer& observer) {
    maps.result = validate_given_halves({.options = options, .write_files = write, .keep_maps = true}, observer).result;
  });
  return maps;
}

Maps validate_arrays(const Options& options, const Cube& half1, const Cube& half2, bool write, nb::handle listener) {
  Maps maps;
  run_apart(listener, [&](Observer& observer) {
    maps.result = validate_halves_in_memory({.options = options, .write_files = write, .keep_maps = true},
                                            to_volume(half1, 0), to_volume(half2, 0), observer)
                      .result;
  });
  return maps;
}

/// Returns the names of the files that `work` writes.
template <class Own>
nb::list write_images(const Own& options, std::vector<std::string> (*work)(const Own&, Observer&),
                      nb::handle listener) {
  std::vector<std::string> names;
  run_apart(listener, [&](Observer& observer) { names = work(options, observer); });
  nb::list written;
  for (const std::string& name : names) written.append(nb::bytes(name.data(), name.size()));
  return written;
}

nb::list project_table(const Options& shared, const nb::bytes& map, const nb::bytes& prefix, double noise_sigma,
                       std::int64_t seed, bool float16, nb::handle listener) {
  const ProjectOptions options{shared, to_string(map), to_string(prefix), noise_sigma, seed, float16};
  return write_images(options, project, listener);
}

nb::list subtract_table(const Options& shared, const nb::bytes& prefix, const nb::bytes& keep, const nb::bytes& remove,
                        const nb::list& halves, bool on_mask, int stacks, bool float16, bool revert,
                        nb::handle listener) {
  SubtractOptions options{shared, to_string(prefix), to_string(keep), to_string(remove), {}, on_mask,
                          stacks, float16,           revert};
  for (const nb::handle half : halves) options.halves.push_back(to_string(nb::cast<nb::bytes>(half)));
  return write_images(options, subtract, listener);
}

/// The members of the package's Validation, or None.
nb::object validation_members(Reconstruction& maps) {
  if (!maps.validation) return nb::none();
  const analysis::Findings& findings = maps.validation->findings;
  const auto angstrom = [](const std::optional<Resolution>& found) {
    return found ? std::optional(found->angstrom) : std::nullopt;
  };
  const auto view = [&](Volume& volume) {
    return volume.box > 0 ? nb::cast(view_of(volume, nb::find(maps))) : nb::none();
  };
  const analysis::ResLog reslog = findings.reslog.value_or(analysis::ResLog{});
  nb::dict by_count;
  for (const analysis::ResLogPoint& point : reslog.points)
    by_count[nb::int_(point.particles)] = point.resolution_angstrom;
  nb::dict members;
  members["resolution"] = angstrom(findings.resolution);
  members["unmasked_resolution"] = angstrom(findings.unmasked_resolution);
  members["b_factor"] = findings.b_factor_angstrom_sq;
  members["cfar"] = findings.cfar;
  members["scf"] = findings.scf;
  members["mask"] = view(maps.validation->mask);
  members["sharpened"] = view(maps.validation->sharpened);
  members["local_resolution"] = view(maps.validation->local_resolution);
  members["locally_filtered"] = view(maps.validation->locally_filtered);
  members["unmasked_fsc"] = findings.fsc.unmasked;
  members["masked_fsc"] = findings.fsc.masked;
  members["randomized_fsc"] = findings.fsc.randomized;
  members["corrected_fsc"] = findings.fsc.corrected;
  members["reslog"] = by_count;
  members["reslog_b_factor"] = reslog.b_factor_angstrom_sq;
  return members;
}

void bind_options(nb::module_& module) {
  nb::dict counts;
  nb::list flags;
  for (const OptionSpec& spec : option_table()) {
    counts[to_text(spec.keyword())] = spec.values.size();
    if (spec.values.empty() || spec.takes_no_value) flags.append(to_text(spec.keyword()));
  }
  module.attr("VALUE_COUNTS") = counts;
  module.attr("FLAGS") = flags;
  module.attr("RECONSTRUCT") = static_cast<int>(kReconstruct);
  module.attr("VALIDATE") = static_cast<int>(kValidate);
  module.attr("RECONSTRUCTOR") = static_cast<int>(kReconstructor);

  nb::class_<Options>(module, "Options")
      .def(
          "__init__",
          [](Options* self, const Arguments& arguments, int command) {
            new (self) Options(to_options(arguments, static_cast<Commands>(command)));
          },
          "arguments"_a, "command"_a)
      .def_prop_ro("applies_ctf",
                   [](const Options& o) {
                     return o.ctf == CtfMode::from_table ? std::nullopt : std::optional(o.ctf != CtfMode::none);
                   })
      .def_ro("validates", &Options::validate)
      .def_prop_ro("divides_by_ctf", [](const Options& o) { return o.ctf == CtfMode::divided; })
      .def_ro("half_maps", &Options::half_maps)
      .def_ro("verbosity", &Options::verbosity)
      .def(
          "hold",
          [](Options& o, const nb::bytes& name, const nb::bytes& content) {
            o.memory_files[to_string(name)] = std::make_shared<const std::string>(to_string(content));
          },
          "name"_a, "content"_a)
      .def(
          "hold_mask",
          [](Options& o, const Cube& mask) { o.mask_volume = std::make_shared<const Volume>(to_volume(mask, 0)); },
          "mask"_a)
      .def("validate_arrays", validate_arrays, "half1"_a, "half2"_a, "write"_a, "listener"_a)
      .def("validate", validate_halves, "half1"_a, "half2"_a, "write"_a, "listener"_a)
      .def("project", project_table, "map"_a, "prefix"_a, "noise_sigma"_a, "seed"_a, "float16"_a, "listener"_a)
      .def("inspect", inspect_table, "listener"_a)
      .def("subtract", subtract_table, "prefix"_a, "keep"_a, "remove"_a, "halves"_a, "on_mask"_a, "stacks"_a,
           "float16"_a, "revert"_a, "listener"_a)
      .def("reconstruct", reconstruct_table, "write"_a, "listener"_a);
}

void bind_maps(nb::module_& module) {
  nb::class_<Reconstruction>(module, "Reconstruction")
      .def_ro("class_number", &Reconstruction::class_number)
      .def_ro("images", &Reconstruction::images)
      .def_ro("fsc", &Reconstruction::fsc)
      .def_ro("resolution_angstrom", &Reconstruction::resolution_angstrom)
      .def_prop_ro("box", [](const Reconstruction& maps) { return maps.map.box; })
      .def_prop_ro("voxel_angstrom", [](const Reconstruction& maps) { return maps.map.voxel_angstrom; })
      .def("validation", validation_members)
      .def("map", [](Reconstruction& maps) { return view_of(maps.map, nb::find(maps)); })
      .def("halves", [](Reconstruction& maps) {
        nb::list halves;
        for (Volume& half : maps.halves) halves.append(view_of(half, nb::find(maps)));
        return halves;
      });

  nb::class_<Maps>(module, "Maps")
      .def(
          "__init__",
          [](Maps* self, const nb::bytes& description) {
            new (self)
                Maps{described_result({static_cast<const std::uint8_t*>(description.data()), description.size()})};
          },
          "description"_a)
      .def("description",
           [](const Maps& maps) {
             const std::vector<std::uint8_t> description = describe_result(maps.result);
             return nb::bytes(description.data(), description.size());
           })
      .def("volumes",
           [](Maps& maps) {
             nb::list views;
             for (Volume* volume : volumes_of(maps.result)) views.append(view_of(*volume, nb::find(maps)));
             return views;
           })
      .def(
          "classes", [](Maps & maps) -> auto& { return maps.result.classes; }, nb::rv_policy::reference_internal)
      .def("audit", [](const Maps& maps) { return audit_members(maps.result); })
      .def("notices", [](const Maps& maps) { return to_texts(maps.result.notices); })
      .def("warnings", [](const Maps& maps) { return to_texts(maps.result.warnings); })
      .def("timings",
           [](const Maps& maps) {
             nb::dict seconds;
             for (const StageTime& stage : maps.result.timings) seconds[to_text(stage.name)] = stage.seconds;
             return seconds;
           })
      .def("device_map",
           [](Maps& maps) {
             return view_of(maps.device_voxels.get(), maps.result.map().box, maps.device(), nb::find(maps));
           })
      .def(
          "save",
          [](const Maps& maps, const nb::bytes& path, nb::handle listener) {
            std::vector<std::string> names;
            run_apart(listener, [&, name = to_string(path)](Observer&) { names = maps.save(name); });
            nb::list written;
            for (const std::string& name : names) written.append(nb::bytes(name.data(), name.size()));
            return written;
          },
          "path"_a, "listener"_a);
}

void bind_arrays(nb::module_& module) {
  nb::class_<HeldArray>(module, "Array")
      .def(
          "__init__", [](HeldArray* self, AnyArray array) { new (self) HeldArray{std::move(array)}; },
          "array"_a.noconvert())
      .def_prop_ro("shape",
                   [](const HeldArray& held) {
                     return std::vector(held.array.shape_ptr(), held.array.shape_ptr() + held.array.ndim());
                   })
      .def_prop_ro("strides",
                   [](const HeldArray& held) {
                     return std::vector(held.array.stride_ptr(), held.array.stride_ptr() + held.array.ndim());
                   })
      .def_prop_ro("dtype",
                   [](const HeldArray& held) {
                     const nb::dlpack::dtype dtype = held.array.dtype();
                     return std::tuple<int, int, int>{dtype.code, dtype.bits, dtype.lanes};
                   })
      .def(
          "download", [](const HeldArray& held, nb::handle listener) { return download(held.array, listener); },
          "listener"_a);
}

void insert(Accumulator& accumulator, const HeldArray& held, std::size_t first_image, const ParticleTable& table,
            std::uint32_t first_id, nb::handle listener) {
  const AnyArray& images = held.array;
  std::vector<Particle> particles = to_particles(table, first_id);
  const PixelFormat format = pixel_format(images);
  const std::size_t image_bytes = images.shape(1) * images.shape(2) * images.itemsize();
  const std::byte* pixels = static_cast<const std::byte*>(images.data()) + first_image * image_bytes;
  const bool on_device = images.device_type() != nb::device::cpu::value;
  run_apart(listener, [&](Observer&) { accumulator.insert(particles, format, pixels, on_device); });
}

void construct(Accumulator* self, const Options& options, Optics optics, nb::handle listener) {
  optics.pixel_angstrom = options.sampling_angstrom.value_or(1);
  std::optional<Accumulator> made;  // Not in place: the listener can still fail once the constructor has returned.
  run_apart(listener, [&](Observer& observer) { made.emplace(options, optics, observer); });
  new (self) Accumulator(std::move(made).value());
}

void bind_accumulator(nb::module_& module) {
  nb::class_<Optics>(module, "Optics")
      .def(
          "__init__",
          [](Optics* self, int box_px, double voltage_kv, double cs_mm, double amplitude_contrast) {
            new (self) Optics{.box_px = box_px,
                              .voltage_kv = voltage_kv,
                              .spherical_aberration_mm = cs_mm,
                              .amplitude_contrast = amplitude_contrast};
          },
          "box_px"_a, "voltage_kv"_a, "cs_mm"_a, "amplitude_contrast"_a);

  nb::class_<Accumulator>(module, "Accumulator")
      .def("__init__", construct, "options"_a, "optics"_a, "listener"_a)
      .def_prop_ro("batch_size", &Accumulator::batch_size)
      .def_prop_ro("device", &Accumulator::device)
      .def_prop_ro("stream", &Accumulator::stream)
      .def(
          "screen",
          [](Accumulator& self, const ParticleTable& table, std::uint32_t first_id) {
            return self.screen(to_particles(table, first_id));
          },
          "table"_a, "first_id"_a)
      .def("insert", insert, "images"_a, "first_image"_a, "table"_a, "first_id"_a, "listener"_a)
      .def(
          "wait", [](Accumulator& self, nb::handle listener) { run_apart(listener, [&](Observer&) { self.wait(); }); },
          "listener"_a)
      .def(
          "clear",
          [](Accumulator& self, nb::handle listener) { run_apart(listener, [&](Observer&) { self.clear(); }); },
          "listener"_a)
      .def(
          "finish",
          [](Accumulator& self, bool on_device, const std::vector<std::string>& notices, nb::handle listener) {
            Maps maps;
            run_apart(listener, [&](Observer& observer) { maps = self.finish(on_device, notices, observer); });
            return maps;
          },
          "on_device"_a, "notices"_a, "listener"_a);
}

struct Survey {
  gpu::Diagnosis diagnosis;
  std::string text;
};

void bind_survey(nb::module_& module) {
  nb::class_<Survey>(module, "Survey")
      .def(
          "__init__",
          [](Survey* self, nb::handle listener) {
            Survey survey;
            run_apart(listener, [&](Observer&) { survey = {gpu::diagnose(), describe_devices()}; });
            new (self) Survey(std::move(survey));
          },
          "listener"_a)
      .def_prop_ro("text", [](const Survey& survey) { return to_text(survey.text); })
      .def_prop_ro("problem", [](const Survey& survey) { return to_text(survey.diagnosis.problem); })
      .def("gpus", [](const Survey& survey) {
        nb::list gpus;
        for (const gpu::DeviceInfo& gpu : survey.diagnosis.devices) {
          gpus.append(nb::make_tuple(gpu.index, to_text(gpu.name), gpu.compute_capability, gpu.total_bytes));
        }
        return gpus;
      });
}

void bind(nb::module_& module) {
  // Objects that outlive the interpreter, in a daemon thread or another library's cache, are not this module's leaks.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_errors);
  module.attr("VERSION") = to_text(version());
  bind_survey(module);
  bind_options(module);
  bind_maps(module);
  bind_arrays(module);
  bind_accumulator(module);
  bind_projector(module);
  bind_comparison(module);
}

}  // namespace
}  // namespace recfourier::python

NB_MODULE(_native, module) { recfourier::python::bind(module); }

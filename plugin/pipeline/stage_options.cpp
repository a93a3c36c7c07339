#include "plugin/pipeline/stage_options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/audit/auditor.hpp"
#include "plugin/pipeline/input/selection/tilt_series.hpp"
#include "plugin/pipeline/maps/validator.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier {
namespace {

bool limits_in_angstrom(const Options& options) {
  return options.max_resolution_per_px > 1 && !is_xmipp(options.personality);
}

}  // namespace

Options checked_and_normalized(const Options& given) {
  check_options(given);
  return normalized(given);
}

void check_usage(const Options& options) {
  if (options.input.empty()) throw UsageError("no table of particles is given: use -i TABLE");
  make_settings(options);
}

std::optional<metadata::Recentring> recentring(const Options& options) {
  if (!options.recenter_angstrom) return std::nullopt;
  const int depth_sign = options.ewald == Ewald::negative ? 1 : -1;
  return metadata::Recentring{*options.recenter_angstrom, options.ctf == CtfMode::none ? 0 : depth_sign};
}

metadata::ReadOptions read_options(const Options& options) {
  metadata::RowChoice choice;
  for (const std::string& text : options.conditions) choice.conditions.emplace_back(text);
  if (!options.indices.empty()) choice.indices = metadata::read_indices(options.indices, options.memory_files);
  return {.datadir = options.datadir,
          .passthroughs = options.passthrough,
          .sampling_angstrom = options.sampling_angstrom,
          .use_weights = options.use_weights,
          .ctf = options.ctf,
          .need_halves = options.half_maps || options.subset != 0,
          .need_classes = options.class_number != 0,
          .need_pixel_size = options.helix || options.recenter_angstrom || limits_in_angstrom(options) ||
                             (options.validate && !options.voxel_size_angstrom),
          .need_micrographs = options.audit,
          .allowed = options.allowed,
          .threads = thread_count(options),
          .odd_aberrations = options.odd_aberrations,
          .tilts = options.tilts,
          .choice = std::move(choice),
          .recentring = recentring(options),
          .memory_files = options.memory_files,
          .missing = options.missing};
}

metadata::ProjectionSet read_tables(const Options& options) {
  return metadata::read_projection_set(options.input, read_options(options));
}

double highest_frequency_per_px(const Options& options, const Optics& first) {
  if (!limits_in_angstrom(options)) return options.max_resolution_per_px;
  const double limit_angstrom = options.max_resolution_per_px;
  if (const double width_angstrom = first.box_px * first.pixel_angstrom; limit_angstrom > width_angstrom) {
    throw UsageError(fmt::format("--max_resolution {:g} Å keeps no frequency of a box that is {:g} Å wide",
                                 limit_angstrom, width_angstrom));
  }
  return std::min(0.5, first.pixel_angstrom / limit_angstrom);
}

Plan plan_for_arrays(const Options& options, const Optics& optics) {
  if (limits_in_angstrom(options) && !options.sampling_angstrom) {
    throw UsageError("max_resolution above 1 is in angstroms, so it needs sampling, the pixel size");
  }
  Settings settings = make_settings(options);
  if (settings.ctf == CtfMode::from_table && optics.voltage_kv > 0) settings.ctf = CtfMode::weighted;
  settings.max_resolution_per_px = highest_frequency_per_px(options, optics);
  return {settings, {optics}};
}

Options with_axes_of(const metadata::ProjectionSet& set, Options options) {
  const std::string name = lower_case(options.symmetry);
  if (set.format->names_first_axes && (name == "i" || name == "t") && !names_symmetry_file(options)) {
    options.symmetry = name + "1";
  }
  return options;
}

Plan make_plan(const metadata::ProjectionSet& set, const Options& options, engine::Ranks& ranks) {
  const bool is_native = options.personality == Personality::native;
  if (is_native && options.ctf == CtfMode::none && set.tilts.series > 0) {
    throw UsageError("--no_ctf cannot be used on a tomography project, which is always corrected");
  }
  Settings asked = make_settings(with_axes_of(set, options), set.format->dihedral_axis);
  asked.ctf = set.ctf;
  asked.max_resolution_per_px = highest_frequency_per_px(options, set.optics.at(0));
  if (is_native && set.phase_flipped) asked.phase_flipped = true;
  asked = settings_for_tilts(std::move(asked), set);
  return {engine::settings_to_resume(asked, options.checkpoint, ranks), set.optics};
}

std::vector<std::string> input_files(const metadata::ProjectionSet& set, const Options& options) {
  std::vector<std::string> files = set.input_files;
  if (names_symmetry_file(options)) files.push_back(options.symmetry);
  return with_finishing_inputs(std::move(files), options);
}

std::future<engine::Placement> start_backend(const Options& options, const engine::Ranks& ranks) {
  engine::BackendRequest request{.kind = options.backend,
                                 .accept_physical_ids = is_xmipp(options.personality),
                                 .threads = options.threads_per_gpu > 0 ? options.threads_per_gpu : options.threads};
  const bool on_gpu = may_use_gpu(options.backend);
  if (on_gpu) {
    request.devices = options.devices;
    request.gpus_per_node = options.gpus_per_node;
  }
  return std::async(on_gpu ? std::launch::async : std::launch::deferred, engine::choose_backend, request,
                    std::cref(ranks));
}

engine::EngineOptions engine_options(const Options& options, std::size_t classes) {
  engine::EngineOptions engine{.save_sums = options.save_sums, .checkpoint = options.checkpoint};
  if (options.max_memory_bytes > 0) engine.max_memory_bytes = options.max_memory_bytes;
  if (options.buffer_images > 0) engine.host_images = options.buffer_images;
  engine.checkpoint_interval_seconds = options.checkpoint_interval_seconds.value_or(engine.checkpoint_interval_seconds);
  if (options.validate || options.audit) {
    engine.analysis_bytes = [options, classes](const Plan& plan, bool several_classes) {
      const std::size_t for_audit = options.audit ? audit_bytes(plan.map_box(), classes) : 0;
      if (!options.validate) return for_audit;
      return for_audit + validation_bytes(options, options.crop > 0 ? options.crop : plan.map_box(),
                                          options.voxel_size_angstrom.value_or(plan.voxel_angstrom()), several_classes);
    };
  }
  return engine;
}

void announce_plan(const Options& options, const Plan& plan, const engine::Placement& placement, Observer& observer) {
  if (!placement.notice.empty()) observer.notice_of_cpu(placement.notice);
  for (const std::string& line : plan.notices()) observer.notice(line);
  if (limits_in_angstrom(options) && options.max_resolution_per_px < 2 * plan.voxel_angstrom()) {
    observer.notice(fmt::format("--max_resolution {:g} has no effect, since the sampling limit is {:g} Å",
                                options.max_resolution_per_px, 2 * plan.voxel_angstrom()));
  }
  if (!options.devices.empty() && !may_use_gpu(options.backend)) observer.notice("--device has no effect on the CPU");
}

Options options_in_effect(Options options, const Plan& plan, const engine::Placement& placement) {
  static_cast<Settings&>(options) = plan.settings();
  options.memory_files.clear();
  options.backend = placement.kind;
  options.threads = placement.threads;
  options.devices.clear();
  for (const engine::Device& device : placement.devices) options.devices.push_back(device.index);
  return options;
}

}  // namespace recfourier

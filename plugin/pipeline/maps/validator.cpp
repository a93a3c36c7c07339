#include "plugin/pipeline/maps/validator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "recfourier/core/error.hpp"
#include "recfourier/io/volume_file.hpp"
#include "recfourier/metadata/curve_files.hpp"

namespace recfourier {
namespace {

/// Its steps are bound by the memory's speed, so more gain nothing. The memory plan always counts this many, since
/// it must not depend on --thr.
constexpr int kMostThreads = 32;

analysis::ValidationSettings settings_of(const Options& options) {
  return {.helix = options.helix.has_value(),
          .b_factor_angstrom_sq = options.b_factor_angstrom_sq,
          .local_spacing_angstrom = options.local_spacing_angstrom,
          .threads = validation_threads(options),
          .allowed = options.allowed,
          .low_pass_angstrom = options.low_pass_angstrom};
}

void check_low_pass(double low_pass_angstrom, int box, double voxel_angstrom) {
  const double finest = 2 * voxel_angstrom;
  const double coarsest = box * voxel_angstrom / 2;
  if (analysis::same_voxel(low_pass_angstrom, std::min(std::max(low_pass_angstrom, finest), coarsest))) return;
  throw UsageError(
      fmt::format("--low_pass needs from {:.4g} Å, which is two voxels, to {:.4g} Å for this map, not {:g}", finest,
                  coarsest, low_pass_angstrom));
}

/// The point group, and a helix's turns.
std::vector<Matrix3> view_operators(const Settings& settings) {
  if (!settings.helix) return settings.operators;
  std::vector<Matrix3> operators;
  for (int unit = 0; unit < settings.helix->count; ++unit) {
    const Matrix3 turn = rotation_about({0, 0, 1}, radians(unit * settings.helix->twist_deg));
    for (const Matrix3& rotation : settings.operators) operators.push_back(multiply(turn, rotation));
  }
  return operators;
}

std::string reslog_text(const analysis::ResLog& reslog) {
  std::string text;
  for (const auto& [particles, angstrom] : reslog.points) {
    text += fmt::format("{}{} from {}", text.empty() ? "" : ", ",
                        angstrom ? fmt::format("{:.2f} Å", *angstrom) : "none", particles);
  }
  text += " particles";
  if (reslog.b_factor_angstrom_sq) text += fmt::format("; B factor {:.0f} Å²", *reslog.b_factor_angstrom_sq);
  return fmt::format("{}. {}", text, analysis::kResLogCaveat);
}

}  // namespace

std::optional<Validator> Validator::for_plan(const Options& options, const Plan& plan, const MapForm& form) {
  if (!options.validate) return std::nullopt;
  Options of_plan = options;
  of_plan.helix = plan.settings().helix;  // In a merge, the saved sums know it.
  if (of_plan.detector_pixel_angstrom == 0) {
    of_plan.detector_pixel_angstrom =
        plan.optics().front().pixel_angstrom * (form.voxel_angstrom() / plan.voxel_angstrom());
  }
  Validator validator(of_plan, form.box(), form.voxel_angstrom());
  validator.mask_ = GivenMask(options, form.frame(), plan.optics().front());
  validator.operators_ = view_operators(plan.settings());
  return validator;
}

Validator::Validator(const Options& options, const MapFrame& frame)
    : Validator(options, frame.box(), frame.voxel_angstrom()) {
  mask_ = GivenMask(options, frame, {.box_px = frame.source_box(), .pixel_angstrom = frame.voxel_angstrom()});
  settings_.foreign_halves = true;
}

Validator::Validator(const Options& options, int box, double voxel_angstrom) : settings_(settings_of(options)) {
  if (options.local_spacing_angstrom)
    analysis::check_local_spacing(*options.local_spacing_angstrom, box, voxel_angstrom);
  if (options.low_pass_angstrom) check_low_pass(*options.low_pass_angstrom, box, voxel_angstrom);
  if (options.mtf.empty()) return;
  settings_.mtf = metadata::read_mtf_file(options.mtf);
  for (MtfPoint& point : settings_.mtf) {
    point.frequency_per_angstrom /=
        options.detector_pixel_angstrom > 0 ? options.detector_pixel_angstrom : voxel_angstrom;
  }
}

void Validator::validate(Reconstruction& maps, std::span<const EulerAngles> angles, Observer& observer) const {
  analysis::ValidationSettings settings = settings_;
  const GivenMask::Choice mask = mask_.for_halves(maps.halves.at(0), maps.halves.at(1));
  settings.mask = mask.mask;
  maps.mask_is_moved = mask.is_moved;
  settings.last_shell = maps.last_shell;
  settings.copies = maps.copies;
  settings.independent = maps.independent_halves;
  settings.faces = maps.faces;
  settings.poll = [&] { observer.poll(); };
  analysis::Views views{.operators = operators_};
  views.directions.reserve(angles.size());
  for (const EulerAngles& pose : angles) views.directions.push_back(euler_matrix(pose)[2]);
  maps.validation =
      std::make_shared<analysis::Validation>(validate_halves(maps.halves.at(0), maps.halves.at(1), settings, views));
  analysis::Findings& findings = maps.validation->findings;
  if (!mask.notice.empty() && findings.resolution) findings.notices.push_back(mask.notice);
  maps.last_shell = findings.fsc.shells.last;
}

std::vector<std::string> with_finishing_inputs(std::vector<std::string> files, const Options& options) {
  std::vector<std::string> maps = options.given_halves;
  if (!options.mask.empty() && !options.mask_volume) maps.push_back(options.mask);
  for (const std::string& map : maps) files.push_back(io::path_of_map(map));
  if (!options.mtf.empty()) files.push_back(options.mtf);
  if (!options.fsc.empty()) files.push_back(options.fsc);
  return files;
}

int validation_threads(const Options& options) { return std::min(thread_count(options), kMostThreads); }

std::size_t validation_bytes(const Options& options, int box, double voxel_angstrom, bool several_classes) {
  analysis::ValidationSettings settings = settings_of(options);
  settings.threads = kMostThreads;
  const std::size_t products = options.local_spacing_angstrom ? 4 : 2;
  const std::size_t masks = options.mask.empty() ? 0 : options.flip_hand || options.recenter_angstrom ? 2 : 1;
  // A mask that was given, in one frame or two, the previous class's products while they are written, and a subset's
  // halves beside the products of the whole set.
  const std::size_t maps = masks + (several_classes ? products : 0) + (options.reslog ? 3 : 0);
  return analysis::validation_bytes(box, voxel_angstrom, settings) + maps * sizeof(float) * box * box * box;
}

void tell_findings(const analysis::Findings& findings, int class_number, Observer& observer) {
  const std::string of_class = class_number == 0 ? "" : fmt::format(" of class {}", class_number);
  const auto tell = [&](std::string_view name, std::string_view value) {
    observer.outcome(fmt::format("{}{}: {}", name, of_class, value));
  };
  if (findings.b_factor_angstrom_sq) tell("B factor", fmt::format("{:.1f} Å²", *findings.b_factor_angstrom_sq));
  if (findings.cfar) tell("cFAR", fmt::format("{:.2f}", *findings.cfar));
  if (findings.scf) tell("SCF*", fmt::format("{:.2f}", *findings.scf));
  if (const auto& local = findings.local_resolution) {
    tell("Local resolution",
         fmt::format("{:.2f} to {:.2f} Å, median {:.2f} Å", local->finest, local->coarsest, local->median));
  }
  if (findings.reslog) tell("ResLog", reslog_text(*findings.reslog));

  const std::string label = class_number == 0 ? "" : fmt::format("class {}: ", class_number);
  for (const std::string& line : findings.notices) observer.notice(label + line);
  for (const std::string& line : findings.warnings) observer.warning(label + line);
}

}  // namespace recfourier

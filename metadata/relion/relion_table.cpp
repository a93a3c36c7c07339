#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <map>

#include "metadata/reading/readers.hpp"
#include "metadata/relion/warp_bfactors.hpp"
#include "metadata/tomography/flat_table.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/core/text.hpp"
#include "recfourier/metadata/curve_files.hpp"

namespace recfourier::metadata {
namespace {

/// The labels that make a Group. Each may stand in the optics block or, as in RELION 3.0, in every particle's row.
constexpr std::array kGroupLabels{"rlnOpticsGroup",
                                  "rlnImagePixelSize",
                                  "rlnDetectorPixelSize",
                                  "rlnMagnification",
                                  "rlnMicrographPixelSize",
                                  "rlnImageSize",
                                  "rlnImageDimensionality",
                                  "rlnVoltage",
                                  "rlnSphericalAberration",
                                  "rlnAmplitudeContrast",
                                  "rlnCtfDataAreCtfPremultiplied",
                                  "rlnCtfDataArePhaseFlipped",
                                  "rlnCtfDataAreCtfCorrected",
                                  "rlnBeamTiltX",
                                  "rlnBeamTiltY",
                                  "rlnOddZernike",
                                  "rlnEvenZernike",
                                  "rlnMagMat00",
                                  "rlnMagMat01",
                                  "rlnMagMat10",
                                  "rlnMagMat11",
                                  "rlnMtfFileName",
                                  "rlnMicrographOriginalPixelSize"};

constexpr std::string_view kSubtomograms =
    "it holds subtomograms, which cannot be used without their tilt series: give the optimisation set, or --tomograms";

struct CtfColumns {
  explicit CtfColumns(const Block& block)
      : defocus_u(block.find("rlnDefocusU")),
        defocus_v(block.find("rlnDefocusV")),
        defocus_angle(block.find("rlnDefocusAngle")),
        phase_shift(block.find("rlnPhaseShift")),
        bfactor(block.find("rlnCtfBfactor")),
        scale(block.find("rlnCtfScalefactor")) {}

  /// `ctf` gives the values of the columns that are missing.
  ParticleCtf read(Record& record, ParticleCtf ctf) const {
    const auto update = [&](const Column& column, float& value) {
      value = static_cast<float>(record.real(column, value));
    };
    update(defocus_u, ctf.defocus_u_angstrom);
    if (defocus_u) ctf.defocus_v_angstrom = ctf.defocus_u_angstrom;
    update(defocus_v, ctf.defocus_v_angstrom);
    update(defocus_angle, ctf.defocus_angle_deg);
    if (phase_shift) ctf.phase_shift_rad = static_cast<float>(radians(record.real(phase_shift, 0)));
    update(bfactor, ctf.bfactor_angstrom2);
    update(scale, ctf.scale);
    return ctf;
  }

  Column defocus_u, defocus_v, defocus_angle, phase_shift, bfactor, scale;
};

/// Sets what the record states, and leaves the rest of the group as it is.
void update_group(SetBuilder& builder, const Block& block, Record& record, Group& group) {
  Optics& optics = group.optics;
  const auto update = [&](const char* label, double& value, bool needed = true) {
    value = record.real(block.find(label), value, needed);
  };
  const auto is_set = [&](const char* label) { return record.flag(block.find(label), 0) != 0; };
  if (block.find("rlnImagePixelSize")) {
    update("rlnImagePixelSize", optics.pixel_angstrom);
    group.micrograph_pixel = false;
  } else if (optics.pixel_angstrom == 0 || group.micrograph_pixel) {
    const double magnification = record.real(block.find("rlnMagnification"), 0);
    const double detector_um = record.real(block.find("rlnDetectorPixelSize"), 0);
    if (magnification != 0 && detector_um != 0) {
      optics.pixel_angstrom = detector_um * (1e4 / magnification);
      group.micrograph_pixel = false;
    } else if (!builder.options.sampling_angstrom) {
      update("rlnMicrographPixelSize", optics.pixel_angstrom, false);
      optics.pixel_angstrom = std::max(0.0, optics.pixel_angstrom);
      group.micrograph_pixel = optics.pixel_angstrom > 0;
    }
  }
  if (const std::uint32_t box = record.ordinal(block.find("rlnImageSize"))) optics.box_px = static_cast<int>(box);
  if (record.ordinal(block.find("rlnImageDimensionality")) == 3) {
    throw Error(fmt::format("{}: {}", builder.set.table, kSubtomograms));
  }

  const bool ctf = builder.applies_ctf();
  update("rlnVoltage", optics.voltage_kv, ctf);
  update("rlnSphericalAberration", optics.spherical_aberration_mm, ctf);
  update("rlnAmplitudeContrast", optics.amplitude_contrast, ctf);
  update("rlnBeamTiltX", optics.beam_tilt_mrad[0], ctf);
  update("rlnBeamTiltY", optics.beam_tilt_mrad[1], ctf);
  update("rlnMagMat00", optics.magnification[0]);
  update("rlnMagMat01", optics.magnification[1]);
  update("rlnMagMat10", optics.magnification[2]);
  update("rlnMagMat11", optics.magnification[3]);
  if (const Column odd = block.find("rlnOddZernike")) optics.odd_zernike_rad = record.reals(odd);
  if (const Column even = block.find("rlnEvenZernike")) optics.even_zernike_rad = record.reals(even);
  if (const Column mtf = block.find("rlnMtfFileName")) group.mtf_file = record.text(mtf);
  update("rlnMicrographOriginalPixelSize", group.mtf_pixel_angstrom, false);
  if (block.find("rlnCtfDataAreCtfPremultiplied")) optics.premultiplied = is_set("rlnCtfDataAreCtfPremultiplied");
  if (block.find("rlnCtfDataArePhaseFlipped")) group.phase_flipped = ctf && is_set("rlnCtfDataArePhaseFlipped");
  if (block.find("rlnCtfDataAreCtfCorrected")) group.ctf_corrected = ctf && is_set("rlnCtfDataAreCtfCorrected");
  update("rlnMicrographPixelSize", group.pick_unit_angstrom, false);
}

/// The groups of the optics block, by their numbers.
struct OpticsBlock {
  OpticsBlock(SetBuilder& builder, const StarFile& file) {
    for (const Block& candidate : file.blocks()) {
      if (lower_case(candidate.name) != "optics" || candidate.row_count == 0) continue;
      if (block != nullptr) throw Error(file.name() + " has two optics blocks, as when tables are joined end to end");
      block = &candidate;
    }
    if (block == nullptr) return;
    const Column number = block->find("rlnOpticsGroup");
    file.read_rows(*block, 1, [&](int /*worker*/, Record& record) {
      if (record.fields.size() > block->labels.size()) record.fail("it has more fields than labels");
      Group group;
      group.rank = static_cast<double>(record.row);
      update_group(builder, *block, record, group);
      if (builder.applies_ctf()) {
        group.ctf = CtfColumns(*block).read(record, {});
      } else {
        note_unapplied_defocus(builder, record, block->find("rlnDefocusU"));
      }
      const double id = record.real(number, static_cast<double>(record.row + 1));
      if (!groups.emplace(id, group).second) record.fail(fmt::format("the optics group {} is listed twice", id));
      if (!record.problem.empty())
        throw Error(fmt::format("{}, line {}: {}", file.name(), record.line, record.problem));
    });
  }

  bool has(std::string_view label) const { return block != nullptr && block->find(label); }

  const Block* block = nullptr;
  std::map<double, Group> groups;
};

class BlockReader {
 public:
  /// `group_names` is empty, or takes a hash of each row's rlnGroupName.
  BlockReader(SetBuilder& builder, const Block& block, const OpticsBlock& optics, std::span<std::size_t> group_names)
      : builder_(builder),
        group_names_(group_names),
        block_(block),
        optics_(optics),
        in_angstrom_(block.find({"rlnOriginXAngst", "rlnOriginYAngst"})),
        names_{"rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi", in_angstrom_ ? "rlnOriginXAngst" : "rlnOriginX",
               in_angstrom_ ? "rlnOriginYAngst" : "rlnOriginY"},
        pixel_origin_x_(in_angstrom_ ? block.find("rlnOriginX") : Column{}),
        pixel_origin_y_(in_angstrom_ ? block.find("rlnOriginY") : Column{}),
        origin_z_(block.find({"rlnOriginZAngst", "rlnOriginZ"})),
        enabled_(block.find("rlnEnabled")),
        weight_(block.find("rlnParticleFigureOfMerit")),
        half_(block.find("rlnRandomSubset")),
        class_(block.find("rlnClassNumber")),
        micrograph_(block.find("rlnMicrographName")),
        tube_(block.find("rlnHelicalTubeID")),
        group_name_(block.find("rlnGroupName")),
        norm_(block.find("rlnNormCorrection")),
        ctf_(block),
        pick_{micrograph_, block.find("rlnCoordinateX"), block.find("rlnCoordinateY")} {
    for (std::size_t i = 0; i < pose_.size(); ++i) pose_[i] = block.find(names_[i]);
    for (const char* label : kGroupLabels) {
      if (const Column column = block.find(label)) group_columns_.push_back(column);
    }
  }

  void check_columns() const {
    ProjectionSet& set = builder_.set;
    check_pose_columns(builder_, pose_, names_);
    if (pose_[3] || pose_[4]) set.conventions.emplace_back(in_angstrom_ ? "origins in angstroms" : "origins in pixels");
    if (pick_) builder_.expect_picks();
    set.has_weights = set.has_weights || weight_;
    set.has_ctf = set.has_ctf || has("rlnDefocusU");
    if (block_.find("rlnReconstructImageName"))
      builder_.notice("rlnReconstructImageName is ignored: rlnImageName is read");
    if (!builder_.applies_ctf()) return;
    if (!has("rlnDefocusU")) {
      return builder_.table_problem(
          fmt::format("{} needs CTF values, and there is no rlnDefocusU", builder_.ctf_option()));
    }
    if (!has("rlnDefocusAngle")) builder_.missing_defocus_angle_column = "rlnDefocusAngle";
    if (!has("rlnSphericalAberration")) builder_.missing_cs_column = "rlnSphericalAberration";
    if (!has("rlnAmplitudeContrast")) builder_.notice("the table has no rlnAmplitudeContrast, so 0 is used");
    if (block_.find("rlnCtfImage")) builder_.notice("rlnCtfImage is ignored: the CTF is computed from the table");
  }

  bool operator()(int worker, Record& record, Row& row) {
    if (record.flag(enabled_, 1) <= 0) return false;
    const auto& entry =
        group_of(builder_, worker, record, block_.line, group_columns_, [&] { return read_group(record); });
    const Group& group = entry.value;
    const auto real = [&](const Column& column) { return static_cast<float>(record.real(column, 0)); };
    Particle& particle = row.particle;
    particle.optics = entry.id;
    particle.angles = {real(pose_[0]), real(pose_[1]), real(pose_[2])};
    particle.shift_x_px = in_angstrom_ ? group.to_pixels(record.real(pose_[3], 0)) : real(pose_[3]);
    particle.shift_y_px = in_angstrom_ ? group.to_pixels(record.real(pose_[4], 0)) : real(pose_[4]);
    particle.weight = static_cast<float>(record.real(weight_, 1, builder_.options.use_weights));
    if (builder_.applies_ctf()) {
      particle.ctf = ctf_.read(record, group.ctf);
    } else {
      note_unapplied_defocus(builder_, record, ctf_.defocus_u);
    }
    if (!group_names_.empty()) {
      group_names_[row.info.row - 1] = std::hash<std::string_view>{}(record.text(group_name_));
      // These two tell a Warp export and its tilts, with or without a CTF.
      particle.ctf.bfactor_angstrom2 = static_cast<float>(record.real(ctf_.bfactor, 0, false));
      particle.ctf.scale = static_cast<float>(record.real(ctf_.scale, group.ctf.scale, false));
    }
    row.info.half = record.ordinal(half_);
    row.info.class_number = record.ordinal(class_);
    row.micrograph = record.text(micrograph_);
    read_filament(record, micrograph_, tube_, row);
    row.pick = pick_.read(record, group.pick_unit_angstrom > 0 ? group.pick_unit_angstrom : group.mtf_pixel_angstrom);

    const auto differs = [&](const Column& column, double value) {
      return std::abs(record.real(column, value, false) - value) > 0.01;
    };
    if (differs(pixel_origin_x_, particle.shift_x_px) || differs(pixel_origin_y_, particle.shift_y_px)) {
      origins_differ_.store(true, std::memory_order_relaxed);
    }
    if (differs(origin_z_, 0)) has_origin_z_.store(true, std::memory_order_relaxed);
    return true;
  }

  void notice_unused_columns() const {
    if (origins_differ_) {
      builder_.notice("rlnOriginX and rlnOriginY differ from the origins in angstroms, and only those are applied");
    }
    if (has_origin_z_) builder_.notice(fmt::format("{} is not applied to 2-D images", origin_z_.label));
    if (norm_) builder_.set.conventions.emplace_back("rlnNormCorrection is not applied, as in relion_reconstruct");
  }

 private:
  bool has(std::string_view label) const { return block_.find(label) || optics_.has(label); }

  Group read_group(Record& record) const {
    Group group;
    const Column number = block_.find("rlnOpticsGroup");
    group.rank = record.real(number, 0);
    if (const auto listed = optics_.groups.find(group.rank); number && listed != optics_.groups.end()) {
      group = listed->second;
    } else if (!number && optics_.groups.size() == 1) {
      group = optics_.groups.begin()->second;
    } else if (!optics_.groups.empty()) {
      record.fail(number ? fmt::format("its optics group {} is not in the optics block", group.rank)
                         : "there are several optics groups, and no rlnOpticsGroup column to choose one");
    }
    update_group(builder_, block_, record, group);
    group.shifts_in_angstrom = in_angstrom_ && (group.optics.pixel_angstrom == 0 || group.micrograph_pixel);
    if (builder_.applies_ctf() && has("rlnDefocusU") && !has("rlnVoltage")) {
      record.fail(fmt::format("{} needs the voltage, and there is no rlnVoltage", builder_.ctf_option()));
    }
    return group;
  }

  SetBuilder& builder_;
  std::span<std::size_t> group_names_;
  const Block& block_;
  const OpticsBlock& optics_;
  bool in_angstrom_;
  std::array<std::string_view, 5> names_;
  std::array<Column, 5> pose_;
  Column pixel_origin_x_, pixel_origin_y_, origin_z_, enabled_, weight_, half_, class_, micrograph_, tube_, group_name_,
      norm_;
  CtfColumns ctf_;
  PickColumns pick_;
  std::vector<Column> group_columns_;
  std::atomic<bool> origins_differ_ = false;
  std::atomic<bool> has_origin_z_ = false;
};

/// Tables of 2-D particles can carry tomography's labels too, but only theirs number the images in a stack.
void refuse_tomography(const StarFile& file, const Block& block) {
  const Column has_tilt_series = block.find({"rlnTomoName", "rlnTomoParticleName", "rlnTomoVisibleFrames"});
  const bool has_volumes = block.find("rlnCtfImage") && block.find({"rlnCoordinateZ", "rlnOriginZ", "rlnOriginZAngst"});
  if (!has_tilt_series && !has_volumes) return;
  bool numbered = false;
  Block start = block;
  start.runs.resize(std::min<std::size_t>(start.runs.size(), 1));
  const Column image = block.find("rlnImageName");
  file.read_rows(start, 1, [&](int /*worker*/, Record& record) {
    numbered = numbered || record.text(image).find('@') != std::string_view::npos;
  });
  if (numbered) return;
  if (has_volumes) throw Error(fmt::format("{}: {}", file.name(), kSubtomograms));
  throw Error(file.name() + " is a RELION tomography table: give its optimisation set in its place, or name its " +
              "tilt series with --tomograms");
}

/// Fills in the curve for each file's name.
void read_mtfs(SetBuilder& builder, std::map<std::string, std::vector<MtfPoint>>& curves) {
  std::vector<std::pair<std::string, std::vector<MtfPoint>*>> files;
  for (auto& [name, curve] : curves) {
    if (const std::optional<PathSearch::Found> found = builder.paths.find(name)) {
      builder.set.input_files.push_back(found->path);
      builder.how.files.push_back({name, name, found->path});
      files.emplace_back(found->path, &curve);
    } else {
      builder.table_problem(builder.paths.not_found("MTF file", name));
    }
  }
  std::vector<std::string> problems(files.size());
  parallel_for(static_cast<int>(files.size()), builder.threads(), [&](int i, int /*worker*/) {
    try {
      *files[i].second = read_mtf_file(files[i].first);
    } catch (const Error& error) {
      problems[i] = error.what();
    }
  });
  for (const std::string& problem : problems) {
    if (!problem.empty()) builder.table_problem(problem);
  }
}

/// One MTF for all groups has no effect, so the files are read only when they differ, or may differ from another
/// table's.
void load_mtfs(SetBuilder& builder) {
  std::map<std::string, std::vector<MtfPoint>> curves;
  for (const auto& entry : builder.groups.entries()) curves.try_emplace(entry.value.mtf_file);
  const auto is_at_hand = [&](const auto& entry) {
    return entry.value.mtf_pixel_angstrom > 0 && builder.paths.find(entry.value.mtf_file);
  };
  const bool for_others = builder.options.is_one_of_several() && builder.options.ctf == CtfMode::weighted &&
                          std::ranges::all_of(builder.groups.entries(), is_at_hand);
  if (curves.size() < 2 && !for_others) return;
  if (builder.options.ctf != CtfMode::weighted)
    return builder.notice("the optics groups' MTFs differ, which only --ctf applies");
  if (curves.contains("")) return builder.notice("only some optics groups name an MTF file, so no MTF is applied");
  read_mtfs(builder, curves);
  for (auto& entry : builder.groups.entries()) {
    Group& group = entry.value;
    if (group.mtf_pixel_angstrom <= 0) {
      if (group.problem.empty()) group.problem = "its MTF needs rlnMicrographOriginalPixelSize";
      continue;
    }
    group.optics.mtf = curves[group.mtf_file];
    for (MtfPoint& point : group.optics.mtf) point.frequency_per_angstrom /= group.mtf_pixel_angstrom;
  }
}

}  // namespace

bool is_relion_group_label(std::string_view label) {
  return std::ranges::any_of(kGroupLabels, [&](const char* own) { return lower_case(own) == lower_case(label); });
}

void read_relion_rows(SetBuilder& builder, const StarFile& file, std::span<const Block* const> blocks) {
  for (const Block* block : blocks) refuse_tomography(file, *block);
  builder.find_ctf(std::ranges::any_of(file.blocks(), [&](const Block& block) {
    return (std::ranges::count(blocks, &block) > 0 || lower_case(block.name) == "optics") && block.find("rlnDefocusU");
  }));
  const OpticsBlock optics(builder, file);
  builder.set.conventions.emplace_back(optics.block != nullptr ? "optics from the optics block (RELION 3.1 and later)"
                                                               : "optics from the particles' rows (RELION 3.0)");
  const bool may_be_warps = std::ranges::all_of(
      blocks, [](const Block* block) { return block->find("rlnGroupName") && block->find("rlnCtfBfactor"); });
  std::vector<std::size_t> group_names(may_be_warps ? builder.set.row_count : 0);
  if (may_be_warps) builder.put_off_choice();
  std::size_t rows = 0;
  for (const Block* block : blocks) {
    BlockReader reader(builder, *block, optics, group_names);
    reader.check_columns();
    read_block(builder, file, *block, rows, block->find("rlnImageName"), std::ref(reader));
    reader.notice_unused_columns();
    rows += block->row_count;
  }
  const bool is_flat = may_be_warps && negate_warp_bfactors(builder, group_names);
  if (is_flat) tomography::group_flat_rows(builder, group_names);
  builder.choose_late();
  if (is_flat) tomography::limit_flat_rows(builder);
  if (may_be_warps && !builder.applies_ctf()) {
    for (Particle& particle : builder.set.particles) particle.ctf = {};
  }
  load_mtfs(builder);
}

}  // namespace recfourier::metadata

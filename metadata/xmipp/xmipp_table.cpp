#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "metadata/reading/readers.hpp"
#include "metadata/xmipp/xmipp_labels.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {
namespace {

/// Also tries the aliases in XMIPP_EXTRA_ALIASES, which has the form "label=alias;label:alias".
Column find_label(const Block& block, std::string_view label, std::string_view alias = {}) {
  if (const Column column = alias.empty() ? block.find(label) : block.find({label, alias})) return column;
  const char* extra = std::getenv("XMIPP_EXTRA_ALIASES");
  for (std::string_view rest = extra != nullptr ? extra : ""; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(';'));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
    const std::size_t separator = entry.find_first_of("=:");
    if (separator == std::string_view::npos || entry.substr(0, separator) != label) continue;
    if (const Column column = block.find(entry.substr(separator + 1))) return column;
  }
  return {};
}

/// The CTF's columns, in a particle table or in a file that ctfModel names.
struct CtfColumns {
  explicit CtfColumns(const Block& block)
      : defocus_u(find_label(block, "ctfDefocusU", "CTF_Defocus_U")),
        defocus_v(find_label(block, "ctfDefocusV", "CTF_Defocus_V")),
        defocus_angle(find_label(block, "ctfDefocusAngle", "CTF_Defocus_angle")),
        phase_shift(find_label(block, "ctfVPPphaseshift")),
        gain(find_label(block, "ctfK", "CTF_K")),
        voltage(find_label(block, "ctfVoltage", "CTF_Voltage")),
        spherical_aberration(find_label(block, "ctfSphericalAberration", "CTF_Spherical_aberration")),
        amplitude_contrast(find_label(block, "ctfQ0", "CTF_Q0")),
        sampling(find_label(block, "ctfSamplingRate", "CTF_Sampling_rate")) {
    for (std::size_t i = 0; i < terms.size(); ++i) {
      terms[i] = find_label(block, kXmippTermLabels[i].label, kXmippTermLabels[i].alias);
    }
  }

  ParticleCtf read_particle(Record& record) const {
    const double u = record.real(defocus_u, 0);
    const double k = record.real(gain, 1);
    return {.defocus_u_angstrom = static_cast<float>(u),
            .defocus_v_angstrom = static_cast<float>(record.real(defocus_v, u)),
            .defocus_angle_deg = static_cast<float>(record.real(defocus_angle, 0)),
            .phase_shift_rad = static_cast<float>(record.real(phase_shift, 0)),
            .scale = static_cast<float>(k * k)};
  }

  void read_group(SetBuilder& builder, Record& record, Group& group) const {
    const bool needed = builder.applies_ctf();
    Optics& optics = group.optics;
    optics.voltage_kv = record.real(voltage, 0, needed);
    optics.spherical_aberration_mm = record.real(spherical_aberration, 0, needed);
    optics.amplitude_contrast = record.real(amplitude_contrast, 0, needed);
    if (optics.pixel_angstrom == 0 && !builder.options.sampling_angstrom) {
      optics.pixel_angstrom = std::max(0.0, record.real(sampling, 0, false));
      group.micrograph_pixel = optics.pixel_angstrom > 0;
    }
    if (!needed || !defocus_u) return;

    const bool xmipp_model = builder.options.ctf == CtfMode::divided;
    if (!voltage && xmipp_model) {
      optics.voltage_kv = 100;
      builder.notice("the table has no ctfVoltage, so Xmipp's default of 100 kV is used");
    } else if (!voltage) {
      record.fail(fmt::format("{} needs the voltage, and there is no ctfVoltage column", builder.ctf_option()));
    }
    if (!spherical_aberration) builder.missing_cs_column = "ctfSphericalAberration";
    if (!defocus_angle) builder.missing_defocus_angle_column = "ctfDefocusAngle";
    if (!amplitude_contrast) builder.notice("the table has no ctfQ0, so the amplitude contrast is 0");
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const double value = record.real(terms[i], 0, xmipp_model);
      if (xmipp_model) {
        optics.xmipp.*kXmippTermLabels[i].member = value;
      } else if (value != 0) {
        builder.notice("the table has Xmipp's CTF envelope or phase plate radius, which only --useCTF applies");
      }
    }
  }

  Column defocus_u, defocus_v, defocus_angle, phase_shift, gain;
  Column voltage, spherical_aberration, amplitude_contrast, sampling;
  std::array<Column, kXmippTermLabels.size()> terms;
};

/// The first row of the file that ctfModel names supplies the whole CTF.
void read_ctf_model(SetBuilder& builder, const std::string& name, Group& group) {
  const BlockName parts = split_block_name(name);
  const std::optional<PathSearch::Found> found = builder.paths.find(parts.path);
  if (!found) throw Error(builder.paths.not_found("CTF model", parts.path));
  const StarFile file{Source(found->path)};
  builder.set.input_files.push_back(found->path);
  builder.how.files.push_back({name, parts.path, found->path});
  if (file.blocks().empty()) throw Error(found->path + " is not a table");
  const Block& block = parts.pattern.empty() ? file.blocks()[0] : *match_blocks(file, parts.pattern)[0];
  const CtfColumns columns(block);
  if (!columns.defocus_u || block.row_count == 0) throw Error(found->path + " has no ctfDefocusU");
  file.read_rows(block, 1, [&](int /*worker*/, Record& record) {
    if (record.row > 0) return;
    group.ctf = columns.read_particle(record);
    columns.read_group(builder, record, group);
    if (!record.problem.empty()) throw Error(fmt::format("{}: {}", found->path, record.problem));
  });
}

class BlockReader {
 public:
  BlockReader(SetBuilder& builder, const Block& block)
      : builder_(builder),
        block_(block),
        pose_{find_label(block, "angleRot", "rot"), find_label(block, "angleTilt", "tilt"),
              find_label(block, "anglePsi", "psi"), find_label(block, "shiftX", "Xoff"),
              find_label(block, "shiftY", "Yoff")},
        enabled_(find_label(block, "enabled")),
        flip_(find_label(block, "flip")),
        scale_(find_label(block, "scale")),
        weight_(find_label(block, "weight")),
        half_(block.find({"randomSubset", "rlnRandomSubset"})),
        class_(find_label(block, "ref3d")),
        sampling_(find_label(block, "samplingRate")),
        micrograph_(block.find({"micrographId", "micrograph", "rlnMicrographName"})),
        micrograph_name_(block.find({"micrograph", "rlnMicrographName", "micrographId"})),
        tube_(block.find({"helicalTubeID", "rlnHelicalTubeID"})),
        ctf_(block),
        model_(ctf_.defocus_u ? Column{} : find_label(block, "ctfModel")),
        pick_{block.find({"micrograph", "micrographId"}), find_label(block, "xcoor"), find_label(block, "ycoor")} {
    // Projection matching keeps the index of a direction in ref, so it is a class only for those who ask for one.
    if (!class_ && builder.options.need_classes) class_ = find_label(block, "ref");
    group_columns_ = {sampling_, ctf_.voltage, ctf_.spherical_aberration, ctf_.amplitude_contrast, ctf_.sampling};
    if (builder.applies_ctf()) {
      group_columns_.insert(group_columns_.end(), ctf_.terms.begin(), ctf_.terms.end());
      group_columns_.push_back(model_);
    }
    std::erase_if(group_columns_, [](const Column& column) { return !column; });
  }

  void check_columns() const {
    constexpr std::array<std::string_view, 5> kNames{"angleRot", "angleTilt", "anglePsi", "shiftX", "shiftY"};
    check_pose_columns(builder_, pose_, kNames);
    if (pick_) builder_.expect_picks();
    builder_.set.has_weights = builder_.set.has_weights || weight_;
    builder_.set.has_ctf = builder_.set.has_ctf || ctf_.defocus_u || model_;
    if (builder_.applies_ctf() && !ctf_.defocus_u && !model_) {
      builder_.table_problem(
          fmt::format("{} needs CTF values, and there is no ctfDefocusU or ctfModel column", builder_.ctf_option()));
    }
    if (block_.find("transformMatrix")) {
      builder_.notice("transformMatrix is not applied: the poses come from the columns of angles and shifts");
    }
    for (const char* label : {"continuousX", "continuousY", "continuousScaleX", "continuousScaleY", "continuousA",
                              "continuousB", "rlnOriginX", "rlnOriginXAngst", "rlnDefocusU", "rlnPhaseShift",
                              "rlnBeamTiltX", "rlnOddZernike", "rlnEvenZernike", "rlnMagMat00"}) {
      if (block_.find(label))
        builder_.notice(fmt::format("{} is not applied, as in Xmipp's own reconstruction", label));
    }
    if (class_ && builder_.options.need_classes)
      builder_.set.conventions.push_back(fmt::format("classes from {}", class_.label));
  }

  bool operator()(int worker, Record& record, Row& row) const {
    if (record.flag(enabled_, 1) <= 0) return false;
    const auto real = [&](const Column& column) { return static_cast<float>(record.real(column, 0)); };
    Particle& particle = row.particle;
    particle.angles = {real(pose_[0]), real(pose_[1]), real(pose_[2])};
    particle.shift_x_px = real(pose_[3]);
    particle.shift_y_px = real(pose_[4]);
    if (record.flag(flip_, 0) != 0) {
      // A mirrored image is the view from behind. A placeholder stays one.
      if (std::abs(particle.angles.tilt_deg) != 999) particle.angles.tilt_deg += 180;
      particle.angles.psi_deg = -particle.angles.psi_deg;
      particle.shift_x_px = -particle.shift_x_px;
    }
    if (const float scale = real(scale_); scale != 0) particle.scale = scale;
    particle.weight = static_cast<float>(record.real(weight_, 1, builder_.options.use_weights));
    row.info.half = record.ordinal(half_);
    row.info.class_number = record.ordinal(class_);

    const auto& group =
        group_of(builder_, worker, record, block_.line, group_columns_, [&] { return read_group(record); });
    particle.optics = group.id;
    if (builder_.applies_ctf()) particle.ctf = model_ ? group.value.ctf : ctf_.read_particle(record);
    if (!builder_.applies_ctf()) note_unapplied_defocus(builder_, record, model_ ? model_ : ctf_.defocus_u);
    row.micrograph = record.text(micrograph_name_);
    read_filament(record, micrograph_, tube_, row);
    row.pick = pick_.read(record, 0);
    return true;
  }

 private:
  Group read_group(Record& record) const {
    Group group;
    group.optics.pixel_angstrom = record.real(sampling_, 0);
    if (!model_ || !builder_.applies_ctf()) {
      ctf_.read_group(builder_, record, group);
      return group;
    }
    try {
      read_ctf_model(builder_, std::string(record.text(model_)), group);
    } catch (const Error& error) {
      record.fail(error.what());
    }
    return group;
  }

  SetBuilder& builder_;
  const Block& block_;
  std::array<Column, 5> pose_;
  Column enabled_, flip_, scale_, weight_, half_, class_, sampling_, micrograph_, micrograph_name_, tube_;
  CtfColumns ctf_;
  Column model_;
  PickColumns pick_;
  std::vector<Column> group_columns_;
};

/// Xmipp's reconstruction takes ctfVPPphaseshift as radians, but its CTF estimator stores degrees there.
void convert_phase_shifts(SetBuilder& builder) {
  float largest = 0;
  bool ignored = false;
  for (const Particle& particle : builder.set.particles) {
    if (particle.ctf.phase_shift_rad == 0) continue;
    largest = std::max(largest, std::abs(particle.ctf.phase_shift_rad));
    const Optics& optics = builder.groups.entries()[particle.optics].value.optics;
    ignored = ignored || std::abs(optics.xmipp.phase_plate_radius_per_angstrom) < 0.0005;
  }
  if (largest == 0) return;
  if (builder.options.ctf == CtfMode::divided && ignored) {
    builder.notice("ctfVPPphaseshift is not applied where ctfVPPRadius is below 0.0005, as in Xmipp; --ctf applies it");
  } else if (builder.options.ctf == CtfMode::weighted && largest > 6.3F) {
    builder.notice(fmt::format("ctfVPPphaseshift reaches {}, so it is taken as degrees", largest));
    for (Particle& particle : builder.set.particles) {
      particle.ctf.phase_shift_rad = static_cast<float>(radians(particle.ctf.phase_shift_rad));
    }
  } else {
    builder.notice(fmt::format("ctfVPPphaseshift, which reaches {}, is taken as radians, as in Xmipp", largest));
  }
}

}  // namespace

Column xmipp_image_column(const Block& block) { return find_label(block, "image"); }

void read_xmipp_rows(SetBuilder& builder, const StarFile& file, std::span<const Block* const> blocks) {
  builder.find_ctf(std::ranges::any_of(
      blocks, [](const Block* block) { return CtfColumns(*block).defocus_u || find_label(*block, "ctfModel"); }));
  std::size_t rows = 0;
  for (const Block* block : blocks) {
    const BlockReader reader(builder, *block);
    reader.check_columns();
    read_block(builder, file, *block, rows, xmipp_image_column(*block), std::cref(reader));
    rows += block->row_count;
  }
  builder.set.conventions.emplace_back("angles in degrees, shifts in pixels, flip and scale applied");
  convert_phase_shifts(builder);
}

}  // namespace recfourier::metadata

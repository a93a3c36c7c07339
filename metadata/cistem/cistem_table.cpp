#include "metadata/cistem/cistem_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "metadata/reading/readers.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {
namespace {

/// Under the labels of a STAR file, or the words of a parameter file's heading.
struct Columns {
  explicit Columns(const Block& block)
      : position(block.find({"cisTEMPositionInStack", "POSITION"})),
        pose{block.find({"cisTEMAnglePhi", "PHI"}), block.find({"cisTEMAngleTheta", "THETA"}),
             block.find({"cisTEMAnglePsi", "PSI"}), block.find({"cisTEMXShift", "SHX"}),
             block.find({"cisTEMYShift", "SHY"})},
        image_shift{block.find("cisTEMImageShiftX"), block.find("cisTEMImageShiftY")},
        defocus_u(block.find({"cisTEMDefocus1", "DF1"})),
        defocus_v(block.find({"cisTEMDefocus2", "DF2"})),
        defocus_angle(block.find({"cisTEMDefocusAngle", "ANGAST"})),
        phase_shift(block.find({"cisTEMPhaseShift", "PSHIFT"})),
        activity(block.find({"cisTEMImageActivity", "INCLUDE", "FILM"})),
        occupancy(block.find({"cisTEMOccupancy", "OCC"})),
        half(block.find("cisTEMAssignedSubset")),
        micrograph(block.find({"cisTEMOriginalImageFilename", "FILM"})),
        magnification(block.find("FILM") ? block.find("MAG") : Column{}),
        particle_group(block.find("cisTEMParticleGroup")),
        exposure(block.find("cisTEMTotalExposure")),
        group{block.find("cisTEMPixelSize"),      block.find("cisTEMMicroscopeVoltagekV"),
              block.find("cisTEMMicroscopeCsMM"), block.find("cisTEMAmplitudeContrast"),
              block.find("cisTEMBeamTiltX"),      block.find("cisTEMBeamTiltY")} {}

  Column position;
  std::array<Column, 5> pose;  ///< As rot, tilt, psi, x and y. The files have the angles the other way round.
  std::array<Column, 2> image_shift;
  Column defocus_u, defocus_v, defocus_angle, phase_shift, activity, occupancy, half, micrograph, magnification,
      particle_group, exposure;
  std::array<Column, 6> group;  ///< Pixel size, voltage, Cs, amplitude contrast and beam tilt.
};

struct Range {
  double least = std::numeric_limits<double>::max();
  double most = std::numeric_limits<double>::lowest();

  void add(double value) { add({value, value}); }
  void add(const Range& other) { *this = {std::min(least, other.least), std::max(most, other.most)}; }
  bool varies() const { return most > least; }
};

/// What all the active rows say together, so that no selection changes how a row is read.
struct alignas(128) Survey {
  Range occupancy, phase_shift, magnification, particle_group, exposure, voltage;
};

Survey survey_rows(const StarFile& file, std::span<const Block* const> blocks, int threads) {
  std::vector<Survey> parts(threads);
  for (const Block* block : blocks) {
    const Columns columns(*block);
    file.read_rows(*block, threads, [&](int worker, Record& record) {
      const auto value = [&](const Column& column, double absent) { return record.real(column, absent, false); };
      value(columns.pose[0], 0);  // For its decimal separator, which the other columns may leave in doubt.
      if (!record.problem.empty() || value(columns.activity, 1) < 0) return;
      Survey& own = parts[worker];
      own.occupancy.add(value(columns.occupancy, 100));
      own.phase_shift.add(std::abs(value(columns.phase_shift, 0)));
      if (const double stated = value(columns.magnification, 0); stated > 0) own.magnification.add(stated);
      own.particle_group.add(value(columns.particle_group, 0));
      own.exposure.add(value(columns.exposure, 0));
      own.voltage.add(value(columns.group[1], 0));
    });
  }
  Survey all;
  for (const Survey& part : parts) {
    for (const auto member : {&Survey::occupancy, &Survey::phase_shift, &Survey::magnification, &Survey::particle_group,
                              &Survey::exposure, &Survey::voltage}) {
      (all.*member).add(part.*member);
    }
  }
  return all;
}

/// Throws Error with all that is missing, so that one more try is enough.
void check_given(const SetBuilder& builder, const Columns& columns, const Survey& survey, const Microscope& comments) {
  const MissingValues& given = builder.options.missing;
  std::vector<std::string_view> wanted;
  if (given.stack.empty() && !builder.options.stand_in) wanted.emplace_back("--stack FILE");
  if (builder.applies_ctf() && columns.defocus_u) {
    // A table that was converted without them has zeros in these columns.
    const bool is_filled = survey.voltage.least > 0;
    const auto need = [&](std::optional<double> option, std::optional<double> comment, const Column& column,
                          std::string_view usage) {
      if (!option && !comment && !(column && is_filled)) wanted.push_back(usage);
    };
    need(given.voltage_kv, comments.voltage_kv, columns.group[1], "--voltage KV");
    need(given.spherical_aberration_mm, comments.spherical_aberration_mm, columns.group[2], "--cs MM");
    need(given.amplitude_contrast, comments.amplitude_contrast, columns.group[3], "--amplitude_contrast X");
  }
  if (wanted.empty()) return;
  const bool lacks_stack = wanted[0].starts_with("--stack");
  throw Error(fmt::format("{} is a table of cisTEM or Frealign, which does not state {}: give {}", builder.set.table,
                          !lacks_stack         ? "its microscope"
                          : wanted.size() == 1 ? "its stack of images"
                                               : "its stack of images or its microscope",
                          fmt::join(wanted, " ")));
}

void judge_survey(SetBuilder& builder, const Survey& survey) {
  if (survey.particle_group.varies() && survey.exposure.most > 0) {
    throw Error(builder.set.table +
                " is a tilt series in cisTEM's form, with cisTEMParticleGroup and exposures, which cannot be read: "
                "export it for RELION");
  }
  const double spread = survey.magnification.varies() ? survey.magnification.most / survey.magnification.least - 1 : 0;
  if (spread < 1e-3) return;
  const std::string fact = fmt::format("MAG goes from {} to {}, and is not applied, so the map is blurred",
                                       survey.magnification.least, survey.magnification.most);
  if (spread < 0.02) return builder.warning(fmt::format("{}: {} at high resolution", builder.set.table, fact));
  builder.object(Check::pixel_size, fact + ": split the table by its magnification");
}

class BlockReader {
 public:
  BlockReader(SetBuilder& builder, const Block& block, const Survey& survey, const Microscope& comments)
      : builder_(builder),
        block_(block),
        columns_(block),
        comments_(comments),
        // Template matching writes 1 for a whole particle.
        full_occupancy_(!survey.occupancy.varies()  ? survey.occupancy.most
                        : survey.occupancy.most > 1 ? 100
                                                    : 1),
        // cisTEM writes radians, and reads degrees.
        phase_unit_rad_(survey.phase_shift.most > 6.3 ? radians(1.0) : 1) {
    constexpr std::array<std::string_view, 5> kNames{"cisTEMAnglePhi", "cisTEMAngleTheta", "cisTEMAnglePsi",
                                                     "cisTEMXShift", "cisTEMYShift"};
    if (!columns_.position) {
      throw Error(builder.set.table +
                  " has no cisTEMPositionInStack, like a list of template matches: cut its particles out first");
    }
    check_pose_columns(builder, columns_.pose, kNames);
    check_given(builder, columns_, survey, comments);
    builder.set.has_ctf = builder.set.has_ctf || columns_.defocus_u;
    if (!builder.applies_ctf()) return;
    if (!columns_.defocus_u) {
      builder.table_problem(fmt::format("{} needs CTF values, and there is no cisTEMDefocus1", builder.ctf_option()));
    }
    if (!columns_.defocus_angle) builder.missing_defocus_angle_column = "cisTEMDefocusAngle";
    if (survey.phase_shift.most > 0) {
      builder.notice(fmt::format("{} reaches {:.3g}, so it is read in {}", columns_.phase_shift.label,
                                 survey.phase_shift.most, phase_unit_rad_ == 1 ? "radians" : "degrees"));
    }
  }

  bool operator()(int worker, Record& record, Row& row) const {
    row.stack = builder_.options.missing.stack;
    const double occupancy = record.real(columns_.occupancy, 100);
    if (record.real(columns_.activity, 1) < 0 || occupancy == 0) return false;
    if (const std::uint32_t position = record.ordinal(columns_.position); position > 0) {
      row.image = position - 1;
    } else {
      record.fail(fmt::format("{} is {}, and must be a whole number from 1", columns_.position.label,
                              quote(record.text(columns_.position))));
    }
    const auto& entry =
        group_of(builder_, worker, record, block_.line, columns_.group, [&] { return read_group(record); });
    const auto real = [&](const Column& column, double absent = 0) {
      return static_cast<float>(record.real(column, absent));
    };
    // The table has where the particle lies, and a shift is what centres it. The image shift is a term of the CTF.
    const auto shift_px = [&](std::size_t axis) {
      return entry.value.to_pixels(record.real(columns_.image_shift.at(axis), 0) -
                                   record.real(columns_.pose.at(3 + axis), 0));
    };
    Particle& particle = row.particle;
    particle.optics = entry.id;
    particle.angles = {real(columns_.pose[0]), real(columns_.pose[1]), real(columns_.pose[2])};
    particle.shift_x_px = shift_px(0);
    particle.shift_y_px = shift_px(1);
    if (occupancy < 0) record.fail(fmt::format("{} is {}, which is negative", columns_.occupancy.label, occupancy));
    particle.weight = static_cast<float>(occupancy / full_occupancy_);
    if (builder_.applies_ctf()) {
      particle.ctf.defocus_u_angstrom = real(columns_.defocus_u);
      particle.ctf.defocus_v_angstrom = real(columns_.defocus_v, particle.ctf.defocus_u_angstrom);
      particle.ctf.defocus_angle_deg = real(columns_.defocus_angle);
      particle.ctf.phase_shift_rad = static_cast<float>(phase_unit_rad_ * record.real(columns_.phase_shift, 0));
    } else {
      note_unapplied_defocus(builder_, record, columns_.defocus_u);
    }
    row.info.half = record.ordinal(columns_.half);
    row.micrograph = record.text(columns_.micrograph);
    return true;
  }

 private:
  Group read_group(Record& record) const {
    const auto& [pixel, voltage, cs, contrast, tilt_x, tilt_y] = columns_.group;
    const bool ctf = builder_.applies_ctf();
    const bool is_filled = record.real(voltage, 0, ctf) > 0;
    const auto value = [&](const Column& column, std::optional<double> stated, std::optional<double> given,
                           std::string_view option) {
      if (column && is_filled) stated = record.real(column, 0, ctf);
      if (ctf && given && stated && std::abs(*given - *stated) > 1e-6) {
        builder_.notice(fmt::format("{} {} replaces the table's {}", option, *given, *stated));
      }
      return given.value_or(stated.value_or(0));
    };
    const MissingValues& given = builder_.options.missing;
    Group group;
    Optics& optics = group.optics;
    optics.pixel_angstrom = record.real(pixel, comments_.pixel_angstrom.value_or(0));
    optics.voltage_kv = value(voltage, comments_.voltage_kv, given.voltage_kv, "--voltage");
    optics.spherical_aberration_mm =
        value(cs, comments_.spherical_aberration_mm, given.spherical_aberration_mm, "--cs");
    optics.amplitude_contrast =
        value(contrast, comments_.amplitude_contrast, given.amplitude_contrast, "--amplitude_contrast");
    optics.beam_tilt_mrad = {record.real(tilt_x, 0, ctf), record.real(tilt_y, 0, ctf)};
    group.shifts_in_angstrom = optics.pixel_angstrom == 0;
    group.negated = true;  // Until the images show otherwise.
    return group;
  }

  SetBuilder& builder_;
  const Block& block_;
  Columns columns_;
  const Microscope& comments_;
  double full_occupancy_;
  double phase_unit_rad_;
};

}  // namespace

bool is_cistem_block(const Block& block) {
  return static_cast<bool>(block.find({"cisTEMPositionInStack", "cisTEMAnglePsi"}));
}

void read_cistem_rows(SetBuilder& builder, const StarFile& file, std::span<const Block* const> blocks,
                      const Microscope& comments) {
  builder.find_ctf(
      std::ranges::any_of(blocks, [](const Block* block) { return static_cast<bool>(Columns(*block).defocus_u); }));
  const Survey survey = survey_rows(file, blocks, builder.threads());
  judge_survey(builder, survey);
  ProjectionSet& set = builder.set;
  set.conventions.emplace_back("PHI, THETA and PSI are rot, tilt and psi, and the shifts in angstroms are negated");
  set.conventions.emplace_back("the particles are taken to be dark, unless a run finds them light");
  // Without them, every class's table would give the map of all the particles.
  if (survey.occupancy.varies()) {
    set.has_weights = builder.options.use_weights = true;
    set.conventions.emplace_back("the occupancy weights the rows; the score and sigma do not");
  }
  std::size_t rows = 0;
  for (const Block* block : blocks) {
    read_block(builder, file, *block, rows, {}, BlockReader(builder, *block, survey, comments));
    rows += block->row_count;
  }
}

}  // namespace recfourier::metadata

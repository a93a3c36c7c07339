#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <filesystem>

#include "metadata/choice/row_test.hpp"
#include "metadata/cryosparc/aberrations.hpp"
#include "metadata/cryosparc/dataset.hpp"
#include "metadata/reading/readers.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::metadata {
namespace {

constexpr std::string_view kPassthroughHint = "if a passthrough file has them, give it with --passthrough";

bool is_wanted(std::string_view field) {
  if (field.starts_with("alignments3D") || field.starts_with("alignments_class")) {
    const std::string_view leaf = field.substr(field.rfind('/') + 1);
    constexpr std::array kLeaves{"pose", "shift", "psize_A", "split", "alpha", "class", "class_posterior"};
    return std::ranges::find(kLeaves, leaf) != kLeaves.end();
  }
  if (field == "filament/filament_uid" || (field.starts_with("location/") && field != "location/micrograph_path"))
    return true;
  return field == "uid" || field.starts_with("blob/") || (field.starts_with("ctf/") && field != "ctf/path");
}

/// A particle's alignment to one class.
struct Alignment {
  Field pose, shift, pixel, split, alpha, class_number, posterior;
};

Alignment find_alignment(const Dataset& data, const std::string& prefix, std::size_t of_class) {
  const auto field = [&](const std::string& leaf, std::size_t count) {
    // A classification that does not align leaves the poses where they were.
    const Field own = data.numbers(prefix + leaf, count, of_class);
    return own ? own : data.numbers("alignments3D/" + leaf, count);
  };
  return {field("pose", 3),  field("shift", 2), field("psize_A", 1),        field("split", 1),
          field("alpha", 1), field("class", 1), field("class_posterior", 1)};
}

/// One alignment, or one for each class. The main file's are the newer, so they come first.
std::vector<Alignment> find_alignments(SetBuilder& builder, const Dataset& data) {
  std::vector<Alignment> alignments;
  for (int index = 0; index < data.file_count() && alignments.empty(); ++index) {
    const CsFile& file = data.file(index);
    if (file.find("alignments3D/pose") != nullptr) return {find_alignment(data, "alignments3D/", 0)};
    if (const CsColumn* posteriors = file.find("alignments3D_multi/class_posterior")) {
      for (std::size_t k = 0; k < std::min(posteriors->values_per_row, kMaxColumns); ++k) {
        alignments.push_back(find_alignment(data, "alignments3D_multi/", k));
      }
      continue;
    }
    const auto prefix = [&] { return fmt::format("alignments_class_{}/", alignments.size()); };
    while (file.find(prefix() + "class_posterior") != nullptr) alignments.push_back(find_alignment(data, prefix(), 0));
  }
  if (alignments.size() > 1)
    builder.set.conventions.emplace_back("each particle has the pose of its most probable class");
  if (alignments.empty()) alignments.emplace_back();
  return alignments;
}

/// The posteriors of a classification that kept the poses of alignments3D, one for each class. Empty if there is none.
std::vector<Field> find_posteriors(const Dataset& data) {
  std::vector<Field> posteriors;
  while (Field field = data.numbers(fmt::format("alignments_class3D_{}/class_posterior", posteriors.size()))) {
    posteriors.push_back(std::move(field));
  }
  const Field multi = data.any("alignments3D_multi/class_posterior");
  if (posteriors.empty() && multi && multi.column->values_per_row > 1) {
    for (std::size_t k = 0; k < std::min(multi.column->values_per_row, kMaxColumns); ++k) {
      posteriors.push_back(data.numbers(multi.name, 1, k));
    }
  }
  // Classes that the main file tells apart are newer than those that were only passed through.
  const Field classes = data.numbers("alignments3D/class");
  if (posteriors.empty() || !classes || classes.file >= posteriors[0].file) return posteriors;
  for (std::size_t row = 0; row < data.file(0).row_count(); ++row) {
    if (classes.column->real(row) != 0) return {};
  }
  return posteriors;
}

/// A pose is a rotation vector, and the Euler matrix is the transpose of its rotation.
EulerAngles angles_of(const Vector3& pose) {
  const double angle_rad = std::sqrt(dot(pose, pose));
  return angle_rad > 1e-12 ? euler_angles(transpose(rotation_about(pose, angle_rad))) : EulerAngles{};
}

class ParticleReader {
 public:
  ParticleReader(SetBuilder& builder, const Dataset& data)
      : builder_(builder),
        data_(data),
        test_(builder.options.choice.conditions, data),
        alignments_(find_alignments(builder, data)),
        posteriors_(alignments_.size() == 1 ? find_posteriors(data) : std::vector<Field>()),
        path_(data.any("blob/path")),
        index_(data.numbers("blob/idx")),
        shape_(data.numbers("blob/shape", 2)),
        pixel_(data.numbers("blob/psize_A")),
        sign_(data.numbers("blob/sign")),
        exposure_group_(data.numbers("ctf/exp_group_id")),
        magnification_(data.numbers("ctf/anisomag", 4)),
        voltage_(data.numbers("ctf/accel_kv")),
        spherical_aberration_(data.numbers("ctf/cs_mm")),
        amplitude_contrast_(data.numbers("ctf/amp_contrast")),
        tilt_(data.numbers("ctf/tilt_A", 2)),
        beam_shift_(data.numbers("ctf/shift_A", 2)),
        trefoil_(data.numbers("ctf/trefoil_A", 2)),
        tetrafoil_(data.numbers("ctf/tetra_A", 4)),
        defocus_u_(data.numbers("ctf/df1_A")),
        defocus_v_(data.numbers("ctf/df2_A")),
        defocus_angle_(data.numbers("ctf/df_angle_rad")),
        phase_shift_(data.numbers("ctf/phase_shift_rad")),
        bfactor_(data.numbers("ctf/bfactor")),
        micrograph_(data.numbers("location/micrograph_uid")),
        micrograph_path_(data.any("location/micrograph_path")),
        tube_(data.numbers("filament/filament_uid")),
        centre_{data.numbers("location/center_x_frac"), data.numbers("location/center_y_frac")},
        micrograph_shape_(data.numbers("location/micrograph_shape", 2)),
        micrograph_pixel_(data.numbers("location/micrograph_psize_A")) {
    if (!path_ || !path_.column->is_text() || !index_) {
      throw Error(fmt::format("{} names no particle images: blob/path and blob/idx are missing; {}", builder.set.table,
                              kPassthroughHint));
    }
    group_fields_ = {shape_,
                     pixel_,
                     sign_,
                     exposure_group_,
                     magnification_,
                     voltage_,
                     spherical_aberration_,
                     amplitude_contrast_,
                     tilt_,
                     beam_shift_,
                     trefoil_,
                     tetrafoil_};
    std::erase_if(group_fields_, [](const Field& field) { return !field; });
    for (std::size_t row = 0; row < data.file(0).row_count() && !some_aligned_; ++row) {
      Joined joined = data.join(row);
      some_aligned_ = joined.problem.empty() && is_aligned(joined, best_alignment(joined));
    }
  }

  void check_fields() const {
    builder_.set.has_ctf = static_cast<bool>(defocus_u_);
    if (std::ranges::any_of(alignments_, [](const Alignment& alignment) { return !alignment.pose; })) {
      builder_.table_problem(fmt::format("it has no 3-D poses: alignments3D/pose is missing; {}", kPassthroughHint));
    }
    if (!builder_.applies_ctf()) return;
    if (!defocus_u_) {
      return builder_.table_problem(
          fmt::format("{} needs CTF values, and there is no ctf/df1_A; {}", builder_.ctf_option(), kPassthroughHint));
    }
    if (!spherical_aberration_) builder_.missing_cs_column = "ctf/cs_mm";
    if (!defocus_angle_) builder_.missing_defocus_angle_column = "ctf/df_angle_rad";
    if (!amplitude_contrast_) builder_.notice("the table has no ctf/amp_contrast, so 0 is used");
  }

  void read(int worker, std::size_t index, std::string& buffer) {
    Row row;
    row.info.row = static_cast<std::uint32_t>(index + 1);
    Joined joined = data_.join(index);
    const bool passes = !joined.problem.empty() || test_.passes(joined, buffer) || !joined.problem.empty();
    if (!builder_.chooses(row.info, passes)) {
      return builder_.pass_over(worker, joined.problem.empty() ? stack_of(joined, buffer) : "");
    }
    if (!joined.problem.empty()) return builder_.reject(worker, row.info, joined.problem);

    const Alignment& alignment = best_alignment(joined);
    if (some_aligned_ && !is_aligned(joined, alignment) && joined.problem.empty()) {
      ++unaligned_count_;
      return builder_.disable(worker, stack_of(joined, buffer));
    }

    buffer.clear();
    for (const Field& field : group_fields_) buffer += field.column->stored(joined.rows[field.file]);
    const auto& group = builder_.group(worker, buffer, [&] { return read_group(joined); });
    row.particle.optics = group.id;
    read_alignment(joined, alignment, group.value, row);
    if (builder_.applies_ctf()) {
      read_ctf(joined, row.particle.ctf);
    } else if (defocus_u_ && !builder_.has_unapplied_defocus &&
               defocus_u_.column->real(joined.rows[defocus_u_.file]) != 0) {
      builder_.has_unapplied_defocus = true;
    }

    row.stack = stack_of(joined, buffer);
    row.image = joined.ordinal(index_) - 1;
    if (row.image == kWholeFile) joined.problem = "blob/idx is not an image number";
    if (!joined.problem.empty()) return builder_.reject(worker, row.info, joined.problem);
    const auto bits = [&](const Field& field) { return field ? field.column->bits(joined.rows[field.file]) : 0; };
    const std::array filament{bits(micrograph_), bits(tube_)};
    if (tube_) row.filament = {reinterpret_cast<const char*>(filament.data()), sizeof filament};
    if (has_picks()) row.pick = read_pick(joined, bits(micrograph_));
    std::string name_buffer;
    if (builder_.options.need_micrographs) row.micrograph = micrograph_of(joined, name_buffer);
    builder_.accept(worker, row);
  }

  bool has_picks() const { return micrograph_ && centre_[0] && centre_[1] && micrograph_shape_; }

  void notice_unaligned() const {
    if (unaligned_count_ == 0) return;
    builder_.notice(
        fmt::format("{} of {} rows have a pose and a shift of exactly 0, so they were never aligned, and "
                    "are left out",
                    unaligned_count_.load(), builder_.set.row_count));
  }

 private:
  std::string_view stack_of(const Joined& joined, std::string& buffer) const {
    const std::string_view path = data_.file(path_.file).text(*path_.column, joined.rows[path_.file], buffer);
    return path.substr(path.starts_with('>') ? 1 : 0);  // The mark of an export.
  }

  std::string_view micrograph_of(const Joined& joined, std::string& buffer) const {
    if (const Field& path = micrograph_path_; path && path.column->is_text()) {
      const std::string_view name = data_.file(path.file).text(*path.column, joined.rows[path.file], buffer);
      if (!name.empty()) return name.substr(name.starts_with('>') ? 1 : 0);
    }
    return buffer = micrograph_ ? std::to_string(micrograph_.column->bits(joined.rows[micrograph_.file])) : "";
  }

  /// The shape lists the micrograph's rows first. A fault here is no reason to refuse the table.
  Pick read_pick(Joined& joined, std::uint64_t micrograph_uid) const {
    const auto along = [&](std::size_t axis) {
      return static_cast<float>(joined.real(centre_.at(axis), 0) * joined.real(micrograph_shape_, 0, 1 - axis));
    };
    const Pick pick{micrograph_uid, {along(0), along(1), 0}, static_cast<float>(joined.real(micrograph_pixel_, 0))};
    return joined.problem.empty() ? pick : Pick{};
  }

  const Alignment& best_alignment(Joined& joined) const {
    return *std::ranges::max_element(alignments_, {},
                                     [&](const Alignment& alignment) { return joined.real(alignment.posterior, 0); });
  }

  /// A job that takes only some of its input leaves zeros in the other rows.
  static bool is_aligned(Joined& joined, const Alignment& alignment) {
    const auto is_set = [&](const Field& field, std::size_t index) { return joined.real(field, 0, index) != 0; };
    return is_set(alignment.pose, 0) || is_set(alignment.pose, 1) || is_set(alignment.pose, 2) ||
           is_set(alignment.shift, 0) || is_set(alignment.shift, 1);
  }

  std::uint32_t class_of(Joined& joined, const Alignment& alignment) const {
    if (alignments_.size() > 1) return static_cast<std::uint32_t>(&alignment - alignments_.data() + 1);
    if (posteriors_.empty()) return joined.ordinal(alignment.class_number);
    const auto best = std::ranges::max_element(posteriors_, {}, [&](const Field& own) { return joined.real(own, 0); });
    return joined.real(*best, 0) > 0 ? static_cast<std::uint32_t>(best - posteriors_.begin() + 1) : 0;
  }

  Group read_group(Joined joined) {
    joined.problem.clear();
    Group group;
    Optics& optics = group.optics;
    group.rank = joined.real(exposure_group_, 0);
    optics.box_px = static_cast<int>(std::clamp(joined.real(shape_, 0), 0.0, 1e9));
    optics.pixel_angstrom = joined.decimal(pixel_);
    group.shifts_in_angstrom = optics.pixel_angstrom == 0 && alignments_[0].pixel;
    for (int i = 0; i < 4; ++i) optics.magnification[i] += joined.real(magnification_, 0, i);
    group.negated = joined.real(sign_, -1) > 0;
    if (group.negated) builder_.notice("the images whose blob/sign is +1 have dark particles, so they are negated");
    group.problem = joined.problem;

    optics.voltage_kv = joined.decimal(voltage_);
    optics.spherical_aberration_mm = joined.decimal(spherical_aberration_);
    optics.amplitude_contrast = joined.decimal(amplitude_contrast_);
    CsAberrations terms;
    const auto read_terms = [&](const Field& field, std::span<double> values) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = joined.real(field, 0, i);
    };
    read_terms(beam_shift_, terms.shift);
    read_terms(tilt_, terms.tilt);
    read_terms(trefoil_, terms.trefoil);
    read_terms(tetrafoil_, terms.tetrafoil);
    if (optics.voltage_kv > 0) set_zernike_terms(terms, optics);
    if (!builder_.applies_ctf()) return group;
    group.problem = joined.problem;
    if (defocus_u_ && !voltage_) {
      group.problem = fmt::format("{} needs the voltage, and there is no ctf/accel_kv", builder_.ctf_option());
    }
    return group;
  }

  void read_alignment(Joined& joined, const Alignment& alignment, const Group& group, Row& row) const {
    Particle& particle = row.particle;
    particle.angles = angles_of(
        {joined.real(alignment.pose, 0, 0), joined.real(alignment.pose, 0, 1), joined.real(alignment.pose, 0, 2)});
    // Shifts are in the pixels of the images that were aligned, which may since have been extracted at another size.
    const double aligned_pixel = joined.real(alignment.pixel, 0);
    const auto shift = [&](std::size_t axis) {
      const double value = joined.real(alignment.shift, 0, axis);
      return aligned_pixel > 0 ? group.to_pixels(value * aligned_pixel) : static_cast<float>(value);
    };
    particle.shift_x_px = shift(0);
    particle.shift_y_px = shift(1);
    if (builder_.applies_ctf()) particle.ctf.scale = static_cast<float>(joined.real(alignment.alpha, 1));
    row.info.half = joined.ordinal(alignment.split);
    row.info.class_number = class_of(joined, alignment);
  }

  void read_ctf(Joined& joined, ParticleCtf& ctf) const {
    ctf.defocus_u_angstrom = static_cast<float>(joined.real(defocus_u_, 0));
    ctf.defocus_v_angstrom = static_cast<float>(joined.real(defocus_v_, ctf.defocus_u_angstrom));
    ctf.defocus_angle_deg = static_cast<float>(std::fmod(degrees(joined.real(defocus_angle_, 0)), 360));
    ctf.phase_shift_rad = static_cast<float>(joined.real(phase_shift_, 0));
    ctf.bfactor_angstrom2 = static_cast<float>(joined.real(bfactor_, 0));
  }

  SetBuilder& builder_;
  const Dataset& data_;
  DatasetTest test_;
  std::vector<Alignment> alignments_;
  std::vector<Field> posteriors_;
  Field path_, index_, shape_, pixel_, sign_, exposure_group_, magnification_;
  Field voltage_, spherical_aberration_, amplitude_contrast_, tilt_, beam_shift_, trefoil_, tetrafoil_;
  Field defocus_u_, defocus_v_, defocus_angle_, phase_shift_, bfactor_;
  Field micrograph_, micrograph_path_, tube_;
  std::array<Field, 2> centre_;
  Field micrograph_shape_, micrograph_pixel_;
  std::vector<Field> group_fields_;
  bool some_aligned_ = false;
  std::atomic<std::size_t> unaligned_count_ = 0;
};

/// A job writes what it has not changed, such as the CTF, to a second file beside the first.
void refuse_forgotten_passthrough(SetBuilder& builder, const std::string& table) {
  if (!builder.options.passthroughs.empty()) return;
  const std::filesystem::path own(table);
  std::error_code error;
  for (std::filesystem::directory_iterator entry(own.has_parent_path() ? own.parent_path() : ".", error), end;
       entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name == own.filename() || !name.ends_with(".cs") || name.find("passthrough_particles") == std::string::npos)
      continue;
    builder.object(
        Check::ctf,
        fmt::format(
            "it has no CTF values, which are probably in {} beside it: give that with --passthrough, or give --no_ctf",
            name));
    return;
  }
}

void notice_ctf_scale(SetBuilder& builder, const Dataset& data) {
  const Field scale = data.numbers("ctf/scale");
  for (std::size_t row = 0; scale && row < data.file(scale.file).row_count(); ++row) {
    const double value = scale.column->real(row);
    if (value != 0 && value != 1)
      return builder.notice("ctf/scale is not applied, since its convention is not confirmed");
  }
}

}  // namespace

void read_cryosparc_rows(SetBuilder& builder, const Source& source) {
  const Dataset data(builder, source, [&](std::string_view field) {
    return is_wanted(field) || (builder.options.need_micrographs && field == "location/micrograph_path") ||
           DatasetTest::needs(builder.options.choice.conditions, field);
  });
  builder.find_ctf(static_cast<bool>(data.numbers("ctf/df1_A")));
  if (builder.is_ctf_optional() && !builder.applies_ctf()) refuse_forgotten_passthrough(builder, source.name());
  ParticleReader reader(builder, data);
  reader.check_fields();
  builder.set.conventions.emplace_back("poses from rotation vectors, shifts rescaled from the alignment's pixel size");
  builder.set.conventions.emplace_back("dihedral groups have their two-fold axis on y, as in cryoSPARC");
  notice_ctf_scale(builder, data);

  constexpr std::size_t kChunkRows = 4096;
  const std::size_t rows = data.file(0).row_count();
  builder.begin_rows(rows);
  if (reader.has_picks()) builder.expect_picks();
  parallel_for((rows + kChunkRows - 1) / kChunkRows, builder.threads(), [&](std::size_t chunk, int worker) {
    std::string buffer;
    for (std::size_t row = chunk * kChunkRows; row < std::min(rows, (chunk + 1) * kChunkRows); ++row) {
      reader.read(worker, row, buffer);
    }
  });
  reader.notice_unaligned();
}

}  // namespace recfourier::metadata

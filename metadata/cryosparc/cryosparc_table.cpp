#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "metadata/cryosparc/cs_file.hpp"
#include "metadata/formats.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/io/headers.hpp"

namespace recfourier::metadata {
namespace {

constexpr std::string_view kPassthroughHint = "if a passthrough file has them, give it with --passthrough";

bool is_wanted(std::string_view field) {
  if (field.starts_with("alignments3D") || field.starts_with("alignments_class_")) {
    const std::string_view leaf = field.substr(field.rfind('/') + 1);
    constexpr std::array kLeaves{"pose", "shift", "psize_A", "split", "alpha", "class", "class_posterior"};
    return std::ranges::find(kLeaves, leaf) != kLeaves.end();
  }
  if (field == "filament/filament_uid" || field == "location/micrograph_uid") return true;
  return field == "uid" || field.starts_with("blob/") || (field.starts_with("ctf/") && field != "ctf/path");
}

/// Some values of a column, in the main file (0) or the passthrough file (1).
struct Field {
  const CsColumn* column = nullptr;
  int file = 0;
  std::size_t first = 0;
  std::string name{};
  explicit operator bool() const { return column != nullptr; }
};

/// One particle's rows in the two files.
struct Joined {
  std::array<std::size_t, 2> rows{};
  std::string problem{};

  double real(const Field& field, double absent, std::size_t index = 0) {
    if (!field) return absent;
    const double value = field.column->real(rows[field.file], field.first + index);
    if (std::abs(value) <= std::numeric_limits<float>::max()) return value;
    if (problem.empty()) problem = fmt::format("{} is {}, which is not a finite number", field.name, value);
    return absent;
  }
  /// A value that a person typed, without the noise of float32.
  double decimal(const Field& field) { return io::round_to_float_digits(real(field, 0)); }
  /// From a count that starts at 0. 0 if there is none.
  std::uint32_t ordinal(const Field& field) {
    const double value = real(field, -1);
    return value >= 0 && value < 2e9 ? static_cast<std::uint32_t>(value) + 1 : 0;
  }
};

/// The main file and its passthrough file, joined on uid. The main file's fields win.
class Dataset {
 public:
  Dataset(Draft& draft, const Source& source) {
    files_.emplace_back(source, is_wanted, draft.threads());
    if (draft.options.passthrough.empty()) return;
    files_.emplace_back(Source(draft.options.passthrough), is_wanted, draft.threads());
    draft.set.input_files.push_back(draft.options.passthrough);
    for (int i = 0; i < 2; ++i) {
      uids_[i] = files_[i].find("uid");
      if (uids_[i] == nullptr || !uids_[i]->is_number()) throw Error(files_[i].name() + " has no uid to join on");
    }
    by_uid_.resize(files_[1].row_count());
    for (std::size_t row = 0; row < by_uid_.size(); ++row) by_uid_[row] = {uids_[1]->bits(row), row};
    std::ranges::sort(by_uid_);
    const auto twice =
        std::ranges::adjacent_find(by_uid_, [](const auto& a, const auto& b) { return a.first == b.first; });
    if (twice != by_uid_.end()) throw Error(fmt::format("{} has the uid {} twice", files_[1].name(), twice->first));
    draft.set.conventions.push_back(fmt::format("joined with {} on uid", files_[1].name()));
  }

  const CsFile& file(int index) const { return files_[index]; }
  int file_count() const { return static_cast<int>(files_.size()); }

  Joined join(std::size_t row) const {
    if (files_.size() == 1) return {{row, 0}};
    const std::uint64_t uid = uids_[0]->bits(row);
    const auto found = std::ranges::lower_bound(by_uid_, std::pair<std::uint64_t, std::size_t>{uid, 0});
    if (found != by_uid_.end() && found->first == uid) return {{row, found->second}};
    return {{}, fmt::format("its uid {} is not in {}", uid, files_[1].name())};
  }

  Field any(const std::string& name) const {
    for (int index = 0; index < file_count(); ++index) {
      if (const CsColumn* column = files_[index].find(name)) return {column, index, 0, name};
    }
    return {};
  }

  /// `count` numbers. A field that has them for each class gives those of class `of_class`.
  Field numbers(const std::string& name, std::size_t count = 1, std::size_t of_class = 0) const {
    Field field = any(name);
    if (!field) return field;
    if (field.column->values_per_row > count) field.first = of_class * count;
    if (!field.column->is_number() || field.column->values_per_row < field.first + count) {
      throw Error(fmt::format("{}: the field {} does not have its usual type", files_[field.file].name(), name));
    }
    return field;
  }

 private:
  std::vector<CsFile> files_;
  std::array<const CsColumn*, 2> uids_{};
  std::vector<std::pair<std::uint64_t, std::size_t>> by_uid_;
};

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
std::vector<Alignment> find_alignments(Draft& draft, const Dataset& data) {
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
    draft.set.conventions.emplace_back("each particle has the pose of its most probable class");
  if (alignments.empty()) alignments.emplace_back();
  return alignments;
}

/// A pose is a rotation vector, and the Euler matrix is the transpose of its rotation.
EulerAngles angles_of(const Vector3& pose) {
  const double angle_rad = std::sqrt(dot(pose, pose));
  return angle_rad > 1e-12 ? euler_angles(transpose(rotation_about(pose, angle_rad))) : EulerAngles{};
}

class ParticleReader {
 public:
  ParticleReader(Draft& draft, const Dataset& data)
      : draft_(draft),
        data_(data),
        alignments_(find_alignments(draft, data)),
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
        defocus_u_(data.numbers("ctf/df1_A")),
        defocus_v_(data.numbers("ctf/df2_A")),
        defocus_angle_(data.numbers("ctf/df_angle_rad")),
        phase_shift_(data.numbers("ctf/phase_shift_rad")),
        bfactor_(data.numbers("ctf/bfactor")),
        micrograph_(data.numbers("location/micrograph_uid")),
        tube_(data.numbers("filament/filament_uid")) {
    if (!path_ || !path_.column->is_text() || !index_) {
      throw Error(fmt::format("{} names no particle images: blob/path and blob/idx are missing; {}", draft.set.table,
                              kPassthroughHint));
    }
    group_fields_ = {
        shape_, pixel_, sign_, exposure_group_, magnification_, voltage_, spherical_aberration_, amplitude_contrast_,
        tilt_};
    std::erase_if(group_fields_, [](const Field& field) { return !field; });
  }

  void check_fields() const {
    draft_.set.has_ctf = static_cast<bool>(defocus_u_);
    if (std::ranges::any_of(alignments_, [](const Alignment& alignment) { return !alignment.pose; })) {
      draft_.table_problem(fmt::format("it has no 3-D poses: alignments3D/pose is missing; {}", kPassthroughHint));
    }
    if (!draft_.applies_ctf()) return;
    if (!defocus_u_) {
      return draft_.table_problem(
          fmt::format("{} needs CTF values, and there is no ctf/df1_A; {}", draft_.ctf_option(), kPassthroughHint));
    }
    if (!spherical_aberration_) draft_.notice("the table has no ctf/cs_mm, so 0 is used");
    if (!amplitude_contrast_) draft_.notice("the table has no ctf/amp_contrast, so 0 is used");
  }

  void read(int worker, std::size_t index, std::string& buffer) {
    Row row;
    row.info.row = static_cast<std::uint32_t>(index + 1);
    Joined joined = data_.join(index);
    if (!joined.problem.empty()) return draft_.reject(worker, row.info, joined.problem);

    buffer.clear();
    for (const Field& field : group_fields_) buffer += field.column->stored(joined.rows[field.file]);
    const auto& group = draft_.group(worker, buffer, [&] { return read_group(joined); });
    row.particle.optics = group.id;
    read_alignment(joined, group.value, row);
    if (draft_.applies_ctf()) read_ctf(joined, row.particle.ctf);

    row.stack = data_.file(path_.file).text(*path_.column, joined.rows[path_.file], buffer);
    if (row.stack.starts_with('>')) row.stack.remove_prefix(1);  // The mark of an export.
    row.image = joined.ordinal(index_) - 1;
    if (row.image == kWholeFile) joined.problem = "blob/idx is not an image number";
    if (!joined.problem.empty()) return draft_.reject(worker, row.info, joined.problem);
    const auto bits = [&](const Field& field) { return field ? field.column->bits(joined.rows[field.file]) : 0; };
    const std::array filament{bits(micrograph_), bits(tube_)};
    if (tube_) row.filament = {reinterpret_cast<const char*>(filament.data()), sizeof filament};
    draft_.accept(worker, row);
  }

  void check_signs() const {
    if (positive_sign_ && negative_sign_) {
      draft_.table_problem("blob/sign is +1 in some rows and -1 in others, so the images differ in contrast");
    } else if (positive_sign_) {
      draft_.notice(
          "blob/sign is +1 and not the usual -1, which is not applied: give --invert_contrast if the map is dark");
    }
  }

 private:
  Group read_group(Joined joined) {
    joined.problem.clear();
    Group group;
    Optics& optics = group.optics;
    group.rank = joined.real(exposure_group_, 0);
    optics.box_px = static_cast<int>(std::clamp(joined.real(shape_, 0), 0.0, 1e9));
    optics.pixel_angstrom = joined.decimal(pixel_);
    group.shifts_in_angstrom = optics.pixel_angstrom == 0 && alignments_[0].pixel;
    for (int i = 0; i < 4; ++i) optics.magnification[i] += joined.real(magnification_, 0, i);
    (joined.real(sign_, -1) > 0 ? positive_sign_ : negative_sign_) = true;
    group.problem = joined.problem;

    optics.voltage_kv = joined.decimal(voltage_);
    optics.spherical_aberration_mm = joined.decimal(spherical_aberration_);
    optics.amplitude_contrast = joined.decimal(amplitude_contrast_);
    // As in pyem's conversion to RELION, ctf/tilt_A is Cs times the sine of the beam's tilt.
    for (int i = 0; i < 2; ++i) {
      const double tilt = joined.real(tilt_, 0, i);
      const double cs_angstrom = 1e7 * optics.spherical_aberration_mm;
      if (std::abs(tilt) < std::abs(cs_angstrom)) {
        optics.beam_tilt_mrad[i] = 1e3 * std::asin(tilt / cs_angstrom);
      } else if (tilt != 0) {
        draft_.notice("ctf/tilt_A is not applied, since ctf/cs_mm is too small to turn it into a beam tilt");
      }
    }
    if (!draft_.applies_ctf()) return group;
    group.problem = joined.problem;
    if (defocus_u_ && !voltage_) {
      group.problem = fmt::format("{} needs the voltage, and there is no ctf/accel_kv", draft_.ctf_option());
    }
    return group;
  }

  void read_alignment(Joined& joined, const Group& group, Row& row) const {
    const auto best = std::ranges::max_element(
        alignments_, {}, [&](const Alignment& alignment) { return joined.real(alignment.posterior, 0); });
    Particle& particle = row.particle;
    particle.angles =
        angles_of({joined.real(best->pose, 0, 0), joined.real(best->pose, 0, 1), joined.real(best->pose, 0, 2)});
    // Shifts are in the pixels of the images that were aligned, which may since have been extracted at another size.
    const double aligned_pixel = joined.real(best->pixel, 0);
    const auto shift = [&](std::size_t axis) {
      const double value = joined.real(best->shift, 0, axis);
      return aligned_pixel > 0 ? group.to_pixels(value * aligned_pixel) : static_cast<float>(value);
    };
    particle.shift_x_px = shift(0);
    particle.shift_y_px = shift(1);
    if (draft_.applies_ctf()) particle.ctf.scale = static_cast<float>(joined.real(best->alpha, 1));
    row.info.half = joined.ordinal(best->split);
    row.info.class_number = alignments_.size() > 1 ? static_cast<std::uint32_t>(best - alignments_.begin() + 1)
                                                   : joined.ordinal(best->class_number);
  }

  void read_ctf(Joined& joined, ParticleCtf& ctf) const {
    ctf.defocus_u_angstrom = static_cast<float>(joined.real(defocus_u_, 0));
    ctf.defocus_v_angstrom = static_cast<float>(joined.real(defocus_v_, ctf.defocus_u_angstrom));
    ctf.defocus_angle_deg = static_cast<float>(std::fmod(degrees(joined.real(defocus_angle_, 0)), 360));
    ctf.phase_shift_rad = static_cast<float>(joined.real(phase_shift_, 0));
    ctf.bfactor_angstrom2 = static_cast<float>(joined.real(bfactor_, 0));
  }

  Draft& draft_;
  const Dataset& data_;
  std::vector<Alignment> alignments_;
  Field path_, index_, shape_, pixel_, sign_, exposure_group_, magnification_;
  Field voltage_, spherical_aberration_, amplitude_contrast_, tilt_;
  Field defocus_u_, defocus_v_, defocus_angle_, phase_shift_, bfactor_;
  Field micrograph_, tube_;
  std::vector<Field> group_fields_;
  bool positive_sign_ = false;
  bool negative_sign_ = false;
};

/// Tells of the terms that pyem does not convert either.
void notice_unapplied(Draft& draft, const Dataset& data) {
  for (const std::string name : {"ctf/shift_A", "ctf/trefoil_A", "ctf/tetra_A", "ctf/scale"}) {
    const Field field = data.numbers(name);
    if (!field) continue;
    const double neutral = name == "ctf/scale" ? 1 : 0;
    bool used = false;
    for (std::size_t row = 0; row < data.file(field.file).row_count() && !used; ++row) {
      for (std::size_t i = 0; i < field.column->values_per_row; ++i) {
        const double value = field.column->real(row, i);
        used = used || (value != 0 && value != neutral);
      }
    }
    if (used) draft.notice(fmt::format("{} is not applied, since its convention is not confirmed", name));
  }
}

}  // namespace

void read_cryosparc_rows(Draft& draft, const Source& source) {
  const Dataset data(draft, source);
  ParticleReader reader(draft, data);
  reader.check_fields();
  draft.set.conventions.emplace_back("poses from rotation vectors, shifts rescaled from the alignment's pixel size");
  draft.set.conventions.emplace_back("dihedral groups have their two-fold axis on y, as in cryoSPARC");
  notice_unapplied(draft, data);

  constexpr std::size_t kChunkRows = 4096;
  const std::size_t rows = data.file(0).row_count();
  draft.begin_rows(rows);
  parallel_for((rows + kChunkRows - 1) / kChunkRows, draft.threads(), [&](std::size_t chunk, int worker) {
    std::string buffer;
    for (std::size_t row = chunk * kChunkRows; row < std::min(rows, (chunk + 1) * kChunkRows); ++row) {
      reader.read(worker, row, buffer);
    }
  });
  reader.check_signs();
}

}  // namespace recfourier::metadata

#include "metadata/tomography/particles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata::tomography {
namespace {

using Triple = std::array<Column, 3>;

const Block* find_block(const StarFile& file, std::string_view name) {
  const auto found = std::ranges::find_if(
      file.blocks(), [&](const Block& block) { return lower_case(block.name) == name && !block.labels.empty(); });
  return found == file.blocks().end() ? nullptr : &*found;
}

const Block& particle_block(const StarFile& file) {
  const Block* chosen = nullptr;
  for (const Block& block : file.blocks()) {
    if (!block.find("rlnTomoName") || !block.find({"rlnCenteredCoordinateXAngst", "rlnCoordinateX"})) continue;
    if (chosen != nullptr)
      throw Error(file.name() + " has two blocks of particles, as when tables are joined end to end");
    chosen = &block;
  }
  if (chosen != nullptr) return *chosen;
  throw Error(file.name() + " is not a table of particles in tomograms: it has no block with rlnTomoName and " +
              "rlnCenteredCoordinateXAngst or rlnCoordinateX");
}

/// RELION 5 writes a general block, and marks each block with its version.
bool is_from_relion5(const StarFile& file, const MemoryFiles& memory) {
  constexpr std::size_t kHeadBytes = 1 << 16;
  return find_block(file, "general") != nullptr ||
         Source(file.name(), memory).as_text().excerpt(0, kHeadBytes).find("# version 5") != std::string::npos;
}

Triple find_triple(const Block& block, std::string_view start, std::array<std::string_view, 3> middles,
                   std::string_view end = {}) {
  Triple columns;
  for (std::size_t i = 0; i < 3; ++i) columns[i] = block.find(fmt::format("{}{}{}", start, middles[i], end));
  return columns;
}

Vector3 read_triple(Record& record, const Triple& columns) {
  return {record.real(columns[0], 0), record.real(columns[1], 0), record.real(columns[2], 0)};
}

Matrix3 read_rotation(Record& record, const Triple& columns) {
  const auto [rot, tilt, psi] = read_triple(record, columns);
  for (const double angle : {rot, tilt, psi}) {
    if (std::abs(angle) != 999 && std::abs(angle) < 9999) continue;
    record.fail(fmt::format("the angles {}, {}, {} hold a placeholder, so the particle has no pose", rot, tilt, psi));
  }
  return euler_matrix({static_cast<float>(rot), static_cast<float>(tilt), static_cast<float>(psi)});
}

/// Empty without the column.
std::vector<bool> read_flags(Record& record, const Column& column, const Series& series) {
  std::vector<bool> visible;
  if (!column) return visible;
  for (const double flag : record.reals(column)) {
    if (flag != 0 && flag != 1) record.fail(fmt::format("{} holds {}, and must hold 0 and 1", column.label, flag));
    visible.push_back(flag != 0);
  }
  if (visible.size() != series.tilts.size()) {
    record.fail(fmt::format("{} has {} flags, and the series {} has {} tilts", column.label, visible.size(),
                            quote(series.name), series.tilts.size()));
  }
  return visible;
}

}  // namespace

struct ParticleTable::Columns {
  explicit Columns(const Block& block)
      : centred(block.find("rlnCenteredCoordinateXAngst")),
        coordinate(centred ? find_triple(block, "rlnCenteredCoordinate", {"X", "Y", "Z"}, "Angst")
                           : find_triple(block, "rlnCoordinate", {"X", "Y", "Z"})),
        origin(find_triple(block, "rlnOrigin", {"X", "Y", "Z"}, "Angst")),
        angles(find_triple(block, "rlnAngle", {"Rot", "Tilt", "Psi"})),
        subtomogram(find_triple(block, "rlnTomoSubtomogram", {"Rot", "Tilt", "Psi"})),
        group{block.find("rlnTomoName"), block.find("rlnOpticsGroup")},
        flags(block.find("rlnTomoVisibleFrames")),
        enabled(block.find("rlnEnabled")),
        weight(block.find("rlnParticleFigureOfMerit")),
        half(block.find("rlnRandomSubset")),
        class_number(block.find("rlnClassNumber")),
        tube(block.find("rlnHelicalTubeID")) {}

  const Column& series() const { return group[0]; }
  const Column& optics() const { return group[1]; }

  bool centred;
  Triple coordinate, origin, angles, subtomogram;
  std::array<Column, 2> group;
  Column flags, enabled, weight, half, class_number, tube;
};

ParticleTable::ParticleTable(SetBuilder& builder, const StarFile& file, const Tomograms& tomograms)
    : builder_(builder),
      file_(file),
      tomograms_(tomograms),
      block_(particle_block(file)),
      optics_block_(find_block(file, "optics")),
      from_relion4_(!is_from_relion5(file, builder.options.memory_files)) {
  if (optics_block_ != nullptr) read_optics();
  has_subtomograms_ = block_.find("rlnImageName") && !has_stacks();
  choose_images();
}

void ParticleTable::read_optics() {
  const Block& block = *optics_block_;
  file_.read_rows(block, 1, [&](int /*worker*/, Record& record) {
    if (record.fields.size() > block.labels.size()) record.fail("it has more fields than labels");
    const auto real = [&](std::string_view label, double absent) { return record.real(block.find(label), absent); };
    const auto is_set = [&](std::string_view label) { return record.flag(block.find(label), 0) != 0; };
    const OpticsRow row{{.box_px = static_cast<int>(record.ordinal(block.find("rlnImageSize"))),
                         .pixel_angstrom = real("rlnImagePixelSize", 0),
                         .voltage_kv = real("rlnVoltage", NAN),
                         .spherical_aberration_mm = real("rlnSphericalAberration", NAN),
                         .amplitude_contrast = real("rlnAmplitudeContrast", NAN),
                         .premultiplied = is_set("rlnCtfDataAreCtfPremultiplied"),
                         .odd_zernike_rad = record.reals(block.find("rlnOddZernike")),
                         .even_zernike_rad = record.reals(block.find("rlnEvenZernike"))},
                        real("rlnTomoTiltSeriesPixelSize", NAN),
                        real("rlnTomoSubtomogramBinning", 0),
                        record.row};
    has_subtomograms_ = has_subtomograms_ || real("rlnImageDimensionality", 2) == 3;
    if (is_set("rlnCtfDataAreCtfCorrected")) {
      record.fail(
          "rlnCtfDataAreCtfCorrected is set, so the particles come from reprojected tomograms, which cannot "
          "be used: give the particles of the tilt series");
    }
    if (real("rlnBeamTiltX", 0) != 0 || real("rlnBeamTiltY", 0) != 0 || real("rlnMagMat00", 1) != 1 ||
        real("rlnMagMat11", 1) != 1 || real("rlnMagMat01", 0) != 0 || real("rlnMagMat10", 0) != 0) {
      builder_.notice("rlnBeamTiltX, rlnBeamTiltY and rlnMagMat are not applied to tilt series, as in RELION");
    }
    const double number = real("rlnOpticsGroup", static_cast<double>(record.row + 1));
    if (!optics_.emplace(number, row).second) record.fail(fmt::format("the optics group {} is listed twice", number));
    if (!record.problem.empty()) {
      throw Error(
          fmt::format("{}, optics row {}, line {}: {}", file_.name(), record.row + 1, record.line, record.problem));
    }
  });
}

bool ParticleTable::has_stacks() const {
  if (!block_.find("rlnImageName") || has_subtomograms_) return false;
  bool stacks = static_cast<bool>(block_.find("rlnTomoVisibleFrames"));
  if (const Block* general = find_block(file_, "general")) {
    file_.read_rows(*general, 1, [&](int /*worker*/, Record& record) {
      stacks = record.flag(general->find("rlnTomoSubTomosAre2DStacks"), stacks ? 1 : 0) != 0;
    });
  }
  return stacks;
}

void ParticleTable::choose_images() {
  const TiltOptions& asked = builder_.options.tilts;
  const OpticsRow extracted = optics_.empty() ? OpticsRow{} : optics_.begin()->second;
  const double extracted_bin = extracted.bin > 0 ? extracted.bin : 1;
  const bool stacks = block_.find("rlnImageName") && !has_subtomograms_;
  if (stacks && asked.box_px == 0 && asked.bin == 0) return;
  if (stacks && !tomograms_.has_images()) {
    if ((asked.box_px == 0 || asked.box_px == extracted.optics.box_px) &&
        (asked.bin == 0 || std::abs(asked.bin - extracted_bin) < 1e-3)) {
      return builder_.notice("the tilt images are not at hand, so the particles' 2-D stacks of the same box are read");
    }
    throw Error(fmt::format(
        "--particle_box and --bin cut the particles out of their tilt images, and {} leads to none that can be used. "
        "Without them the 2-D stacks of {} are read, and --box makes a coarser map",
        tomograms_.path(), file_.name()));
  }
  if (asked.box_px == 0 && extracted.optics.box_px == 0) {
    throw UsageError(
        fmt::format("the particles of {} are cut out of their tilt images, so give the map's box with "
                    "--particle_box N",
                    file_.name()));
  }
  const double usual_bin = asked.box_px == 0 ? std::max(extracted_bin, 1.0) : 1;
  cut_size_ = {asked.box_px > 0 ? asked.box_px : extracted.optics.box_px, asked.bin > 0 ? asked.bin : usual_bin};
}

Group ParticleTable::make_group(const Columns& columns, Record& record, const Series& series) const {
  Group group{.optics = series.optics};
  if (optics_.empty()) return group;
  const double number = record.real(columns.optics(), optics_.begin()->first);
  const auto listed = optics_.find(number);
  if (listed == optics_.end() || (!columns.optics() && optics_.size() > 1)) {
    record.fail(columns.optics() ? fmt::format("its optics group {} is not in the optics block", number)
                                 : "there are several optics groups, and no rlnOpticsGroup column to choose one");
    return group;
  }
  const OpticsRow& row = listed->second;
  const auto compare = [&](std::string_view label, double stated, double of_series) {
    if (!(std::abs(stated - of_series) > 1e-3)) return;  // A missing column is NaN.
    record.fail(
        fmt::format("{} is {} in its optics group {}, and {} in {}", label, stated, number, of_series, series.place));
  };
  compare("rlnVoltage", row.optics.voltage_kv, series.optics.voltage_kv);
  compare("rlnSphericalAberration", row.optics.spherical_aberration_mm, series.optics.spherical_aberration_mm);
  compare("rlnAmplitudeContrast", row.optics.amplitude_contrast, series.optics.amplitude_contrast);
  compare("rlnTomoTiltSeriesPixelSize", row.tilt_pixel_angstrom, series.optics.pixel_angstrom);

  group.optics.even_zernike_rad = row.optics.even_zernike_rad;
  if (cut_size_) {
    group.optics.odd_zernike_rad = row.optics.odd_zernike_rad;  // Extraction has removed these from a stack.
    return group;
  }
  group.rank = static_cast<double>(row.row);
  group.optics.box_px = row.optics.box_px;
  group.optics.premultiplied = row.optics.premultiplied;
  if (row.bin > 0) group.optics.pixel_angstrom *= row.bin;
  if (row.optics.pixel_angstrom > 0) group.optics.pixel_angstrom = row.optics.pixel_angstrom;
  return group;
}

void ParticleTable::read_site(const Columns& columns, Record& record, const Group& group, Site& site) {
  const Series& series = *site.series;
  const Matrix3 subtomogram = read_rotation(record, columns.subtomogram);
  site.pose = multiply(subtomogram, read_rotation(record, columns.angles));
  const Vector3 coordinate = read_triple(record, columns.coordinate);
  const Vector3 origin_angstrom = multiply(subtomogram, read_triple(record, columns.origin));
  const double pixel = series.optics.pixel_angstrom;
  // Warp counts in the pixels of its stacks, and RELION 4 adds one to each coordinate.
  const double scale = !cut_size_ && series.is_from_warp() ? group.optics.pixel_angstrom / pixel : 1;
  const bool moved = cut_size_ && from_relion4_ && !columns.centred && !series.from_angles;
  if (moved) moved_by_one_pixel_.store(true, std::memory_order_relaxed);
  const Vector3 new_centre_angstrom =
      multiply(site.pose, builder_.options.recentring.value_or(Recentring{}).point_angstrom);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double at_px = columns.centred ? coordinate[axis] / pixel + series.size_px[axis] / 2
                                         : coordinate[axis] * scale + (moved ? 1 : 0);
    site.position_px[axis] = at_px - origin_angstrom[axis] / pixel;
    // A premultiplied stack has had the CTF of the old centre.
    if (!group.optics.premultiplied) site.position_px[axis] += new_centre_angstrom[axis] / pixel;
    site.origin_px[axis] = (origin_angstrom[axis] - new_centre_angstrom[axis]) / group.optics.pixel_angstrom;
  }
}

bool ParticleTable::read_row(const Columns& columns, int worker, Record& record, Row& row, Site& site) {
  if (record.flag(columns.enabled, 1) <= 0) return false;
  const std::string_view name = record.text(columns.series());
  const Series* series = tomograms_.find(name);
  if (series == nullptr) {
    record.fail(fmt::format("its series {} is not in {}", quote(name), tomograms_.path()));
    return true;
  }
  site.series = series;
  if (cut_size_) row.stack = series->name;
  if (!series->problem.empty()) return true;  // That is told once, and not for every row.

  std::vector<bool> visible = read_flags(record, columns.flags, *series);
  if (!cut_size_) {
    if (row.image != kWholeFile) record.fail("rlnImageName must name the particle's whole stack, with no number");
    row.image = 0;
    site.visible = columns.flags ? std::move(visible) : std::vector(series->tilts.size(), true);
    if (std::ranges::count(site.visible, true) == 0 && record.problem.empty()) {
      ++invisible_count_;
      return false;
    }
  }
  const auto& group = group_of(builder_, worker, record, block_.line, columns.group,
                               [&] { return make_group(columns, record, *series); });
  read_site(columns, record, group.value, site);
  Particle& particle = row.particle;
  series->view(series->tilts.front(), site.position_px, site.pose, particle);
  particle.ctf.scale = 1;
  particle.optics = group.id;
  if (!cut_size_) particle.shift_x_px = static_cast<float>(std::sqrt(dot(site.origin_px, site.origin_px)));
  particle.weight = static_cast<float>(record.real(columns.weight, 1, builder_.options.use_weights));
  row.info.half = record.ordinal(columns.half);
  row.info.class_number = record.ordinal(columns.class_number);
  row.info.particle_row = row.info.row;
  read_filament(record, columns.series(), columns.tube, row);
  return true;
}

std::vector<Site> ParticleTable::read_rows() {
  const Columns columns(block_);
  if (!columns.coordinate[1] || !columns.coordinate[2]) {
    throw Error(fmt::format("{} has {}, but not the same for Y and Z", file_.name(), columns.coordinate[0].label));
  }
  if (!columns.angles[0] && !columns.subtomogram[0]) {
    builder_.notice("the table has no rlnAngleRot, so every particle is taken to lie as its tomogram does");
  }
  if (!columns.origin[0] && block_.find("rlnOriginX")) {
    builder_.notice(
        "rlnOriginX, Y and Z are not applied to tilt series, as in RELION: only rlnOriginXAngst and its kin");
  }
  builder_.set.has_ctf = true;
  builder_.set.has_weights = static_cast<bool>(columns.weight);

  std::vector<Site> sites(block_.row_count);
  std::vector<std::string> own_paths(builder_.threads());
  builder_.begin_rows(sites.size());
  read_block(builder_, file_, block_, 0, block_.find("rlnImageName"), [&](int worker, Record& record, Row& row) {
    if (!read_row(columns, worker, record, row, sites[record.row])) return false;
    if (cut_size_) return true;
    // As in find_file().
    if (const auto found = builder_.paths.find(std::string(row.stack)); found && !found->rival.empty()) {
      row.stack = own_paths[worker] = found->rival;
    }
    return true;
  });
  if (invisible_count_ == sites.size() && !sites.empty()) throw Error(file_.name() + ": no particle is in any tilt");
  builder_.end_rows();
  builder_.set.disabled_count -= invisible_count_;
  if (moved_by_one_pixel_) {
    builder_.notice("the particles' table is RELION 4's, so one pixel is added to each coordinate, as RELION 4 does");
  }
  return sites;
}

}  // namespace recfourier::metadata::tomography

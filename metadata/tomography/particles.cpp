#include "metadata/tomography/particles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata::tomography {
namespace {

using Triple = std::array<Column, 3>;

constexpr double kFarthestAngstrom = 1e7;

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

Matrix3 read_rotation(Record& record, const Triple& columns, double& largest_deg) {
  const auto [rot, tilt, psi] = read_triple(record, columns);
  for (const double angle : {rot, tilt, psi}) {
    largest_deg = std::max(largest_deg, std::abs(angle));
    // Degrees that were converted twice reach 20,626, and check_particle_angles() names those.
    if (std::abs(angle) != 999 && std::abs(angle) != 9999 && std::abs(angle) < 99999) continue;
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
        refined_by_relion(block.find("rlnLogLikeliContribution")),
        coordinate(centred ? find_triple(block, "rlnCenteredCoordinate", {"X", "Y", "Z"}, "Angst")
                           : find_triple(block, "rlnCoordinate", {"X", "Y", "Z"})),
        origin(find_triple(block, "rlnOrigin", {"X", "Y", "Z"}, "Angst")),
        pixel_origin(origin[0] ? Triple{} : find_triple(block, "rlnOrigin", {"X", "Y", "Z"})),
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

  bool centred, refined_by_relion;
  Triple coordinate, origin, pixel_origin, angles, subtomogram;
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
  if (!cut_size_) check_stacks();
}

int ParticleTable::map_box() const {
  if (cut_size_) return cut_size_->map_box;
  return optics_.empty() ? 0 : optics_.begin()->second.optics.box_px;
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
    const std::string place = fmt::format("{}, optics row {}, line {}", file_.name(), record.row + 1, record.line);
    if (is_set("rlnCtfDataAreCtfCorrected") && reprojected_row_.empty()) reprojected_row_ = place;
    if (real("rlnBeamTiltX", 0) != 0 || real("rlnBeamTiltY", 0) != 0 || real("rlnMagMat00", 1) != 1 ||
        real("rlnMagMat11", 1) != 1 || real("rlnMagMat01", 0) != 0 || real("rlnMagMat10", 0) != 0) {
      builder_.notice("rlnBeamTiltX, rlnBeamTiltY and rlnMagMat are not applied to tilt series, as in RELION");
    }
    const double number = real("rlnOpticsGroup", static_cast<double>(record.row + 1));
    if (!optics_.emplace(number, row).second) record.fail(fmt::format("the optics group {} is listed twice", number));
    if (!record.problem.empty()) throw Error(fmt::format("{}: {}", place, record.problem));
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
    if (!reprojected_row_.empty()) return;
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
                    "--particle_box N. For project and subtract, extract 2-D stacks first",
                    file_.name()));
  }
  const double usual_bin = asked.box_px == 0 ? std::max(extracted_bin, 1.0) : 1;
  cut_size_ = {asked.box_px > 0 ? asked.box_px : extracted.optics.box_px, asked.bin > 0 ? asked.bin : usual_bin};
}

void ParticleTable::check_stacks() const {
  const std::string_view cut_anew = tomograms_.has_images()
                                        ? "give --particle_box N to cut the particles out of their tilt images"
                                        : "provide the tilt images, and give --particle_box N";
  if (!reprojected_row_.empty()) {
    throw Error(
        fmt::format("{}: rlnCtfDataAreCtfCorrected is set, so the stacks come from reprojected tomograms, which "
                    "cannot be used: {}",
                    reprojected_row_, cut_anew));
  }
  if (!optics_.empty() && optics_block_->find("rlnCtfDataAreCtfPremultiplied")) return;
  builder_.object(Check::ctf,
                  fmt::format("it has no optics block with rlnCtfDataAreCtfPremultiplied, so nothing says whether its "
                              "2-D stacks are premultiplied by their CTF, as they usually are, or plain, as they would "
                              "be read: restore that block from the extraction's table, or {}",
                              cut_anew));
}

/// The size cancels out only where the particles and the tilts both count from the tomogram's centre.
std::string ParticleTable::missing_size(const Columns& columns, const Series& series) const {
  if (series.states_size || (columns.centred && (series.from_angles || !cut_size_))) return {};
  return fmt::format(
      "{}: it has no rlnTomoSizeX, Y and Z, and {} from the tomogram's corner, so the defocus and the "
      "place of its particles are unknown: add the size that they were picked in",
      series.place, columns.centred ? "its matrices count" : "rlnCoordinateX, Y and Z count");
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
  const Matrix3 subtomogram = read_rotation(record, columns.subtomogram, site.largest_angle_deg);
  site.pose = multiply(subtomogram, read_rotation(record, columns.angles, site.largest_angle_deg));
  const Vector3 coordinate = read_triple(record, columns.coordinate);
  const Vector3 origin_angstrom = multiply(subtomogram, read_triple(record, columns.origin));
  const double pixel = series.optics.pixel_angstrom;
  // Warp counts in the pixels of its stacks, and RELION 4 adds one to each coordinate.
  const double scale = !cut_size_ && series.is_from_warp() ? group.optics.pixel_angstrom / pixel : 1;
  const bool moved = cut_size_ && from_relion4_ && !columns.centred && !series.from_angles;
  if (moved) moved_by_one_pixel_.store(true, std::memory_order_relaxed);
  // RELION takes a missing size as -999, whose half it rounds in one place and not in the other. The origins that it
  // has refined make up for that.
  const bool half_off = cut_size_ && !series.states_size && columns.refined_by_relion;
  if (half_off) moved_by_half_a_pixel_.store(true, std::memory_order_relaxed);
  if (read_triple(record, columns.pixel_origin) != Vector3{}) has_pixel_origins_.store(true, std::memory_order_relaxed);
  const Vector3 new_centre_angstrom =
      multiply(site.pose, builder_.options.recentring.value_or(Recentring{}).point_angstrom);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double at_px = columns.centred ? coordinate[axis] / pixel + series.size_px[axis] / 2 - (half_off ? 0.5 : 0)
                                         : coordinate[axis] * scale + (moved ? 1 : 0);
    site.position_px[axis] = at_px - origin_angstrom[axis] / pixel;
    if (std::abs(site.position_px[axis] * pixel) > kFarthestAngstrom) {
      record.fail("its coordinate or origin is a placeholder, far outside any tomogram");
    }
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
  // The checks of single rows are to judge the table's defocus, and not a particle's depth.
  particle.ctf = series->tilts.front().ctf;
  particle.ctf.scale = 1;
  particle.optics = group.id;
  if (!cut_size_) particle.shift_x_px = static_cast<float>(std::sqrt(dot(site.origin_px, site.origin_px)));
  particle.weight = static_cast<float>(record.real(columns.weight, 1, builder_.options.use_weights));
  row.info.half = record.ordinal(columns.half);
  row.info.class_number = record.ordinal(columns.class_number);
  row.info.particle_row = row.info.row;
  // The origin is part of the place, since sub-particles differ in nothing else.
  const auto [x, y, z] = site.position_px;
  row.pick = {std::hash<std::string_view>{}(name) | 1U,
              {static_cast<float>(x), static_cast<float>(y), static_cast<float>(z)},
              static_cast<float>(series->optics.pixel_angstrom)};
  row.micrograph = name;
  read_filament(record, columns.series(), columns.tube, row);
  return true;
}

std::vector<Site> ParticleTable::read_rows() {
  const Columns columns(block_);
  if (!columns.coordinate[1] || !columns.coordinate[2]) {
    throw Error(fmt::format("{} has {}, but not the same for Y and Z", file_.name(), columns.coordinate[0].label));
  }
  builder_.set.has_ctf = true;
  builder_.set.has_weights = static_cast<bool>(columns.weight);

  std::vector<Site> sites(block_.row_count);
  std::vector<std::string> own_paths(builder_.threads());
  builder_.begin_rows(sites.size());
  builder_.expect_picks();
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
  if (moved_by_half_a_pixel_) {
    builder_.notice(
        "the tomograms have no rlnTomoSizeX, Y and Z, so half a pixel is taken from each coordinate, as RELION did "
        "when it refined them");
  }
  if (has_pixel_origins_) {
    builder_.object(Check::pixel_size,
                    "rlnOriginX, Y and Z are in pixels of an unknown size, and would not be applied: convert them to "
                    "rlnOriginXAngst, YAngst and ZAngst");
  }
  for (const RowInfo& row : builder_.set.rows) {
    const Series& series = *sites[row.row - 1].series;
    if (!series.problem.empty()) continue;
    if (const std::string problem = missing_size(columns, series); !problem.empty()) throw Error(problem);
  }
  return sites;
}

}  // namespace recfourier::metadata::tomography

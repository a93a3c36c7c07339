#include "metadata/tomography/tomograms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "metadata/star/star_file.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/io/tilt_images.hpp"

namespace recfourier::metadata::tomography {
namespace {

/// A row's values by their labels, for tables of few rows.
struct Values {
  const Block& block;
  Record& record;

  bool has(std::string_view label) const { return static_cast<bool>(block.find(label)); }
  std::string_view text(std::string_view label) const { return record.text(block.find(label)); }
  double real(std::string_view label, double absent) const { return record.real(block.find(label), absent); }
  double real(std::string_view label) const {
    if (!has(label)) record.fail(fmt::format("it has no {}", label));
    return real(label, 0);
  }
};

/// What a series' row says about where its tilts are.
struct TiltSources {
  std::string table;
  std::string stack;
  std::size_t count = 0;
  std::string deformation_type;
  std::array<int, 2> deformation_grid{};
};

TiltSources read_series(const Values& row, Series& series) {
  Record& record = row.record;
  series.optics = {.pixel_angstrom = row.real("rlnTomoTiltSeriesPixelSize"),
                   .voltage_kv = row.real("rlnVoltage"),
                   .spherical_aberration_mm = row.real("rlnSphericalAberration"),
                   .amplitude_contrast = row.real("rlnAmplitudeContrast")};
  series.states_size = row.has("rlnTomoSizeX") && row.has("rlnTomoSizeY") && row.has("rlnTomoSizeZ");
  if (series.states_size) {
    series.size_px = {row.real("rlnTomoSizeX"), row.real("rlnTomoSizeY"), row.real("rlnTomoSizeZ")};
    if (std::ranges::min(series.size_px) <= 0) record.fail("rlnTomoSizeX, Y and Z must be above 0");
  }
  series.defocus_slope = row.real("rlnTomoDefocusSlope", 1);
  series.bfactor_per_dose = row.real("rlnCtfBfactorPerElectronDose", 0);
  if (!(series.optics.pixel_angstrom >= 1e-3)) record.fail("rlnTomoTiltSeriesPixelSize must be above 0");
  const auto ordinal = [&](std::string_view label) { return static_cast<int>(record.ordinal(row.block.find(label))); };
  const bool deformed = row.has("rlnTomoDeformationGridSizeX") && row.has("rlnTomoDeformationGridSizeY");
  return {std::string(row.text("rlnTomoTiltSeriesStarFile")),
          std::string(row.text("rlnTomoTiltSeriesName")),
          record.ordinal(row.block.find("rlnTomoFrameCount")),
          std::string(deformed ? row.text("rlnTomoDeformationType") : ""),
          {ordinal("rlnTomoDeformationGridSizeX"), ordinal("rlnTomoDeformationGridSizeY")}};
}

void read_geometry(const Values& row, Series& series, Tilt& tilt) {
  if (series.from_angles) {
    const auto [x, y, z] = Vector3{row.real("rlnTomoXTilt", 0), row.real("rlnTomoYTilt"), row.real("rlnTomoZRot")};
    tilt.matrix = tilt_matrix(x, y, z);
    series.largest_angle_deg = std::max({series.largest_angle_deg, std::abs(x), std::abs(y), std::abs(z)});
    Vector3 centre_px = series.size_px;
    for (double& side : centre_px) side = std::floor(side / 2);
    const double pixel = series.optics.pixel_angstrom;
    tilt.offset_px = {row.real("rlnTomoXShiftAngst") / pixel - dot(tilt.matrix[0], centre_px),
                      row.real("rlnTomoYShiftAngst") / pixel - dot(tilt.matrix[1], centre_px)};
    return;
  }
  constexpr std::array kLabels{"rlnTomoProjX", "rlnTomoProjY", "rlnTomoProjZ"};
  for (std::size_t axis = 0; axis < kLabels.size(); ++axis) {
    const std::vector<double> values = row.record.reals(row.block.find(kLabels[axis]));
    if (values.size() != 4) return row.record.fail(fmt::format("{} must be a list of 4 numbers", kLabels[axis]));
    std::copy_n(values.begin(), 3, tilt.matrix[axis].begin());
    if (axis < 2) tilt.offset_px[axis] = values[3];
  }
  const double volume = std::abs(determinant(tilt.matrix));
  if (!(shear_of(tilt.matrix) < 0.1 && volume > 0.5 && volume < 2)) {
    row.record.fail("rlnTomoProjX, Y and Z are far from a rotation");
  }
}

void read_ctf(const Values& row, Tilt& tilt) {
  const auto narrow = [](double value) { return static_cast<float>(value); };
  tilt.ctf = {narrow(row.real("rlnDefocusU")),      narrow(row.real("rlnDefocusV")),
              narrow(row.real("rlnDefocusAngle")),  narrow(radians(row.real("rlnPhaseShift", 0))),
              narrow(row.real("rlnCtfBfactor", 0)), narrow(row.real("rlnCtfScalefactor", 1))};
  tilt.dose_per_angstrom2 = row.real("rlnMicrographPreExposure");
  if (tilt.dose_per_angstrom2 < 0) row.record.fail("rlnMicrographPreExposure is negative");
  for (const float defocus : {tilt.ctf.defocus_u_angstrom, tilt.ctf.defocus_v_angstrom}) {
    if (defocus == -999 || std::abs(defocus) > 1e7F) {
      row.record.fail(fmt::format("the defocus {} is a placeholder", defocus));
    }
  }
}

/// "7@stack", or a file of one image.
void read_image_name(std::string_view name, Tilt& tilt) {
  std::uint32_t number = 0;
  const auto [after, error] = std::from_chars(name.begin(), name.end(), number);
  const bool numbered = error == std::errc() && number > 0 && after != name.end() && *after == '@';
  tilt.file = numbered ? std::string_view(after + 1, name.end()) : name;
  tilt.slice = numbered ? number - 1 : kWholeFile;
}

void read_tilts(const StarFile& file, const Block& block, const TiltSources& sources, Series& series) {
  series.tilts_file = file.name();
  series.from_angles = !block.find("rlnTomoProjX");
  series.states_phase_shifts = static_cast<bool>(block.find("rlnPhaseShift"));
  series.in_one_stack = !sources.stack.empty();
  const Column coefficients = block.find("rlnTomoDeformationCoefficients");
  if (coefficients) {
    series.deformation.emplace(sources.deformation_type, sources.deformation_grid[0], sources.deformation_grid[1]);
  }
  if (block.row_count == 0) throw Error(fmt::format("{} lists none of its tilts", file.name()));
  if (series.in_one_stack && sources.count != 0 && sources.count != block.row_count) {
    throw Error(
        fmt::format("rlnTomoFrameCount is {}, and {} lists {} tilts", sources.count, file.name(), block.row_count));
  }
  series.tilts.resize(block.row_count);
  file.read_rows(block, 1, [&](int /*worker*/, Record& record) {
    if (record.fields.size() > block.labels.size()) record.fail("it has more fields than labels");
    const Values row{block, record};
    Tilt& tilt = series.tilts[record.row];
    read_geometry(row, series, tilt);
    read_ctf(row, tilt);
    if (series.in_one_stack) {
      tilt.file = sources.stack;
      tilt.slice = static_cast<std::uint32_t>(record.row);
    } else {
      read_image_name(row.text("rlnMicrographName"), tilt);
    }
    if (series.deformation) {
      tilt.deformation = record.reals(coefficients);
      if (const std::size_t count = series.deformation->coefficient_count(); tilt.deformation.size() != count) {
        record.fail(fmt::format("it has {} deformation coefficients, and needs {}", tilt.deformation.size(), count));
      }
    }
    if (!record.problem.empty() && series.problem.empty()) {
      series.problem = fmt::format("{}: {}", series.place_of(record.row), record.problem);
    }
  });
  if (std::ranges::all_of(series.tilts, [](const Tilt& tilt) { return tilt.ctf.scale == 0; })) {
    throw Error("rlnCtfScalefactor is 0 in every tilt");
  }
}

void find_tilts(const PathSearch& paths, const StarFile& tomograms, const Block* own_block, const TiltSources& sources,
                Series& series) {
  if (sources.table.empty()) {
    if (own_block == nullptr) throw Error("it has neither rlnTomoTiltSeriesStarFile nor a block of its tilts");
    return read_tilts(tomograms, *own_block, sources, series);
  }
  const StarFile file{Source(find_file(paths, "table of tilts", sources.table))};
  const std::vector<Block>& blocks = file.blocks();
  const auto named = std::ranges::find(blocks, series.name, &Block::name);
  if (named == blocks.end() && blocks.size() != 1) throw Error(file.name() + " has no block of that name");
  read_tilts(file, named == blocks.end() ? blocks.front() : *named, sources, series);
}

io::Stack open_file(const PathSearch& paths, const std::string& name) {
  if (name.empty()) throw Error("it names no image, in rlnMicrographName or rlnTomoTiltSeriesName");
  return io::read_tilt_header(find_file(paths, "tilt images", name));
}

/// Why that slice cannot be the tilt's image.
std::string wrong_slice(const Series& series, const Tilt& tilt, const io::Stack& stack) {
  if (series.in_one_stack && stack.count != series.tilts.size()) {
    return fmt::format("{} holds {} images, and the series has {} tilts", stack.path, stack.count, series.tilts.size());
  }
  if (tilt.slice == kWholeFile && stack.count != 1) {
    return fmt::format("{0} holds {1} images, so it needs an image number, as in 1@{0}", stack.path, stack.count);
  }
  if (tilt.slice == kWholeFile || tilt.slice < stack.count) return {};
  return fmt::format("image {} is past the end of {}, which holds {}", tilt.slice + 1, stack.path, stack.count);
}

}  // namespace

std::string find_file(const PathSearch& paths, const std::string& what, const std::string& name) {
  const std::optional<PathSearch::Found> found = paths.find(name);
  if (!found) throw Error(paths.not_found(what, name));
  return found->rival.empty() ? found->path : found->rival;
}

Tomograms::Tomograms(SetBuilder& builder, const std::string& path)
    : path_(path), paths_(path, builder.options.datadir) {
  const StarFile file(Source(path), builder.threads());
  builder.set.input_files.push_back(path);
  std::map<std::string_view, const Block*> blocks;
  for (const Block& block : file.blocks()) blocks.emplace(block.name, &block);
  if (!blocks.contains("global") || !blocks["global"]->find("rlnTomoName")) {
    throw Error(path + " is not a table of tomograms: it has no block data_global with rlnTomoName");
  }
  const Block& global = *blocks["global"];

  series_.resize(global.row_count);
  std::vector<TiltSources> sources(series_.size());
  file.read_rows(global, 1, [&](int /*worker*/, Record& record) {
    if (record.fields.size() > global.labels.size()) record.fail("it has more fields than labels");
    const std::string place = fmt::format("{}, row {}, line {}", path, record.row + 1, record.line);
    if (!record.problem.empty()) throw Error(fmt::format("{}: {}", place, record.problem));
    const Values row{global, record};
    Series& series = series_[record.row];
    series.name = row.text("rlnTomoName");
    series.place = fmt::format("{}, series {}", place, quote(series.name));
    if (!by_name_.emplace(series.name, record.row).second) throw Error(series.place + ": it is listed twice");
    sources[record.row] = read_series(row, series);
    const int hand = builder.options.tilts.hand;
    series.hand = hand != 0 ? hand : row.real("rlnTomoHand");
    if (std::abs(series.hand) != 1) record.fail(fmt::format("rlnTomoHand is {}, and must be 1 or -1", series.hand));
    if (!record.problem.empty()) series.problem = fmt::format("{}: {}", series.place, record.problem);
  });

  parallel_for(static_cast<int>(series_.size()), builder.threads(), [&](int index, int /*worker*/) {
    Series& series = series_[index];
    const auto own = blocks.find(series.name);
    try {
      if (series.problem.empty()) {
        find_tilts(paths_, file, own == blocks.end() ? nullptr : own->second, sources[index], series);
      }
    } catch (const Error& error) {
      if (series.problem.empty()) series.problem = fmt::format("{}: {}", series.place, error.what());
    }
  });
  for (const Series& series : series_) {
    if (!series.tilts_file.empty() && series.tilts_file != path) builder.set.input_files.push_back(series.tilts_file);
  }
}

const Series* Tomograms::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &series_[found->second];
}

bool Tomograms::has_images() const {
  return std::ranges::any_of(series_, [&](const Series& one) {
    if (!one.problem.empty() || one.is_from_warp()) return false;
    const std::string& name = one.tilts.front().file;
    return !name.empty() && paths_.find(name);
  });
}

void Tomograms::open_images(SetBuilder& builder, const std::vector<bool>& used) {
  std::vector<Series*> series;
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (used[i] && series_[i].problem.empty()) series.push_back(&series_[i]);
  }
  std::map<std::string, std::uint32_t> places;
  for (const Series* one : series) {
    for (const Tilt& tilt : one->tilts) places.emplace(tilt.file, 0);
  }
  std::vector<io::Stack>& stacks = builder.set.stacks;
  for (auto& [name, place] : places) {
    place = static_cast<std::uint32_t>(stacks.size());
    stacks.push_back({.path = name});
  }
  std::vector<std::string> problems(stacks.size());
  parallel_for(static_cast<int>(stacks.size()), builder.threads(), [&](int index, int /*worker*/) {
    try {
      stacks[index] = open_file(paths_, stacks[index].path);
    } catch (const Error& error) {
      problems[index] = error.what();
    }
  });
  for (const io::Stack& stack : stacks) builder.set.input_files.push_back(stack.path);

  for (Series* one : series) {
    if (one->is_from_warp()) {
      one->problem = one->place + ": its matrices have no translation, as in Warp's exports, so particles cannot be " +
                     "cut out of its tilt images: export them as 2-D stacks";
    }
    for (std::size_t i = 0; i < one->tilts.size() && one->problem.empty(); ++i) {
      Tilt& tilt = one->tilts[i];
      const std::uint32_t place = places[tilt.file];
      const io::Stack& stack = stacks[place];
      const std::string problem = problems[place].empty() ? wrong_slice(*one, tilt, stack) : problems[place];
      if (!problem.empty()) one->problem = fmt::format("{}: {}", one->place_of(i), problem);
      tilt.image = {place, tilt.slice == kWholeFile ? 0 : tilt.slice};
      tilt.image_px = {1.0 * stack.tilt_width_px, 1.0 * stack.tilt_height_px};
    }
  }
}

}  // namespace recfourier::metadata::tomography

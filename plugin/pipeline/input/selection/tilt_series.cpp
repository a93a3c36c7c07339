#include "plugin/pipeline/input/selection/tilt_series.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;

constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

/// What tells particles apart: the first image, and the first and last squares. In one tilt alone two can coincide.
using Identity = std::tuple<io::ImageRef, std::array<std::uint16_t, 2>, std::array<std::uint16_t, 2>>;

/// Gives each particle an image number, by which it is put in a half if the table has no split. The numbers do not
/// depend on the rows' order, and rows that stand for one particle, as after a symmetry expansion, share theirs.
void number_images(ProjectionSet& whole, const std::vector<Identity>& identities) {
  std::map<Identity, std::uint32_t> numbers;
  for (const Identity& identity : identities) numbers.emplace(identity, 0);
  std::uint32_t next = 0;
  for (auto& entry : numbers) entry.second = next++;
  for (const Identity& identity : identities) whole.images.push_back({0, numbers[identity]});
  whole.stacks = {io::Stack{.path = "particles", .count = next}};
}

/// Two picks of one particle are compared by their poses, and need not share their first tilts. Both nearly always
/// have the tilt that was taken first.
void take_least_exposed_pose(Particle& whole, const Particle& image) {
  const auto exposure = [](const Particle& p) { return std::pair(p.dose_per_angstrom2, p.ctf.bfactor_angstrom2); };
  if (exposure(image) < exposure(whole)) {
    whole.angles = image.angles;
    whole.ctf = image.ctf;
    whole.dose_per_angstrom2 = image.dose_per_angstrom2;
  }
  // A tilt's shifts are not in the axes of its pick, which has the origin applied.
  whole.shift_x_px = whole.shift_y_px = 0;
}

/// The set with each particle's first image alone, in the table's order. `places` receives each particle's position
/// in it, by RowInfo::particle_row.
ProjectionSet whole_particles(ProjectionSet& set, std::vector<std::uint32_t>& places) {
  // The long lists step aside while the rest is copied.
  std::vector<Particle> particles = std::exchange(set.particles, {});
  std::vector<io::ImageRef> images = std::exchange(set.images, {});
  std::vector<metadata::RowInfo> rows = std::exchange(set.rows, {});
  std::vector<std::uint32_t> micrograph_of = std::exchange(set.micrograph_of, {});
  ProjectionSet whole = set;
  set.micrograph_of = std::move(micrograph_of);

  places.assign(set.row_count + 1, kNone);
  for (std::size_t id = rows.size(); id-- > 0;) places[rows[id].particle_row] = static_cast<std::uint32_t>(id);
  std::vector<Identity> identities;
  for (std::uint32_t& place : places) {
    if (place == kNone) continue;
    const std::uint32_t id = std::exchange(place, static_cast<std::uint32_t>(whole.rows.size()));
    whole.particles.emplace_back(particles[id]).id = place;
    identities.emplace_back(images[id], rows[id].corner_px, rows[id].corner_px);
    whole.rows.emplace_back(rows[id]).particle_row = 0;
  }
  std::vector<bool> is_met(whole.rows.size());
  for (std::size_t id = 0; id < rows.size(); ++id) {
    const std::uint32_t place = places[rows[id].particle_row];
    std::get<2>(identities[place]) = rows[id].corner_px;
    if (is_met[place]) take_least_exposed_pose(whole.particles[place], particles[id]);
    is_met[place] = true;
  }
  number_images(whole, identities);
  set.particles = std::move(particles);
  set.images = std::move(images);
  set.rows = std::move(rows);
  return whole;
}

}  // namespace

Settings settings_for_tilts(Settings settings, const ProjectionSet& set) {
  if (set.tilts.series == 0) return settings;
  if (settings.phase_flipped) {
    throw UsageError("--phaseFlipped cannot be used on a tomography project, whose images keep their phases");
  }
  settings.ctf = CtfMode::weighted;
  if (set.tilts.map_box == 0) return settings;
  if (settings.box > set.tilts.map_box) {
    throw UsageError(fmt::format("--box {} is larger than --particle_box {}", settings.box, set.tilts.map_box));
  }
  if (settings.box == 0) settings.box = set.tilts.map_box;
  return settings;
}

Selection select_whole_particles(ProjectionSet& set, const Options& options, bool keep_filaments) {
  std::vector<std::uint32_t> places;
  ProjectionSet whole = whole_particles(set, places);
  Selection selection = select_particles(whole, options, keep_filaments);
  std::vector<std::uint32_t> sums(whole.rows.size(), kNone);
  for (const Particle& particle : selection.particles) sums[particle.id] = particle.sum;

  selection.particles = std::exchange(set.particles, {});
  for (Particle& image : selection.particles) image.sum = sums[places[set.rows[image.id].particle_row]];
  std::erase_if(selection.particles, [](const Particle& image) { return image.sum == kNone || image.weight == 0; });
  return selection;
}

void check_method_for_tilts(const ProjectionSet& set, const Options& options, Observer& observer) {
  if (options.method != Method::xmipp || tilt_image_bytes(set) == 0) return;
  options.allowed.raise({Check::images,
                         "--method xmipp keeps the background level of the tilt images, which spoils the map unless it "
                         "is 0: use --method least_squares"},
                        observer);
}

Facts tilt_facts(const ProjectionSet& set) {
  if (!set.has_tilts()) return {};
  const metadata::TiltCounts& counts = set.tilts;
  std::string text = fmt::format("{} of {}", counted(set.rows.size(), "image"), counted(counts.particles, "particle"));
  if (counts.series > 0) {
    text += fmt::format(" in {} series; {} {} some tilts", counts.series, counted(counts.leaving_particles, "particle"),
                        counts.leaving_particles == 1 ? "leaves" : "leave");
  }
  if (counts.limited_images > 0) {
    text += fmt::format("; without {} beyond --max_tilt or --max_dose", counted(counts.limited_images, "image"));
  }
  return {{"Tilts", text}};
}

std::size_t tilt_image_bytes(const ProjectionSet& set) {
  std::size_t bytes = 0;
  for (const io::Stack& stack : set.stacks) {
    if (stack.tilt_width_px > 0) bytes = std::max<std::size_t>(bytes, stack.stride_bytes);
  }
  return bytes;
}

std::optional<CutOut> TiltPixels::place(const Particle& particle) const {
  const io::ImageRef image = set_.images[particle.id];
  const io::Stack& stack = set_.stacks[image.stack];
  if (stack.tilt_width_px == 0) return std::nullopt;
  const auto [x_px, y_px] = set_.rows[particle.id].corner_px;
  return CutOut{std::uint64_t{image.stack} << 32U | image.image, stack.tilt_width_px, stack.tilt_height_px, x_px, y_px};
}

void TiltPixels::read(std::span<const Particle> particles, std::byte* out) const {
  for (const Particle& particle : particles) {
    const io::ImageRef image = set_.images[particle.id];
    const auto [x_px, y_px] = set_.rows[particle.id].corner_px;
    const int box_px = plan_.optics()[particle.optics].box_px;
    reader_.cut(image, x_px, y_px, box_px, out);
    out += bytes_per_pixel(set_.stacks[image.stack].format.type) * box_px * box_px;
  }
}

CutOuts TiltPixels::cut_outs() const {
  if (tilt_image_bytes(set_) == 0) return {};
  return {[this](const Particle& particle) { return place(particle); },
          [this](const Particle& particle, std::size_t first_byte, std::span<std::byte> out) {
            reader_.read(set_.images[particle.id], first_byte, out);
          }};
}

}  // namespace recfourier

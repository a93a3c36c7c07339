#include "plugin/pipeline/trial/drawing.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "plugin/pipeline/input/selection/half_split.hpp"
#include "plugin/pipeline/stage_options.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;

struct Ticket {
  std::uint64_t lot;
  const Particle* particle;
};

/// Rows of one image have the same lot. Squares that lie in one strip of a tilt image have neighbouring lots, so that
/// the strip is read once.
std::uint64_t lot_of(const ProjectionSet& set, const Particle& particle) {
  constexpr unsigned kStripPx = 512;
  const io::ImageRef image = set.images[particle.id];
  const auto [x_px, y_px] = set.rows[particle.id].corner_px;
  const std::uint64_t strip = mix(mix(std::uint64_t{image.stack} << 32U | image.image) + y_px / kStripPx);
  return strip >> 24U << 24U | mix(strip + (std::uint64_t{y_px} << 16U | x_px)) >> 40U;
}

/// Of the rows of one image, that of the highest weight comes first.
bool comes_first(const Ticket& a, const Ticket& b) {
  if (a.lot != b.lot) return a.lot < b.lot;
  const auto rest = [](const Particle& p) {
    const auto digits = [](float angle_deg) { return static_cast<std::uint64_t>(std::abs(angle_deg) * 1e3); };
    // Taking the lowest angles would confine the views of an expanded table.
    return std::tuple{-p.weight,        mix(digits(p.angles.rot_deg) + (digits(p.angles.psi_deg) << 32U)),
                      p.angles.rot_deg, p.angles.tilt_deg,
                      p.angles.psi_deg, p.shift_x_px,
                      p.shift_y_px};
  };
  return rest(*a.particle) < rest(*b.particle);
}

/// The first `most` of different lots, in order.
void keep_first(std::vector<Ticket>& tickets, std::size_t most) {
  std::size_t distinct = 0;
  for (std::size_t sorted = 0; sorted < tickets.size() && distinct < most;) {
    const std::size_t end = std::min(tickets.size(), std::max(most, 4 * sorted));
    const auto first = tickets.begin() + static_cast<std::ptrdiff_t>(sorted);
    const auto last = tickets.begin() + static_cast<std::ptrdiff_t>(end);
    std::nth_element(first, last, tickets.end(), comes_first);
    std::sort(first, last, comes_first);
    for (; sorted < end; ++sorted) {
      if (distinct == 0 || tickets[sorted].lot != tickets[distinct - 1].lot) tickets[distinct++] = tickets[sorted];
    }
  }
  tickets.resize(std::min(distinct, most));
}

/// The table's own halves if they will do. What shares noise stays together in any case.
class Splitter {
 public:
  Splitter(const ProjectionSet& set, std::span<const Ticket> tickets) : set_(set) {
    std::array<std::size_t, 3> counts{};
    std::map<std::uint32_t, std::uint32_t> half_of_filament;
    bool cuts_filament = false;
    for (const Ticket& ticket : tickets) {
      const metadata::RowInfo& row = set.rows[ticket.particle->id];
      ++counts.at(row.half <= 2 ? row.half : 0);
      if (row.filament != 0)
        cuts_filament |= half_of_filament.try_emplace(row.filament, row.half).first->second != row.half;
      if (row.particle_row == 0) continue;
      std::uint64_t& least = lot_of_particle_.try_emplace(row.particle_row, ticket.lot).first->second;
      least = std::min(least, ticket.lot);
    }
    takes_tables_halves_ = counts[0] == 0 && 5 * std::min(counts[1], counts[2]) > tickets.size() && !cuts_filament;
  }

  int half(const Ticket& ticket) const {
    const metadata::RowInfo& row = set_.rows[ticket.particle->id];
    if (takes_tables_halves_) return static_cast<int>(row.half) - 1;
    if (row.filament != 0) return static_cast<int>(row.filament % 2);
    return static_cast<int>(mix(row.particle_row == 0 ? ticket.lot : lot_of_particle_.at(row.particle_row)) % 2);
  }

 private:
  const ProjectionSet& set_;
  bool takes_tables_halves_ = false;
  std::map<std::uint32_t, std::uint64_t> lot_of_particle_;  ///< The least of its tilts'.
};

}  // namespace

std::size_t table_of(const ProjectionSet& set, const Particle& particle) {
  std::size_t table = 0;
  for (std::size_t row = set.rows[particle.id].row; table + 1 < set.joined.size(); ++table) {
    if (row <= set.joined[table].row_count) break;
    row -= set.joined[table].row_count;
  }
  return table;
}

std::vector<Draw> draw_images(const ProjectionSet& set, const Selection& selection, std::size_t most) {
  const engine::SumLayout& layout = selection.layout;
  std::map<std::pair<std::size_t, std::size_t>, std::vector<Ticket>> piles;
  for (const Particle& particle : selection.particles) {
    piles[{table_of(set, particle), particle.sum / layout.halves}].push_back({lot_of(set, particle), &particle});
  }
  std::vector<Draw> draws;
  for (auto& [key, tickets] : piles) {
    const int class_number = layout.classes.size() > 1 ? layout.classes[key.second] : 0;
    Draw& draw = draws.emplace_back(Draw{key.first, class_number, tickets.size()});
    keep_first(tickets, most);
    const Splitter splitter(set, tickets);
    for (const Ticket& ticket : tickets) draw.entries.push_back({*ticket.particle, splitter.half(ticket)});
  }
  std::ranges::stable_sort(
      draws, [](const Draw& a, const Draw& b) { return a.table != b.table ? a.table < b.table : a.rows > b.rows; });
  return draws;
}

void undo_recentring(std::span<trial::Entry> entries, const Plan& plan, const Options& options) {
  std::optional<metadata::Recentring> back = recentring(options);
  if (!back) return;
  for (double& part : back->point_angstrom) part = -part;
  for (trial::Entry& entry : entries) back->apply(plan.optics()[entry.particle.optics], entry.particle);
}

void PixelReader::operator()(const Particle& particle, std::span<float> pixels) const {
  const io::ImageRef image = set_.images[particle.id];
  const PixelFormat format = set_.stacks[image.stack].format;
  std::vector<std::byte> stored(format == PixelFormat{} ? 0 : pixels.size() * bytes_per_pixel(format.type));
  std::byte* out = stored.empty() ? std::as_writable_bytes(pixels).data() : stored.data();
  if (tilts_.place(particle)) {
    tilts_.read({&particle, 1}, out);
  } else {
    stacks_.read_ahead({&image, 1});  // Else the system would fetch its neighbours too.
    stacks_.read({&image, 1}, out);
  }
  if (!stored.empty()) decode_pixels(out, format, pixels);
}

}  // namespace recfourier

#include "plugin/pipeline/input/selection/duplicates.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace recfourier {
namespace {

/// A box is at most twice as wide as its particle, so neighbours are a quarter of it apart or more.
constexpr double kNearOverWidth = 0.125;
/// Two refinements of one particle agree far better. Two particles do so by chance in 1 pair of 3,500.
constexpr double kSamePoseDeg = 10;
/// More images at one place mean that the coordinates are placeholders.
constexpr std::size_t kMostNeighbours = 8;

/// One image's place, and its rows, of which a symmetry expansion makes several.
struct Spot {
  std::uint64_t place = 0;
  Vector3 picked_angstrom{};
  io::ImageRef image{};
  std::span<const Particle* const> rows{};
};

double distance(const Vector3& a, const Vector3& b) { return std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]); }

class Search {
 public:
  Search(const metadata::ProjectionSet& set, std::span<const Matrix3> operators) : set_(set), operators_(operators) {}

  const metadata::Pick& pick_of(const Particle& particle) const { return set_.picks[set_.rows[particle.id].row - 1]; }

  Spot spot_of(std::span<const Particle* const> rows, io::ImageRef image) const {
    const metadata::Pick& pick = pick_of(*rows.front());
    const double unit = pick.unit_angstrom > 0 ? pick.unit_angstrom : optics_of(*rows.front()).pixel_angstrom;
    return {pick.place, {unit * pick.position[0], unit * pick.position[1], unit * pick.position[2]}, image, rows};
  }

  double near_angstrom(const Spot& spot) const {
    const Optics& optics = optics_of(*spot.rows.front());
    return kNearOverWidth * optics.box_px * optics.pixel_angstrom;
  }

  /// Sub-particles have their parent's coordinates, so there only the shifts tell. Elsewhere the picks will do too,
  /// since their unit may be a guess.
  bool are_near(const Spot& a, const Spot& b) const {
    const double picked = distance(a.picked_angstrom, b.picked_angstrom);
    return (picked > 0 && picked < near_angstrom(a)) || distance(refined(a), refined(b)) < near_angstrom(a);
  }

  bool share_a_pose(const Spot& a, const Spot& b) const {
    const double least_trace = 1 + 2 * std::cos(radians(kSamePoseDeg));
    const Matrix3 inverse = transpose(euler_matrix(b.rows.front()->angles));
    return std::ranges::any_of(a.rows, [&](const Particle* row) {
      const Matrix3 turn = multiply(inverse, euler_matrix(row->angles));
      return std::ranges::any_of(operators_, [&](const Matrix3& g) {
        return dot(turn[0], g[0]) + dot(turn[1], g[1]) + dot(turn[2], g[2]) > least_trace;
      });
    });
  }

 private:
  const Optics& optics_of(const Particle& particle) const { return set_.optics[particle.optics]; }

  Vector3 refined(const Spot& spot) const {
    const Particle& row = *spot.rows.front();
    const double pixel_angstrom = optics_of(row).pixel_angstrom;
    const auto [x, y, z] = spot.picked_angstrom;
    return {x - pixel_angstrom * row.shift_x_px, y - pixel_angstrom * row.shift_y_px, z};
  }

  const metadata::ProjectionSet& set_;
  std::span<const Matrix3> operators_;
};

}  // namespace

std::vector<std::uint32_t> find_duplicates(std::span<const Particle> particles, const metadata::ProjectionSet& set,
                                           std::span<const Matrix3> operators) {
  if (set.picks.empty()) return {};
  const Search search(set, operators);
  std::vector<const Particle*> rows;
  for (const Particle& particle : particles) {
    if (search.pick_of(particle).place != 0 && set.rows[particle.id].filament == 0) rows.push_back(&particle);
  }
  const auto image_of = [&](const Particle* row) { return set.images[row->id]; };
  if (!std::ranges::is_sorted(rows, {}, image_of)) std::ranges::stable_sort(rows, {}, image_of);
  std::vector<Spot> spots;
  for (std::size_t first = 0, end = 0; first < rows.size(); first = end) {
    while (end < rows.size() && image_of(rows[end]) == image_of(rows[first])) ++end;
    spots.push_back(search.spot_of(std::span(rows).subspan(first, end - first), image_of(rows[first])));
  }
  std::ranges::sort(spots, [](const Spot& a, const Spot& b) {
    return std::tie(a.place, a.picked_angstrom[0], a.image) < std::tie(b.place, b.picked_angstrom[0], b.image);
  });

  std::vector<bool> is_repeat(spots.size());
  std::vector<std::size_t> near;
  for (std::size_t i = 0; i < spots.size(); ++i) {
    const Spot& own = spots[i];
    // Shifts can bring two picks together from twice as far.
    const auto is_in_reach = [&](std::size_t j) {
      return j < spots.size() && spots[j].place == own.place &&
             std::abs(spots[j].picked_angstrom[0] - own.picked_angstrom[0]) < 3 * search.near_angstrom(own);
    };
    near.clear();
    std::size_t tried = 0;
    for (const int step : {-1, 1}) {
      for (std::size_t j = i + step; is_in_reach(j) && near.size() <= kMostNeighbours && ++tried < 1000; j += step) {
        if (search.are_near(own, spots[j])) near.push_back(j);
      }
    }
    // The later image goes.
    is_repeat[i] = near.size() <= kMostNeighbours && std::ranges::any_of(near, [&](std::size_t j) {
                     return spots[j].image < own.image && search.share_a_pose(spots[j], own);
                   });
  }
  std::vector<std::uint32_t> ids;
  for (std::size_t i = 0; i < spots.size(); ++i) {
    if (!is_repeat[i]) continue;
    for (const Particle* row : spots[i].rows) ids.push_back(row->id);
  }
  std::ranges::sort(ids);
  return ids;
}

}  // namespace recfourier

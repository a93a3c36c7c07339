#include "analysis/anisotropy.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <random>
#include <utility>

namespace recfourier::analysis {
namespace {

constexpr int kCones = 1536;
constexpr double kConeRad = radians(20);
constexpr double kConeCosine = 0.93969262078590838;
constexpr double kConeShare = 1 - kConeCosine;  // Of all directions.
constexpr int kMostWorkers = 16;

/// Evenly spread over z > 0, on a Fibonacci spiral.
std::vector<Vector3> hemisphere(int count) {
  std::vector<Vector3> axes(count);
  for (int i = 0; i < count; ++i) {
    const double z = (i + 0.5) / count;
    const double azimuth = i * std::numbers::pi * (3 - std::sqrt(5));
    axes[i] = {std::sqrt(1 - z * z) * std::cos(azimuth), std::sqrt(1 - z * z) * std::sin(azimuth), z};
  }
  return axes;
}

/// Directions, up to their sign, in the cells of three faces of a cube. Most cones hold all of a cell or none of it,
/// so a voxel is tested against only the few whose rim crosses its cell. The sums are still exact.
class ConeCells {
 public:
  static constexpr int kSide = 32;
  static constexpr int kCount = 3 * kSide * kSide;
  static constexpr int kLanes = 4;
  using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

  /// Axes that are tested together. Unused lanes are 0, and so hold no voxel.
  struct Rim {
    Lanes x{}, y{}, z{};
    std::array<int, kLanes> cone{};
  };
  struct Cell {
    std::vector<int> within;  ///< The cones that hold all of it.
    std::vector<Rim> rims;
    std::size_t first_rim = 0;  ///< Among those of all cells.
  };

  ConeCells(std::span<const Vector3> axes, int threads) : cells_(kCount) {
    parallel_for(kCount, threads, [&](int index, int /*worker*/) { cells_[index] = make_cell(index, axes); });
    for (Cell& cell : cells_) cell.first_rim = std::exchange(rim_count_, rim_count_ + cell.rims.size());
  }

  const Cell& operator[](int index) const { return cells_[index]; }
  std::size_t rim_count() const { return rim_count_; }

  static int index_of(const std::array<float, 3>& k) {
    int face = std::abs(k[1]) > std::abs(k[0]) ? 1 : 0;
    if (std::abs(k[2]) > std::abs(k[face])) face = 2;
    const float scale = kSide / 2.0F / k[face];
    const auto step = [&](int axis) {
      return std::min(static_cast<int>(k[axis % 3] * scale + kSide / 2.0F), kSide - 1);
    };
    return (face * kSide + step(face + 1)) * kSide + step(face + 2);
  }

 private:
  static Cell make_cell(int index, std::span<const Vector3> axes) {
    const auto point = [index](double along_u, double along_v) {
      const int face = index / (kSide * kSide);
      const int column = index / kSide % kSide;
      const double u = 2 * (column + along_u) / kSide - 1;
      const double v = 2 * (index % kSide + along_v) / kSide - 1;
      Vector3 unit{};
      unit[face] = 1 / std::sqrt(1 + u * u + v * v);
      unit[(face + 1) % 3] = u * unit[face];
      unit[(face + 2) % 3] = v * unit[face];
      return unit;
    };
    const Vector3 centre = point(0.5, 0.5);
    const double radius_rad = 1e-5 + std::acos(std::min({dot(centre, point(0, 0)), dot(centre, point(0, 1)),
                                                         dot(centre, point(1, 0)), dot(centre, point(1, 1))}));
    const double inner = std::cos(kConeRad - radius_rad);
    const double outer = std::cos(kConeRad + radius_rad);
    Cell cell;
    int lane = 0;
    for (int cone = 0; cone < std::ssize(axes); ++cone) {
      const double cosine = std::abs(dot(centre, axes[cone]));
      if (cosine >= inner) cell.within.push_back(cone);
      if (cosine >= inner || cosine < outer) continue;
      Rim& rim = lane == 0 ? cell.rims.emplace_back() : cell.rims.back();
      rim.x[lane] = static_cast<float>(axes[cone][0]);
      rim.y[lane] = static_cast<float>(axes[cone][1]);
      rim.z[lane] = static_cast<float>(axes[cone][2]);
      rim.cone[lane] = cone;
      lane = (lane + 1) % kLanes;
    }
    return cell;
  }

  std::vector<Cell> cells_;
  std::size_t rim_count_ = 0;
};

/// The sums of one shell in every cone.
class ConeSums {
 public:
  explicit ConeSums(const ConeCells& cells) : cells_(&cells), whole_(ConeCells::kCount), rims_(cells.rim_count()) {}

  void add(const std::array<float, 3>& k, const CrossPower& terms) {
    const int index = ConeCells::index_of(k);
    whole_[index].add(terms);
    const auto least_sq = static_cast<float>(kConeCosine * kConeCosine * (k[0] * k[0] + k[1] * k[1] + k[2] * k[2]));
    const auto [x, y, z] = k;
    const Lanes cross = Lanes{} + static_cast<float>(terms.cross);
    const Lanes power_a = Lanes{} + static_cast<float>(terms.power_a);
    const Lanes power_b = Lanes{} + static_cast<float>(terms.power_b);
    const ConeCells::Cell& cell = (*cells_)[index];
    RimSums* sums = rims_.data() + cell.first_rim;
    for (const ConeCells::Rim& rim : cell.rims) {
      const Lanes along = rim.x * x + rim.y * y + rim.z * z;
      const auto inside = along * along >= least_sq;
      sums->cross += inside ? cross : Lanes{};
      sums->power_a += inside ? power_a : Lanes{};
      sums->power_b += inside ? power_b : Lanes{};
      ++sums;
    }
  }

  /// Each cone's sums. It leaves its own empty.
  std::vector<CrossPower> take() {
    std::vector<CrossPower> cones(kCones);
    for (int index = 0; index < ConeCells::kCount; ++index) {
      const CrossPower whole = std::exchange(whole_[index], {});
      if (whole.power_a == 0 && whole.power_b == 0) continue;
      const ConeCells::Cell& cell = (*cells_)[index];
      for (const int cone : cell.within) cones[cone].add(whole);
      for (std::size_t i = 0; i < cell.rims.size(); ++i) {
        const RimSums sums = std::exchange(rims_[cell.first_rim + i], {});
        for (int lane = 0; lane < ConeCells::kLanes; ++lane) {
          cones[cell.rims[i].cone[lane]].add({sums.cross[lane], sums.power_a[lane], sums.power_b[lane]});
        }
      }
    }
    return cones;
  }

 private:
  using Lanes = ConeCells::Lanes;
  struct RimSums {
    Lanes cross{}, power_a{}, power_b{};
  };
  const ConeCells* cells_;
  std::vector<CrossPower> whole_;
  std::vector<RimSums> rims_;
};

std::vector<CrossPower> shell_in_cones(const Spectrum& a, const Spectrum& b, int shell, const CrossPower& whole,
                                       ConeSums& sums) {
  if (whole.power_a == 0 || whole.power_b == 0) return std::vector(kCones, CrossPower{0, 1, 1});
  const Grid grid{a.box()};
  // Relative to the shell's power, the terms suit single precision on any grey scale.
  const double scale_a = 1 / std::sqrt(whole.power_a);
  const double scale_b = 1 / std::sqrt(whole.power_b);
  const int top = std::min(shell, grid.reach());
  std::vector<std::pair<std::array<float, 3>, std::array<Complex, 2>>> ring;
  for (int kz = -shell; kz <= top; ++kz) {
    // Gathered first, so that the reads, which all miss the cache, overlap.
    ring.clear();
    for (int ky = -shell; ky <= top; ++ky) {
      const int most_x_sq = shell * (shell + 1) - ky * ky - kz * kz;
      if (most_x_sq < 0) continue;
      const Complex* row_a = a.row(grid.wrap(ky), grid.wrap(kz));
      const Complex* row_b = b.row(grid.wrap(ky), grid.wrap(kz));
      for (int kx = static_cast<int>(std::sqrt(most_x_sq)); kx >= 0 && kx * kx > most_x_sq - 2 * shell; --kx) {
        ring.push_back(
            {{static_cast<float>(kx), static_cast<float>(ky), static_cast<float>(kz)}, {row_a[kx], row_b[kx]}});
      }
    }
    for (const auto& [k, values] : ring) {
      CrossPower terms;
      terms.add(cross_power(scale_a * std::complex<double>(values[0]), scale_b * std::complex<double>(values[1])),
                k[0] == 0 || 2 * static_cast<int>(k[0]) == grid.size ? 1 : 2);
      sums.add(k, terms);
    }
  }
  return sums.take();
}

/// A cone's part of one shell.
struct ConeShell {
  double fsc = kHalfMapThreshold;
  // Against the mean of all cones, and weighted by the number of independent values.
  double weight = 0;
  double less_fsc = 0;
  double more_noise = 0;
};

/// From n values, atanh of a correlation has the variance 1 / n, and the logarithm of a power has 2 / n.
std::vector<ConeShell> compare_cones(const std::vector<CrossPower>& cones, double values) {
  // Beyond 0.9 a map is resolved in any direction, so differences there are passed over.
  const auto fisher = [](const CrossPower& sums) { return std::atanh(std::clamp(sums.correlation(), -0.9, 0.9)); };
  const auto noise = [](const CrossPower& sums) {
    return std::max(sums.power_a + sums.power_b - 2 * sums.cross, 1e-9);
  };
  CrossPower typical;
  for (const CrossPower& cone : cones) typical.add(cone, 1.0 / kCones);
  const double typical_fisher = fisher(typical);
  std::vector<ConeShell> parts(kCones);
  std::ranges::transform(cones, parts.begin(), [&](const CrossPower& own) -> ConeShell {
    if (own.power_a + own.power_b == 0) return {};
    return {own.correlation(), values, values * (typical_fisher - fisher(own)),
            values * std::log(noise(own) / noise(typical))};
  });
  return parts;
}

/// A cone's curve, as far as it has been followed. It ends where the running sum of i · (FSC(i) - 0.143) peaks, and not
/// at its first dip: a cone holds few voxels of the first shells, and real data dip at the CTF's zeros.
struct Trace {
  int end = 0;
  double crossing_shell = 0;
  double area = 0;  ///< Σ i² · FSC(i) up to the end.
  double excess = 0;
  double peak = 0;
  double running_area = 0;
  double last_fsc = 1;
  // Sums of ConeShell's.
  double weight = 0;
  double less_fsc = 0;
  double more_noise = 0;

  void compare(const ConeShell& part) {
    weight += part.weight;
    less_fsc += part.less_fsc;
    more_noise += part.more_noise;
  }
  double score() const {
    return weight > 0 ? std::max(less_fsc, more_noise / std::numbers::sqrt2) / std::sqrt(weight) : 0;
  }

  void step(int shell, double fsc) {
    excess += shell * (fsc - kHalfMapThreshold);
    running_area += 1.0 * shell * shell * fsc;
    if (excess > peak) {
      peak = excess;
      crossing_shell = end = shell;
      area = running_area;
    } else if (shell == end + 1 && last_fsc > fsc) {
      crossing_shell += std::clamp((last_fsc - kHalfMapThreshold) / (last_fsc - fsc), 0.0, 1.0);
    }
    last_fsc = fsc;
  }
};

/// `shares[s]` is the share of directions that s views sample.
double scf_of(std::span<const double> shares) {
  double mean = 0;
  double inverse = 0;
  for (int count = 1; count < std::ssize(shares); ++count) {
    mean += count * shares[count];
    inverse += shares[count] / count;
  }
  return mean > 0 ? (1 - shares[0]) / (mean * (inverse + shares[0] / 2)) : 0;
}

}  // namespace

ConicalFsc conical_fsc(const Spectrum& a, const Spectrum& b, std::span<const CrossPower> shells,
                       double independent_share, int threads) {
  const std::vector<Vector3> axes = hemisphere(kCones);
  const ConeCells cells(axes, threads);
  const int workers = std::min(threads, kMostWorkers);
  std::vector<std::optional<ConeSums>> sums(workers);
  const auto end = static_cast<int>(shells.size());
  Trace whole;
  for (int shell = 1; shell < end; ++shell) whole.step(shell, shells[shell].correlation());
  const int last_resolved = whole.end;

  std::vector<Trace> traces(kCones);
  // The outer shells are most of the work, and a cone that has been falling for this long does not recover.
  const auto needed_end = [&] {
    return std::min(std::max(last_resolved, std::ranges::max(traces, {}, &Trace::end).end) + 9, end);
  };
  for (int first = 1, batch_end = 0; first < needed_end(); first = batch_end) {
    // Those that are sure to be needed, and at least one for each worker.
    batch_end = std::min(std::max(needed_end(), first + workers), end);
    std::vector<std::vector<ConeShell>> batch(batch_end - first);
    parallel_for(batch_end - first, workers, [&](int i, int worker) {
      if (!sums[worker]) sums[worker].emplace(cells);
      const int shell = batch_end - 1 - i;  // The largest first, so that the workers end together.
      batch[shell - first] = compare_cones(shell_in_cones(a, b, shell, shells[shell], *sums[worker]),
                                           4 * std::numbers::pi * shell * shell * kConeShare * independent_share);
    });
    for (int shell = first; shell < batch_end && shell < needed_end(); ++shell) {
      for (int cone = 0; cone < kCones; ++cone) {
        traces[cone].step(shell, batch[shell - first][cone].fsc);
        if (shell <= last_resolved) traces[cone].compare(batch[shell - first][cone]);
      }
    }
  }

  ConicalFsc result;
  for (int cone = 0; cone < kCones; ++cone) result.cones.push_back({axes[cone], traces[cone].crossing_shell});
  const auto [least, greatest] = std::ranges::minmax(traces, {}, &Trace::area);
  result.cfar = greatest.area > 0 ? std::max(least.area, 0.0) / greatest.area : 0;
  result.significance = std::ranges::max(traces, {}, &Trace::score).score();
  return result;
}

std::size_t conical_fsc_bytes(int box, int threads) {
  return ((8U + 2U * std::min(threads, kMostWorkers)) << 20U) + sizeof(ConeShell) * kCones * (box / 2);
}

double telling_radius(const Views& views) {
  return std::clamp(std::floor(static_cast<double>(views.directions.size() * views.operators.size()) / 20), 5.0,
                    kScfRadius);
}

Sampling sampling_compensation(const Views& views, double radius_voxels, int threads) {
  constexpr int kDirections = 5000;
  const auto half_thickness = static_cast<float>(1 / (2 * radius_voxels));  // Of a central section.
  constexpr std::size_t kMostParticles = 10'000;
  constexpr std::size_t kMostViews = 600'000;

  std::vector<Vector3> chosen;
  std::ranges::sample(
      views.directions, std::back_inserter(chosen),
      static_cast<std::ptrdiff_t>(std::clamp<std::size_t>(kMostViews / views.operators.size(), 1, kMostParticles)),
      std::mt19937_64(1));  // NOLINT(cert-msc32-c, cert-msc51-cpp): the same input gives the same bits.
  std::array<std::vector<float>, 3> all;
  for (const Matrix3& rotation : views.operators) {
    for (const Vector3& direction : chosen) {
      const Vector3 copy = multiply(rotation, direction);
      for (int axis = 0; axis < 3; ++axis) all[axis].push_back(static_cast<float>(copy[axis]));
    }
  }

  const std::vector<Vector3> directions = hemisphere(kDirections);
  const auto count = static_cast<int>(all[0].size());
  std::vector<int> hits(kDirections);
  parallel_for(kDirections, threads, [&](int index, int /*worker*/) {
    const auto x = static_cast<float>(directions[index][0]);
    const auto y = static_cast<float>(directions[index][1]);
    const auto z = static_cast<float>(directions[index][2]);
    int sum = 0;
    for (int i = 0; i < count; ++i)
      sum += int{std::abs(all[0][i] * x + all[1][i] * y + all[2][i] * z) < half_thickness};
    hits[index] = sum;
  });
  std::vector<double> shares(count + 1);
  for (const int sum : hits) shares[sum] += 1.0 / kDirections;

  // An even view samples a direction with the probability half_thickness, so the counts are binomial.
  std::vector<double> even(count + 1);
  double logarithm = count * std::log1p(-half_thickness);
  for (int sum = 0; sum <= count; ++sum) {
    even[sum] = std::exp(logarithm);
    logarithm += std::log((count - sum) / (sum + 1.0) * half_thickness / (1 - half_thickness));
  }
  return {radius_voxels, scf_of(shares), scf_of(even), chosen.size()};
}

}  // namespace recfourier::analysis

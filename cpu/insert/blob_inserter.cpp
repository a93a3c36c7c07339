#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <vector>

#include "cpu/insert/bricks.hpp"
#include "cpu/insert/inserter.hpp"
#include "cpu/parallel.hpp"

namespace recfourier::cpu {
namespace {

/// Covers the rounding of positions on the largest grid.
constexpr float kSlackVoxels = 0.005F;

using Direction = std::array<double, 3>;

Direction cross(const float* a, const float* b) {
  const auto term = [&](int i, int j) { return static_cast<double>(a[i]) * b[j] - static_cast<double>(a[j]) * b[i]; };
  return {term(1, 2), term(2, 0), term(0, 1)};
}

/// Inverts k → (u·k, v·k, n·k). A `sign` of -1 gives the Hermitian mirror image.
Placement place(const Slice& slice, const Spectrum& spectrum, float blob_scale, float sign) {
  const Direction x = cross(slice.v, slice.n);
  const Direction y = cross(slice.n, slice.u);
  const Direction z = cross(slice.u, slice.v);
  const double scale = sign / (slice.u[0] * x[0] + slice.u[1] * x[1] + slice.u[2] * x[2]);
  const float weight = blob_scale * slice.weight;
  Placement result{spectrum,        weight,          sign * weight,  {}, {}, slice.curvature != 0, {},
                   slice.metric_xx, slice.metric_xy, slice.metric_yy};
  for (int axis = 0; axis < 3; ++axis) {
    result.along_x[axis] = static_cast<float>(scale * x[axis]);
    result.along_y[axis] = static_cast<float>(scale * y[axis]);
    result.bend[axis] = static_cast<float>(scale * z[axis] * slice.curvature);
  }
  return result;
}

/// How far a tile's samples can be from its centre.
struct Spread {
  Spread(const Placement& placement, const Tiles& tiles) {
    const auto largest_p = static_cast<float>(tiles.half_rows * kTileEdge * tiles.row_step + 1);
    const auto [x, y] = tile_centre(tiles.row_step);
    const float slope = 2 * largest_p * (placement.metric_xx + std::abs(placement.metric_xy) + placement.metric_yy);
    for (int axis = 0; axis < 3; ++axis) {
      voxels[axis] = x * std::abs(placement.along_x[axis]) + y * std::abs(placement.along_y[axis]) +
                     y * std::abs(placement.bend[axis]) * slope + kSlackVoxels;
    }
    whole_tiles = largest() <= kMostSpreadVoxels;
    if (!whole_tiles) voxels.fill(kSlackVoxels);
  }
  float largest() const { return std::max({voxels[0], voxels[1], voxels[2]}); }

  std::array<float, 3> voxels{};
  bool whole_tiles;
};

/// Bricks above one another, which one worker fills from the lowest up. It drains the planes that they share only once.
struct Tower {
  int lowest;
  int highest;
  std::size_t visits;
  int round;  ///< Towers of one round do not touch, and so seldom wait for each other.
};

/// Of the bricks that have visits, round by round. The busiest bricks come first, so that none holds up the end.
std::vector<Tower> order_towers(const BrickGrid& grid, const std::vector<std::size_t>& starts) {
  // A taller tower saves little more, and many workers need many towers. Their number must not change the bits.
  constexpr std::size_t kUsualHeight = 12;
  const std::size_t busy_visits = starts.back() / 256;
  const std::size_t usual_visits = 2 * starts.back() / grid.count();  // The sphere fills half of the bricks.
  const std::size_t most_visits = std::min(busy_visits, kUsualHeight * usual_visits);
  std::vector<Tower> towers;
  for (int foot = 0; foot < grid.per_layer(); ++foot) {
    for (int brick = foot; brick < grid.count(); brick += grid.per_layer()) {
      const std::size_t visits = starts[brick + 1] - starts[brick];
      if (visits == 0) continue;
      const bool on_top = !towers.empty() && towers.back().highest + grid.per_layer() == brick;
      if (!on_top || towers.back().visits + visits > most_visits) {
        const bool later = on_top && towers.back().round < BrickGrid::kColours;
        towers.push_back({brick, brick, 0, grid.colour(brick) + (later ? BrickGrid::kColours : 0)});
      }
      towers.back().highest = brick;
      towers.back().visits += visits;
    }
  }
  std::ranges::stable_sort(towers, {}, [&](const Tower& tower) {
    return tower.visits > busy_visits ? -static_cast<std::ptrdiff_t>(tower.visits) : tower.round;
  });
  return towers;
}

class BlobInserter final : public Inserter {
 public:
  BlobInserter(const Plan& plan, const Kernels& kernels, int workers)
      : kernels_(kernels), window_(plan.blob()), workers_(workers) {}

  void insert(std::span<const Slice> slices, const SpectrumStore& spectra, const SumsView& sums) override {
    float spread_voxels = usual_spread_voxels(spectra.tiles().row_step);
    placements_.clear();
    for (const Slice& slice : slices) {
      for (const float sign : {1.0F, -1.0F})
        placements_.push_back(place(slice, spectra.spectrum(slice.spectrum), window_.scale(), sign));
      spread_voxels = std::max(spread_voxels, Spread(placements_.back(), spectra.tiles()).largest());
    }
    const BrickLayout layout(window_.taps(), spread_voxels, kernels_.lanes);
    if (layout.extent() != brick_extent_) {
      bricks_ = Scratch(workers_, layout.worker_floats());
      brick_extent_ = layout.extent();
    }
    const BrickGrid grid(layout, sums.low(), sums.high());
    const std::vector<std::size_t> starts = sort_visits(spectra.tiles(), grid);
    fill_bricks(spectra.tiles(), layout, grid, starts, sums);
  }

 private:
  /// Calls use(brick, visit) for one of `parts` runs of placements, in order.
  template <class Use>
  void for_each_visit(const Tiles& tiles, const BrickGrid& grid, int part, int parts, Use use) const {
    std::vector<int> found(tiles.count + kMaxLanes);
    std::vector<int> bricks(found.size());
    const std::size_t end = placements_.size() * (part + 1) / parts;
    for (auto index = static_cast<std::uint32_t>(placements_.size() * part / parts); index < end; ++index) {
      const Spread spread(placements_[index], tiles);
      const float radius = std::sqrt(window_.view().support_sq);
      const BrickLattice lattice = grid.lattice(
          {spread.voxels[0] + radius, spread.voxels[1] + radius, spread.voxels[2] + radius}, index % 2 == 1);
      const auto visit_all = [&](float dx, float dy, std::uint32_t sample) {
        const int count = kernels_.locate(placements_[index], tiles, dx, dy, lattice, found.data(), bricks.data());
        for (int i = 0; i < count; ++i) use(bricks[i], Visit{index, static_cast<std::uint32_t>(found[i]), sample});
      };
      if (spread.whole_tiles) {
        const auto [x, y] = tile_centre(tiles.row_step);
        visit_all(x, y, kTileSamples);
        continue;
      }
      for (int sample = 0; sample < kTileSamples; ++sample) {
        visit_all(static_cast<float>(sample % kTileEdge), tiles.sample_dy[sample], sample);
      }
    }
  }

  /// A stable counting sort by brick. Returns where each brick's visits start, and where the last end.
  std::vector<std::size_t> sort_visits(const Tiles& tiles, const BrickGrid& grid) {
    std::vector<std::vector<std::size_t>> places(workers_);
    parallel_for(workers_, workers_, [&](int part, int /*worker*/) {
      places[part].resize(grid.count());
      for_each_visit(tiles, grid, part, workers_,
                     [counts = places[part].data()](int brick, Visit) { ++counts[brick]; });
    });
    std::vector<std::size_t> starts{0};
    std::size_t total = 0;
    for (int brick = 0; brick < grid.count(); ++brick) {
      for (std::vector<std::size_t>& place : places) total += std::exchange(place[brick], total);
      starts.push_back(total);
    }
    if (total > visits_.size()) {
      visits_ = {};
      visits_ = claimed_array<Visit>(total + total / 16, workers_);
    }
    parallel_for(workers_, workers_, [&](int part, int /*worker*/) {
      for_each_visit(tiles, grid, part, workers_,
                     [next = places[part].data(), visits = visits_.data()](int brick, Visit visit) {
                       Visit* place = visits + next[brick]++;
                       __builtin_prefetch(place + 16);
                       *place = visit;
                     });
    });
    return starts;
  }

  void fill_bricks(const Tiles& tiles, const BrickLayout& layout, const BrickGrid& grid,
                   const std::vector<std::size_t>& starts, const SumsView& sums) {
    // Towers that overlap add to the sums in the order in which they start, which fixes the bits and needs no lock. A
    // brick waits only for towers that have already started.
    const std::vector<Tower> towers = order_towers(grid, starts);
    const int up = grid.per_layer();
    std::vector<int> turn_of(grid.count(), grid.count());
    for (int turn = 0; turn < std::ssize(towers); ++turn) {
      for (int brick = towers[turn].lowest; brick <= towers[turn].highest; brick += up) turn_of[brick] = turn;
    }

    std::vector<std::atomic<int>> drained(grid.count());
    parallel_for(static_cast<int>(towers.size()), workers_, [&](int turn, int worker) {
      float* voxels = bricks_.of(worker);
      for (int brick = towers[turn].lowest; brick <= towers[turn].highest; brick += up) {
        const Index3 corner = grid.corner(brick);
        kernels_.scatter(layout.shape(), window_.view(), tiles, placements_.data(), visits_.data() + starts[brick],
                         starts[brick + 1] - starts[brick], corner.data(), voxels);
        grid.for_each_neighbour(brick, [&](int other) {
          if (turn_of[other] < turn) drained[other].wait(0);
        });
        Index3 done = layout.extent();
        if (brick < towers[turn].highest) done[2] = layout.core()[2];
        Index3 skip{};
        SumsWindow window = sums.window(corner, done, skip);
        window.mirrored = grid.mirrored_voxels(brick);
        kernels_.drain(layout.shape(), voxels, corner.data(), done[2], skip.data(), window,
                       voxels + layout.brick_floats());
        drained[brick] = 1;
        drained[brick].notify_all();
      }
    });
  }

  const Kernels& kernels_;
  Window window_;
  int workers_;
  std::vector<Placement> placements_;  ///< Each slice, and then its mirror image.
  HostArray<Visit> visits_;
  Index3 brick_extent_{};
  Scratch bricks_;
};

}  // namespace

std::unique_ptr<Inserter> make_blob_inserter(const Plan& plan, const Kernels& kernels, int workers) {
  return std::make_unique<BlobInserter>(plan, kernels, workers);
}

}  // namespace recfourier::cpu

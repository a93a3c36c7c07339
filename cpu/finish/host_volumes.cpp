#include "cpu/finish/host_volumes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/finish/convolution.hpp"
#include "cpu/finish/regrid.hpp"

namespace recfourier::cpu {
namespace {

bool refines(const Plan& plan) { return plan.settings().refine_steps > 0; }

/// One spare block keeps the planes out of each other's cache sets.
std::size_t stack_plane_floats(int size) {
  constexpr std::size_t kBlock = 2 * kMaxLanes;
  return (plane_floats(size, size / 2 + 1) / kBlock | 1) * kBlock;
}

/// The map's layers, or for the normal operator the planes of half of the padded box.
std::size_t transformed_floats(const Plan& plan) {
  const Grid grid = plan.grid();
  return grid.row_length() *
         std::max(2 * layer_part_floats(plan.map_box()), refines(plan) ? stack_plane_floats(grid.size) : 0);
}

std::size_t map_floats(const Plan& plan) {
  return Scratch::aligned(std::size_t{1} * plan.map_box() * plan.map_box() * plan.map_box());
}

/// The slots from this one on are first used when num is spent.
constexpr int kFirstLateSlot = static_cast<int>(Slot::search);

/// T takes half of the place of num, and this many of those slots fit in the rest. New pages would have to be cleared.
int slots_in_num(const Plan& plan) {
  const std::size_t room = plan.grid().voxels() / kMaxLanes * kMaxLanes;
  return static_cast<int>(std::min<std::size_t>(room / map_floats(plan), kSlotCount - kFirstLateSlot));
}

/// On a small grid, waking a thread for each step costs more than it saves.
int useful_workers(const Plan& plan, int workers) {
  return static_cast<int>(std::min<std::size_t>(workers, 1 + plan.grid().voxels() / 40'000));
}

std::size_t worker_floats(const Plan& plan) {
  const int size = plan.grid().size;
  return std::max(transform_scratch_floats(size) + Scratch::aligned(std::size_t{1} * size * size),
                  layer_scratch_floats(size, plan.map_box()));
}

/// A table by shell as the kernels read it.
std::vector<float> shell_table(std::span<const double> values, int size) {
  std::vector<float> table(values.begin(), values.end());
  table.resize(std::max<std::size_t>(table.size(), size) + 2 * kMaxLanes);
  return table;
}

/// Owns the tables of a Divisor's ShellFactor.
struct FloatDivisor {
  FloatDivisor(const Divisor& divisor, const Sums& sums)
      : offset(shell_table(divisor.offset, sums.grid.size)),
        lift(shell_table(divisor.lift, sums.grid.size)),
        factor{.values = sums.den.data(),
               .offset = offset.data(),
               .divides = true,
               .radius_sq = divisor.radius_sq,
               .least_den = static_cast<float>(divisor.least_den),
               .lift = divisor.lift.empty() ? nullptr : lift.data()} {}

  std::vector<float> offset;
  std::vector<float> lift;
  ShellFactor factor;
};

/// Multiplies the centred plane at height z.
void scale_radially(float* plane, int box, int z, const SpaceFactor& factor) {
  std::vector<float> factors(box);
  for (int y = 0; y <= box / 2; ++y) {
    for (int x = 0; x <= box / 2; ++x) {
      const auto value = static_cast<float>(factor.at(x * x + y * y, z));
      factors[box / 2 - x] = value;
      if (box / 2 + x < box) factors[box / 2 + x] = value;
    }
    const auto scale_row = [&](int row) {
      for (int i = 0; i < box; ++i) plane[row * box + i] *= factors[i];
    };
    scale_row(box / 2 - y);
    if (y > 0 && box / 2 + y < box) scale_row(box / 2 + y);
  }
}

}  // namespace

HostVolumes::HostVolumes(const Plan& plan, const Kernels& kernels, std::vector<Sums*> pairs,
                         const FinishRequest& request, int workers)
    : plan_(plan),
      kernels_(kernels),
      request_(request),
      pairs_(std::move(pairs)),
      workers_(useful_workers(plan, workers)),
      box_(plan.map_box()),
      size_(plan.grid().size),
      map_plane_voxels_(std::size_t{1} * box_ * box_),
      fft_(size_),
      scratch_(workers_, worker_floats(plan)) {
  if (!request.keep_sums) own_total();
}

std::size_t HostVolumes::bytes(const Plan& plan, int workers) {
  const Grid grid = plan.grid();
  std::size_t floats =
      (refines(plan) ? kSlotCount - slots_in_num(plan) : 1) * map_floats(plan) + transformed_floats(plan);
  if (plan.imposes()) {
    const std::size_t regridding = 3 * grid.voxels() + std::size_t{kFlatScratchFloats} * useful_workers(plan, workers);
    floats = std::max({floats, regridding, grid.size * stack_plane_floats(grid.size)});
  }
  if (plan.settings().fast) floats = std::max(floats, convolution_bytes(grid, plan.blob()) / sizeof(float));
  return sizeof(float) * (floats + useful_workers(plan, workers) * worker_floats(plan));
}

Sums& HostVolumes::total() { return pairs_.size() == 1 ? *pairs_.front() : own_total(); }

Sums& HostVolumes::own_total() {
  if (pairs_.front() == &own_) return own_;
  std::span<Sums* const> rest = pairs_;
  const bool in_place = !request_.keep_sums && std::ranges::count(rest, rest.front()) == 1;
  own_ = in_place ? std::exchange(*rest.front(), {}) : Sums(plan_.grid());
  if (in_place) rest = rest.subspan(1);
  for (const Sums* pair : rest) {
    add_floats(as_floats(pair->num), reinterpret_cast<float*>(own_.num.data()), workers_);
    add_floats(pair->den, own_.den.data(), workers_);
  }
  if (!request_.keep_sums) {
    for (Sums* pair : rest) *pair = {};
  }
  pairs_ = {&own_};
  return own_;
}

void HostVolumes::apodise(const SpaceFactor& factor) {
  auto* num = reinterpret_cast<float*>(own_total().num.data());
  const PlaneStack whole = stack(-(size_ / 2), size_);
  parallel_for(size_, workers_,
               [&](int row, int worker) { kernels_.synthesize_row(whole, row, num, nullptr, scratch_.of(worker)); });
  scale_in_real_space(whole, factor);
  parallel_for(size_, workers_,
               [&](int row, int worker) { kernels_.analyze_row(whole, row, num, scratch_.of(worker)); });
  transformed_ = {};
}

void HostVolumes::regrid() {
  Sums result(plan_.grid());
  add_regridded(plan_, kernels_, total().planes(), result.planes(), workers_, request_.poll);
  own_ = std::move(result);
  pairs_ = {&own_};
}

void HostVolumes::average() { symmetrize(own_total(), plan_.symmetry().grid_operators, workers_); }

void HostVolumes::convolve() { cpu::convolve(own_total(), plan_.blob(), workers_); }

float* HostVolumes::slot(Slot which) {
  const int late = static_cast<int>(which) - kFirstLateSlot;
  HostArray<float>& own = slots_.at(static_cast<std::size_t>(which));
  if (own.empty() && !spent_num_.empty() && late >= 0 && late < slots_in_num(plan_))
    return reinterpret_cast<float*>(spent_num_.data()) + late * map_floats(plan_);
  if (own.empty()) own = claimed_array<float>(map_plane_voxels_ * box_, workers_);
  return own.data();
}

HostArray<float> HostVolumes::take_map() { return std::move(slots_.at(static_cast<std::size_t>(Slot::map))); }

float* HostVolumes::transformed(std::size_t floats) {
  floats = std::max(floats, transformed_floats(plan_));
  if (transformed_.size() < floats) transformed_ = claimed_array<float>(floats, workers_);
  return transformed_.data();
}

PlaneStack HostVolumes::stack(int first_z, int planes) {
  const PlaneShape shape{fft_.tables(), size_, size_, size_ / 2 / kernels_.lanes + 1};
  const std::size_t floats_each = stack_plane_floats(size_);
  return {shape, first_z, planes, floats_each, transformed(planes * floats_each)};
}

Layers HostVolumes::layers() { return {fft_.tables(), box_, layer_part_floats(box_), transformed(0)}; }

int HostVolumes::chunk_count() const { return (box_ * box_ + kLayerChunk - 1) / kLayerChunk; }

std::vector<ShellTotals> HostVolumes::shell_totals(int shell_count, const Divisor* divisor) {
  const Sums& sums = total();
  const int reach = sums.grid.reach();
  const FloatDivisor divide_by(divisor != nullptr ? *divisor : Divisor{}, sums);
  const ShellFactor factor = divisor != nullptr ? divide_by.factor : ShellFactor{.values = sums.den.data()};
  std::vector<std::vector<double>> by_plane(reach + 1);
  parallel_for(reach + 1, workers_, [&](int kz, int /*worker*/) {
    by_plane[kz].resize(std::size_t{3} * shell_count);
    kernels_.add_shell_totals(as_floats(sums.num).data(), factor, size_, kz, shell_count, by_plane[kz].data());
  });
  std::vector<ShellTotals> totals(shell_count);
  for (const std::vector<double>& plane : by_plane) {
    for (std::size_t s = 0; s < totals.size(); ++s) totals[s] += {plane[3 * s], plane[3 * s + 1], plane[3 * s + 2]};
  }
  return totals;
}

void HostVolumes::join(const Layers& from, Slot out) {
  float* voxels = slot(out);
  parallel_for(chunk_count(), workers_,
               [&](int chunk, int worker) { kernels_.join_lines(from, chunk, voxels, scratch_.of(worker)); });
}

void HostVolumes::synthesize(const Divisor* divisor, const SpaceFactor& factor, Slot out) {
  const Layers result = layers();
  const Sums& sums = total();
  const FloatDivisor divide_by(divisor != nullptr ? *divisor : Divisor{}, sums);
  parallel_for(size_ / 2 + 1, workers_, [&](int kz, int worker) {
    kernels_.synthesize_layer(result, kz, as_floats(sums.num).data(),
                              divisor != nullptr ? divide_by.factor : ShellFactor{}, scratch_.of(worker));
  });
  join(result, out);
  float* voxels = slot(out);
  parallel_for(factor != SpaceFactor{} ? box_ : 0, workers_, [&](int z, int /*worker*/) {
    scale_radially(voxels + z * map_plane_voxels_, box_, z - box_ / 2, factor);
  });
}

void HostVolumes::scale_in_real_space(const PlaneStack& planes, const SpaceFactor& factor) {
  parallel_for(planes.planes, workers_, [&](int i, int worker) {
    float* spectrum = planes.data + i * planes.plane_floats;
    float* scratch = scratch_.of(worker);
    float* plane = scratch + transform_scratch_floats(size_);
    kernels_.inverse_plane(planes.shape, spectrum, plane, scratch);
    scale_radially(plane, size_, planes.first_z + i, factor);
    kernels_.forward_plane(planes.shape, plane, 0, spectrum, scratch);
  });
}

void HostVolumes::prepare_normal(const SpaceFactor& factor) {
  const float* den = total().den.data();
  spent_num_ = std::move(own_.num);
  // den is real and even, and so is its transform: the planes z >= 0 are enough.
  const PlaneStack half = stack(0, size_ / 2 + 1);
  parallel_for(size_, workers_,
               [&](int row, int worker) { kernels_.synthesize_row(half, row, nullptr, den, scratch_.of(worker)); });
  scale_in_real_space(half, factor);
  const std::size_t voxels = plan_.grid().voxels();
  if (spent_num_.empty()) own_normal_ = claimed_array<float>(voxels, workers_);
  normal_ = spent_num_.empty() ? own_normal_.data() : reinterpret_cast<float*>(spent_num_.data()) + voxels;
  parallel_for(size_, workers_,
               [&](int row, int worker) { kernels_.normal_row(half, row, normal_, scratch_.of(worker)); });
}

void HostVolumes::filter(const ShellFactor& factor, Slot in, Slot out) {
  const Layers filtered = layers();
  const float* voxels = slot(in);
  parallel_for(chunk_count(), workers_,
               [&](int chunk, int worker) { kernels_.split_lines(filtered, chunk, voxels, scratch_.of(worker)); });
  parallel_for(size_ / 2 + 1, workers_,
               [&](int kz, int worker) { kernels_.filter_layer(filtered, kz, factor, scratch_.of(worker)); });
  join(filtered, out);
}

void HostVolumes::apply_normal(std::span<const double> offset, Slot in, Slot out) {
  filter({.values = normal_, .offset = shell_table(offset, size_).data()}, in, out);
}

void HostVolumes::divide(const Divisor& divisor, Slot in, Slot out) {
  filter(FloatDivisor(divisor, total()).factor, in, out);
}

double HostVolumes::dot(Slot a, Slot b) {
  const float* left = slot(a);
  const float* right = slot(b);
  std::vector<double> by_plane(box_);
  parallel_for(box_, workers_, [&](int z, int /*worker*/) {
    std::vector<double> by_column(box_);
    for (std::size_t row = z * map_plane_voxels_; row < (z + 1) * map_plane_voxels_; row += box_) {
      for (int x = 0; x < box_; ++x) by_column[x] += static_cast<double>(left[row + x]) * right[row + x];
    }
    by_plane[z] = std::accumulate(by_column.begin(), by_column.end(), 0.0);
  });
  return std::accumulate(by_plane.begin(), by_plane.end(), 0.0);
}

void HostVolumes::combine(double a, Slot x, double b, Slot y) {
  const float* from = slot(x);
  float* to = slot(y);
  parallel_for(box_, workers_, [&](int z, int /*worker*/) {
    const std::size_t first = z * map_plane_voxels_;
    const std::size_t end = first + map_plane_voxels_;
    if (b == 0) {
      for (std::size_t i = first; i < end; ++i) to[i] = static_cast<float>(a * from[i]);
    } else {
      for (std::size_t i = first; i < end; ++i) to[i] = static_cast<float>(a * from[i] + b * to[i]);
    }
  });
}

}  // namespace recfourier::cpu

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
std::size_t stack_plane_floats(int size, int lanes = kMaxLanes) {
  const std::size_t block = 2 * lanes;
  return (plane_floats(size, size / 2 + 1, lanes) / block | 1) * block;
}

/// The map's planes, or for the normal operator half of the padded box.
int stack_planes(const Plan& plan) { return std::max(plan.map_box(), refines(plan) ? plan.grid().row_length() : 0); }

std::size_t normal_floats(int size, int lanes = kMaxLanes) {
  return size * plane_floats(size, size / 2 + 1, lanes) / 2;
}

/// On a small grid, waking a thread for each step costs more than it saves.
int useful_workers(const Plan& plan, int workers) {
  return static_cast<int>(std::min<std::size_t>(workers, 1 + plan.grid().voxels() / 40'000));
}

std::size_t worker_floats(const Plan& plan) {
  const int size = plan.grid().size;
  return transform_scratch_floats(size) + Scratch::aligned(std::size_t{1} * size * size);
}

/// A table by shell as the kernels read it.
std::vector<float> shell_table(std::span<const double> values, int size) {
  std::vector<float> table(values.begin(), values.end());
  table.resize(std::max<std::size_t>(table.size(), size) + 2 * kMaxLanes);
  return table;
}

/// Owns the table of a ShellDivisor.
struct FloatDivisor {
  FloatDivisor(const Divisor& divisor, int size)
      : offset(shell_table(divisor.offset, size)),
        lift(shell_table(divisor.lift, size)),
        view{offset.data(), divisor.radius_sq, static_cast<float>(divisor.least_den),
             divisor.lift.empty() ? nullptr : lift.data()} {}

  std::vector<float> offset;
  std::vector<float> lift;
  ShellDivisor view;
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
  const std::size_t map = std::size_t{1} * plan.map_box() * plan.map_box() * plan.map_box();
  std::size_t floats = map;
  if (refines(plan)) {
    // Two slots are in use when num is spent. T and the other slots then take its place, as far as they fit.
    floats += map;
    std::size_t spent = 2 * grid.voxels();
    for (int i = 1; i < kSlotCount; ++i) {
      const std::size_t count = Scratch::aligned(i == 1 ? normal_floats(grid.size) : map);
      if (count <= spent) {
        spent -= count;
      } else {
        floats += count;
      }
    }
  }
  floats += stack_planes(plan) * stack_plane_floats(grid.size);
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
  const PlaneStack whole = stack(size_, -(size_ / 2), size_);
  parallel_for(size_, workers_, [&](int row, int worker) {
    kernels_.synthesize_row(whole, row, num, nullptr, nullptr, scratch_.of(worker));
  });
  scale_in_real_space(whole, factor);
  parallel_for(size_, workers_,
               [&](int row, int worker) { kernels_.analyze_row(whole, row, num, scratch_.of(worker)); });
  planes_ = {};
}

void HostVolumes::regrid() {
  Sums result(plan_.grid());
  add_regridded(plan_, kernels_, total().planes(), result.planes(), workers_, request_.poll);
  own_ = std::move(result);
  pairs_ = {&own_};
}

void HostVolumes::average() { symmetrize(own_total(), plan_.symmetry().grid_operators, workers_); }

void HostVolumes::convolve() { cpu::convolve(own_total(), plan_.blob(), workers_); }

float* HostVolumes::take_floats(std::size_t count) {
  count = Scratch::aligned(count);
  if (spent_floats_taken_ + count > 2 * spent_num_.size())
    return new_floats_.emplace_back(claimed_array<float>(count, workers_)).data();
  return reinterpret_cast<float*>(spent_num_.data()) + std::exchange(spent_floats_taken_, spent_floats_taken_ + count);
}

float* HostVolumes::slot(Slot which) {
  float*& voxels = slots_.at(static_cast<std::size_t>(which));
  if (voxels != nullptr) return voxels;
  if (which == Slot::map) map_ = claimed_array<float>(map_plane_voxels_ * box_, workers_);
  voxels = which == Slot::map ? map_.data() : take_floats(map_plane_voxels_ * box_);
  return voxels;
}

HostArray<float> HostVolumes::take_map() { return std::move(map_); }

PlaneStack HostVolumes::stack(int box, int first_z, int planes) {
  const PlaneShape shape{fft_.tables(), box, size_, size_ / 2 / kernels_.lanes + 1};
  const std::size_t floats_each = stack_plane_floats(size_, kernels_.lanes);
  if (planes_.empty()) planes_ = claimed_array<float>(std::max(planes, stack_planes(plan_)) * floats_each, workers_);
  return {shape, first_z, planes, floats_each, planes_.data()};
}

std::vector<ShellTotals> HostVolumes::shell_totals(int shell_count, const Divisor* divisor) {
  const Sums& sums = total();
  const int reach = sums.grid.reach();
  std::vector<std::vector<ShellTotals>> by_plane(reach + 1);
  parallel_for(reach + 1, workers_, [&](int kz, int /*worker*/) {
    std::vector<ShellTotals>& totals = by_plane[kz];
    totals.resize(shell_count);
    for (int ky = 0; ky <= reach; ++ky) {
      // These four rows cross the same shells. On an axis some of them are one and the same.
      const auto row = [&](int y, int z) { return sums.grid.index(0, y, z); };
      const std::array rows{row(ky, kz), row(-ky, kz), row(ky, -kz), row(-ky, -kz)};
      const double share = (ky == 0 ? 0.5 : 1) * (kz == 0 ? 0.5 : 1);
      const int across_sq = ky * ky + kz * kz;
      int shell = shell_of(across_sq);
      for (int kx = 0; kx <= reach; ++kx) {
        shell += kx * kx + across_sq > shell * shell + shell ? 1 : 0;
        if (shell >= shell_count) break;
        const bool divided = divisor != nullptr && kx * kx + across_sq <= divisor->radius_sq;
        ShellTotals four;
        for (const std::size_t start : rows) {
          const double den = sums.den[start + kx];
          four.den += den;
          if (!divided || !(den > divisor->least_den && den + divisor->offset[shell] > 0)) continue;
          const double q = 1 / (den + divisor->offset[shell]);
          const std::complex<double> num = sums.num[start + kx];
          four.power += (num.real() * num.real() + num.imag() * num.imag()) * q;
          four.variance += den * q * q;
        }
        const double count = kx == 0 ? share : 2 * share;
        totals[shell] += {count * four.den, count * four.power, count * four.variance};
      }
    }
  });
  std::vector<ShellTotals> totals(shell_count);
  for (const std::vector<ShellTotals>& plane : by_plane) {
    for (int shell = 0; shell < shell_count; ++shell) totals[shell] += plane[shell];
  }
  return totals;
}

void HostVolumes::to_real_space(const SpaceFactor& factor, Slot out) {
  const PlaneStack planes = map_stack();
  float* voxels = slot(out);
  parallel_for(box_, workers_, [&](int z, int worker) {
    float* plane = voxels + z * map_plane_voxels_;
    kernels_.inverse_plane(planes.shape, planes.data + z * planes.plane_floats, plane, scratch_.of(worker));
    if (factor != SpaceFactor{}) scale_radially(plane, box_, z + planes.first_z, factor);
  });
}

void HostVolumes::synthesize(const Divisor* divisor, const SpaceFactor& factor, Slot out) {
  const PlaneStack planes = map_stack();
  const FloatDivisor divide_by(divisor != nullptr ? *divisor : Divisor{}, size_);
  const Sums& sums = total();
  parallel_for(size_, workers_, [&](int row, int worker) {
    kernels_.synthesize_row(planes, row, as_floats(sums.num).data(), sums.den.data(),
                            divisor != nullptr ? &divide_by.view : nullptr, scratch_.of(worker));
  });
  to_real_space(factor, out);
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
  const PlaneStack half = stack(size_, 0, size_ / 2 + 1);
  parallel_for(size_, workers_, [&](int row, int worker) {
    kernels_.synthesize_row(half, row, nullptr, den, nullptr, scratch_.of(worker));
  });
  scale_in_real_space(half, factor);
  normal_ = take_floats(normal_floats(size_, kernels_.lanes));
  parallel_for(size_, workers_,
               [&](int row, int worker) { kernels_.normal_row(half, row, normal_, scratch_.of(worker)); });
}

void HostVolumes::filter(const float* values, const ShellDivisor* divisor, const float* offset, Slot in, Slot out) {
  const PlaneStack planes = map_stack();
  const float* voxels = slot(in);
  parallel_for(box_, workers_, [&](int z, int worker) {
    kernels_.forward_plane(planes.shape, voxels + z * map_plane_voxels_, 0, planes.data + z * planes.plane_floats,
                           scratch_.of(worker));
  });
  parallel_for(size_, workers_, [&](int row, int worker) {
    kernels_.filter_row(planes, row, values, divisor, offset, scratch_.of(worker));
  });
  to_real_space({}, out);
}

void HostVolumes::apply_normal(std::span<const double> offset, Slot in, Slot out) {
  filter(normal_, nullptr, shell_table(offset, size_).data(), in, out);
}

void HostVolumes::divide(const Divisor& divisor, Slot in, Slot out) {
  const FloatDivisor factor(divisor, size_);
  filter(total().den.data(), &factor.view, nullptr, in, out);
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

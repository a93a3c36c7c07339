#include "engine/planes.hpp"

#include <algorithm>
#include <array>
#include <future>

namespace recfourier::engine {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{64} << 20U;

/// Adds share · from(k) to to(sign · G k), for every k that both hold. With sign = -1 it is the Hermitian mate.
void add_image(Grid grid, const SignedPermutation& g, int sign, float share, const Planes& from, const Planes& to,
               int threads) {
  const int reach = grid.reach();
  const int centre = grid.centre();
  std::array<int, 3> low{0, -reach, std::max(-reach, from.range.first - centre)};
  std::array<int, 3> high{reach, reach, from.range.first + from.range.count - 1 - centre};
  const auto keep_image_within = [&](int component, int first, int last) {
    const int axis = g.axis[component];
    const bool mirrored = sign * g.sign[component] < 0;
    low[axis] = std::max(low[axis], mirrored ? -last : first);
    high[axis] = std::min(high[axis], mirrored ? -first : last);
  };
  keep_image_within(0, 0, reach);
  keep_image_within(2, to.range.first - centre, to.range.first + to.range.count - 1 - centre);
  if (low[0] > high[0] || low[1] > high[1] || low[2] > high[2]) return;

  const std::size_t from_start = from.range.first * grid.plane_voxels();
  const std::size_t to_start = to.range.first * grid.plane_voxels();
  const bool worth_threads = grid.size >= 128;
#pragma omp parallel for num_threads(threads) if (worth_threads)
  for (int ky = low[1]; ky <= high[1]; ++ky) {
    for (int kz = low[2]; kz <= high[2]; ++kz) {
      for (int kx = low[0]; kx <= high[0]; ++kx) {
        const std::array<int, 3> k{kx, ky, kz};
        const auto image = [&](int component) { return sign * g.sign[component] * k[g.axis[component]]; };
        const std::size_t i = grid.index(kx, ky, kz) - from_start;
        const std::size_t j = grid.index(image(0), image(1), image(2)) - to_start;
        const float weight = kx == 0 ? share / 2 : share;  // There both k and -k are stored.
        to.num[j] += weight * (sign > 0 ? from.num[i] : std::conj(from.num[i]));
        to.den[j] += weight * from.den[i];
      }
    }
  }
}

/// The planes whose images under `operators` can lie in `block`.
std::vector<PlaneRange> planes_reaching(Grid grid, const std::vector<SignedPermutation>& operators, PlaneRange block) {
  if (std::ranges::any_of(operators, [](const SignedPermutation& g) { return g.axis[2] != 2; }))
    return {{0, grid.size}};
  const int end = block.first + block.count;
  const int mirror_first = 2 * grid.centre() - (end - 1);
  const int mirror_end = std::min(grid.size, mirror_first + block.count);
  if (mirror_first >= end || mirror_end <= block.first) return {block, {mirror_first, mirror_end - mirror_first}};
  const int first = std::min(block.first, mirror_first);
  return {{first, std::max(end, mirror_end) - first}};
}

}  // namespace

int chunk_planes(Grid grid) {
  const std::size_t planes = std::min<std::size_t>(kChunkBytes / (grid.plane_voxels() * kVoxelBytes), grid.size / 64);
  return std::max(1, static_cast<int>(planes));
}

void set_to_zero(const Planes& planes) {
  std::ranges::fill(planes.num, std::complex<float>{});
  std::ranges::fill(planes.den, 0.0F);
}

void add(const Planes& from, const Planes& to) {
  std::ranges::transform(from.num, to.num, to.num.begin(), std::plus{});
  std::ranges::transform(from.den, to.den, to.den.begin(), std::plus{});
}

PlaneSource source_of(Finisher& backend, int sum) {
  return [&backend, sum](const Planes& planes) { backend.read_planes(sum, planes.range, planes.num, planes.den); };
}

PlaneSink adding_to(Finisher& backend, int sum) {
  return [&backend, sum](const Planes& planes) { backend.add_planes(sum, planes.range, planes.num, planes.den); };
}

void stream_planes(Grid grid, PlaneRange range, const PlaneSource& source, const PlaneSink& sink) {
  const int step = chunk_planes(grid);
  const int end = range.first + range.count;
  std::array buffers{PlaneBuffer(grid, step), PlaneBuffer(grid, step)};
  // A thread costs more than it saves on a small chunk.
  const auto launch = step * grid.plane_voxels() > 100'000 ? std::launch::async : std::launch::deferred;
  const auto fetch = [&](int first) {
    return std::async(launch, [&, first] {
      const Planes chunk = buffers[(first - range.first) / step % 2].holding({first, std::min(step, end - first)});
      source(chunk);
      return chunk;
    });
  };
  if (range.count <= 0) return;
  std::future<Planes> next = fetch(range.first);
  for (int first = range.first; first < end; first += step) {
    const Planes chunk = next.get();
    if (first + step < end) next = fetch(first + step);
    sink(chunk);
  }
}

void stream_symmetrized(const Plan& plan, const PlaneSource& source, const PlaneSink& sink, std::size_t block_bytes,
                        int threads) {
  const Grid grid = plan.grid();
  const std::vector<SignedPermutation>& operators = plan.symmetry().grid_operators;
  if (operators.size() < 2) return stream_planes(grid, {0, grid.size}, source, sink);

  const auto step =
      static_cast<int>(std::clamp<std::size_t>(block_bytes / (grid.plane_voxels() * kVoxelBytes), 1, grid.size));
  const float share = 1.0F / static_cast<float>(operators.size());
  PlaneBuffer buffer(grid, step);
  for (int first = 0; first < grid.size; first += step) {
    const Planes block = buffer.holding({first, std::min(step, grid.size - first)});
    set_to_zero(block);
    for (const PlaneRange range : planes_reaching(grid, operators, block.range)) {
      stream_planes(grid, range, source, [&](const Planes& chunk) {
        for (const SignedPermutation& g : operators) {
          for (const int sign : {1, -1}) add_image(grid, g, sign, share, chunk, block, threads);
        }
      });
    }
    sink(block);
  }
}

}  // namespace recfourier::engine

#include "gpu/finish/tile_sweeps.hpp"

#include "gpu/finish/factors.cuh"
#include "gpu/runtime/tile_fft.cuh"

namespace recfourier::gpu {
namespace {

constexpr int kAtOnce = 4;  // Loads in flight.

/// Where a forward transform leaves the frequency k of this thread's line, and an inverse one takes it from.
__device__ float2& at_frequency(const TileFft& fft, int k) {
  return tile_at(fft, __ldg(fft.row_of + Grid{fft.size}.wrap(k)));
}

__device__ float2& at_coordinate(const TileFft& fft, int j) { return tile_at(fft, Grid{fft.size}.wrap(j)); }

/// Calls use(j) for this thread's share of the `count` positions from `first`.
template <class Use>
__device__ void for_positions(const TileFft& fft, int first, int count, const Use& use) {
  for (int j = first + static_cast<int>(threadIdx.y); j < first + count; j += fft.rows) use(j);
}

/// The same with use(j, load(j)).
template <class Load, class Use>
__device__ void for_loaded(const TileFft& fft, int first, int count, const Load& load, const Use& use) {
  const int end = first + count;
  for (int j = first + static_cast<int>(threadIdx.y); j < end; j += kAtOnce * fft.rows) {
    decltype(load(j)) values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) values[i] = load(min(j + i * fft.rows, end - 1));
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (j + i * fft.rows < end) use(j + i * fft.rows, values[i]);
    }
  }
}

template <class Load>
__device__ void fill_frequencies(const TileFft& fft, const Load& load) {
  for_loaded(fft, -(fft.size / 2), fft.size, load, [&](int k, float2 value) { at_frequency(fft, k) = value; });
}

/// This thread's line among `count`. The last tile's spare threads repeat the last line, and store nothing.
struct Line {
  __device__ Line(const TileFft& fft, int count) : index(static_cast<int>(blockIdx.x * fft.width + threadIdx.x)) {
    is_spare = index >= count;
    index = min(index, count - 1);
  }
  int index;
  bool is_spare;
};

struct AlongZ : Line {
  __device__ explicit AlongZ(const TileFft& fft)
      : Line(fft, static_cast<int>(Grid{fft.size}.plane_voxels())),
        grid{fft.size},
        kx(index % grid.row_length()),
        ky(index / grid.row_length() - grid.centre()) {}

  __device__ Frequency at(int z) const { return {(z + grid.centre()) * grid.plane_voxels() + index, kx, ky, z}; }
  __device__ float2& in(const PlaneStack& stack, int z) const {
    return stack.data[(z - stack.first_z) * grid.plane_voxels() + index];
  }
  __device__ void inverse_to(const TileFft& fft, const PlaneStack& stack) const {
    transform_tile<true>(fft);
    if (!is_spare) for_positions(fft, stack.first_z, stack.count, [&](int z) { in(stack, z) = at_coordinate(fft, z); });
  }

  Grid grid;
  int kx, ky;
};

__global__ void __launch_bounds__(TileFft::kMostThreads)
    inverse_num_kernel(const __grid_constant__ TileFft fft, const float2* num, DeviceDivisor divisor,
                       PlaneStack stack) {
  const AlongZ line(fft);
  fill_frequencies(fft, [&](int z) { return line.at(z).divided(num + line.at(z).index, divisor); });
  line.inverse_to(fft, stack);
}

__global__ void __launch_bounds__(TileFft::kMostThreads)
    inverse_den_kernel(const __grid_constant__ TileFft fft, const float* den, PlaneStack stack) {
  const AlongZ line(fft);
  fill_frequencies(fft, [&](int z) { return float2{den[line.at(z).index], 0}; });
  line.inverse_to(fft, stack);
}

/// In place unless the stack is even.
__global__ void __launch_bounds__(TileFft::kMostThreads)
    forward_stack_kernel(const __grid_constant__ TileFft fft, PlaneStack stack, float* real_parts) {
  const AlongZ line(fft);
  fill_tile(fft, fft.size, [&](int z) {
    const bool mirrored = stack.even && z < 0;
    const float2 value = line.in(stack, mirrored ? -z : z);
    return float2{value.x, mirrored ? -value.y : value.y};
  });
  transform_tile<false>(fft);
  if (line.is_spare) return;
  for_positions(fft, -(fft.size / 2), fft.size, [&](int z) {
    if (stack.even) {
      real_parts[line.at(z).index] = at_frequency(fft, z).x;
    } else {
      line.in(stack, z) = line.at(z).is_beyond_reach(line.grid) ? float2{0, 0} : at_frequency(fft, z);
    }
  });
}

__global__ void __launch_bounds__(TileFft::kMostThreads)
    filter_stack_kernel(const __grid_constant__ TileFft fft, PlaneStack stack, DeviceDivisor divisor, bool normal) {
  const AlongZ line(fft);
  fill_tile(fft, stack.count, [&](int z) { return line.in(stack, z); });
  transform_tile<false>(fft);
  for_loaded(
      fft, -(fft.size / 2), fft.size, [&](int z) { return __ldg(divisor.den + line.at(z).index); },
      [&](int z, float den) {
        const float factor = line.at(z).filter(divisor, normal, den);
        float2& value = at_frequency(fft, z);
        value = {value.x * factor, value.y * factor};
      });
  line.inverse_to(fft, stack);
}

/// In place. Of real space, it reads or writes only the `rows` around y = 0.
template <bool Inverse>
__global__ void __launch_bounds__(TileFft::kMostThreads)
    along_y_kernel(const __grid_constant__ TileFft fft, PlaneStack stack, int rows) {
  const Grid grid{fft.size};
  const Line line(fft, stack.count * grid.row_length());
  float2* middle =
      stack.data + grid.index(line.index % grid.row_length(), 0, line.index / grid.row_length() - grid.centre());
  const auto stored = [&](int y) { return middle[y * grid.row_length()]; };
  if (Inverse) {
    fill_frequencies(fft, stored);
  } else {
    fill_tile(fft, rows, stored);
  }
  transform_tile<Inverse>(fft);
  if (line.is_spare) return;
  const int count = Inverse ? rows : fft.size;
  for_positions(fft, -(count / 2), count,
                [&](int y) { middle[y * grid.row_length()] = Inverse ? at_coordinate(fft, y) : at_frequency(fft, y); });
}

/// Two neighbours among the `rows` around y = 0, which go as the real and imaginary parts of one complex row.
/// An odd count's last row is its own neighbour.
struct AlongX : Line {
  __host__ __device__ static int pairs(int rows) { return (rows + 1) / 2; }

  __device__ AlongX(const TileFft& fft, const PlaneStack& stack, int rows) : Line(fft, stack.count * pairs(rows)) {
    const Grid grid{fft.size};
    const int plane = index / pairs(rows);
    const int row = index % pairs(rows) * 2;
    step = row + 1 < rows ? 1 : 0;
    y = row - rows / 2;
    z = stack.first_z + plane;
    first = stack.data + grid.index(0, y, plane - grid.centre());
    second = first + step * grid.row_length();
    in_cube = (std::size_t{1} * plane * rows + row) * rows + rows / 2;
  }

  __device__ void load_and_invert(const TileFft& fft) const {
    struct Pair {
      float2 a, b;
    };
    for_loaded(
        fft, 0, fft.size / 2 + 1,
        [&](int k) {
          return Pair{first[k], second[k]};
        },
        [&](int k, const Pair& pair) {
          const float2 a = pair.a;
          const float2 b = pair.b;
          if (k == 0 || 2 * k == fft.size) {
            at_frequency(fft, k) = {a.x, b.x};
          } else {
            at_frequency(fft, k) = {a.x - b.y, a.y + b.x};
            at_frequency(fft, -k) = {a.x + b.y, b.x - a.y};
          }
        });
    transform_tile<true>(fft);
  }

  __device__ void transform_and_store(const TileFft& fft) const {
    transform_tile<false>(fft);
    if (is_spare) return;
    for_positions(fft, 0, fft.size / 2 + 1, [&](int k) {
      const float2 own = at_frequency(fft, k);
      const float2 mate = at_frequency(fft, -k);
      second[k] = {0.5F * (own.y + mate.y), 0.5F * (mate.x - own.x)};
      first[k] = {0.5F * (own.x + mate.x), 0.5F * (own.y - mate.y)};
    });
  }

  __device__ float2 scaled(const TileFft& fft, int x, float scale, DeviceFactor factor) const {
    const float2 value = at_coordinate(fft, x);
    return {value.x * scale * factor_at(factor, x * x + y * y, z),
            value.y * scale * factor_at(factor, x * x + (y + step) * (y + step), z)};
  }

  int y, z;
  int step;  ///< From the first row to the second.
  float2* first;
  float2* second;
  std::size_t in_cube;  ///< Of x = 0 in the first row.
};

__global__ void __launch_bounds__(TileFft::kMostThreads)
    forward_rows_kernel(const __grid_constant__ TileFft fft, const float* volume, PlaneStack stack) {
  const int box = stack.count;
  const AlongX line(fft, stack, box);
  const float* row = volume + line.in_cube;
  fill_tile(fft, box, [&](int x) { return float2{row[x], row[line.step * box + x]}; });
  line.transform_and_store(fft);
}

__global__ void __launch_bounds__(TileFft::kMostThreads)
    inverse_rows_kernel(const __grid_constant__ TileFft fft, PlaneStack stack, float scale, DeviceFactor factor,
                        float* volume) {
  const int box = stack.count;
  const AlongX line(fft, stack, box);
  line.load_and_invert(fft);
  if (line.is_spare) return;
  float* row = volume + line.in_cube;
  for_positions(fft, -(box / 2), box, [&](int x) {
    const float2 value = line.scaled(fft, x, scale, factor);
    row[line.step * box + x] = value.y;
    row[x] = value.x;
  });
}

__global__ void __launch_bounds__(TileFft::kMostThreads)
    scale_rows_kernel(const __grid_constant__ TileFft fft, PlaneStack stack, float scale, DeviceFactor factor) {
  const AlongX line(fft, stack, fft.size);
  line.load_and_invert(fft);
  for_positions(fft, -(fft.size / 2), fft.size,
                [&](int x) { at_coordinate(fft, x) = line.scaled(fft, x, scale, factor); });
  line.transform_and_store(fft);
}

class TileSweeps final : public Sweeps {
 public:
  TileSweeps(const TileFft& fft, cudaStream_t stream) : fft_(fft), grid_{fft.size}, stream_(stream) {}

  void inverse_along_z(float2* num, const DeviceDivisor& divisor, const PlaneStack& stack) override {
    launch(inverse_num_kernel, per_line(grid_.plane_voxels()), fft_, num, divisor, stack);
  }
  void inverse_along_z(const float* den, const PlaneStack& stack) override {
    launch(inverse_den_kernel, per_line(grid_.plane_voxels()), fft_, den, stack);
  }
  void forward_along_z(const PlaneStack& stack) override { forward_along_z(stack, nullptr); }
  void forward_along_z(const PlaneStack& stack, float* values) override {
    launch(forward_stack_kernel, per_line(grid_.plane_voxels()), fft_, stack, values);
  }
  void filter_along_z(const PlaneStack& stack, const DeviceDivisor& divisor, bool normal) override {
    launch(filter_stack_kernel, per_line(grid_.plane_voxels()), fft_, stack, divisor, normal);
  }

  void forward_planes(const float* volume, const PlaneStack& stack) override {
    launch(forward_rows_kernel, per_pair(stack, stack.count), fft_, volume, stack);
    along_y<false>(stack, stack.count);
  }
  void inverse_planes(const PlaneStack& stack, float scale, DeviceFactor factor, float* volume) override {
    along_y<true>(stack, stack.count);
    launch(inverse_rows_kernel, per_pair(stack, stack.count), fft_, stack, scale, factor, volume);
  }
  void scale_in_real_space(const PlaneStack& stack, float scale, DeviceFactor factor) override {
    along_y<true>(stack, grid_.size);
    launch(scale_rows_kernel, per_pair(stack, grid_.size), fft_, stack, scale, factor);
    along_y<false>(stack, grid_.size);
  }

 private:
  LaunchShape per_line(std::size_t lines) const { return per_tile(fft_, divide_up(lines, fft_.width), stream_); }
  LaunchShape per_pair(const PlaneStack& stack, int rows) const {
    return per_line(std::size_t{1} * stack.count * AlongX::pairs(rows));
  }
  template <bool Inverse>
  void along_y(const PlaneStack& stack, int rows) const {
    launch(along_y_kernel<Inverse>, per_line(std::size_t{1} * stack.count * grid_.row_length()), fft_, stack, rows);
  }

  TileFft fft_;
  Grid grid_;
  cudaStream_t stream_;
};

}  // namespace

std::unique_ptr<Sweeps> make_tile_sweeps(const TileFft& fft, cudaStream_t stream) {
  return std::make_unique<TileSweeps>(fft, stream);
}

}  // namespace recfourier::gpu

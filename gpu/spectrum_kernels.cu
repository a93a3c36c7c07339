#include "gpu/spectrum_kernels.hpp"

#include <cuda_fp16.h>

#include "gpu/launch.cuh"

namespace recfourier::gpu {
namespace {

constexpr int kRowsPerBlock = 8;  // A warp takes a row.

template <PixelType Type>
__device__ float load_pixel(const StoredImages& images, std::size_t index) {
  if constexpr (Type == PixelType::float32) {
    const std::uint32_t bits = static_cast<const std::uint32_t*>(images.pixels)[index];
    return __uint_as_float(images.format.swapped ? __byte_perm(bits, 0, 0x0123) : bits);
  } else if constexpr (Type == PixelType::int8 || Type == PixelType::uint8) {
    const std::uint8_t bits = static_cast<const std::uint8_t*>(images.pixels)[index];
    return Type == PixelType::int8 ? static_cast<float>(static_cast<std::int8_t>(bits)) : static_cast<float>(bits);
  } else {
    std::uint16_t bits = static_cast<const std::uint16_t*>(images.pixels)[index];
    if (images.format.swapped) bits = static_cast<std::uint16_t>(bits << 8 | bits >> 8);
    if constexpr (Type == PixelType::float16) return __half2float(__ushort_as_half(bits));
    return Type == PixelType::int16 ? static_cast<float>(static_cast<std::int16_t>(bits)) : static_cast<float>(bits);
  }
}

/// Calls run() with the pixel type as a compile-time constant.
template <class Run>
void with_pixel_type(PixelType type, Run run) {
  using enum PixelType;
  switch (type) {
    case int8:
      return run(std::integral_constant<PixelType, int8>{});
    case uint8:
      return run(std::integral_constant<PixelType, uint8>{});
    case int16:
      return run(std::integral_constant<PixelType, int16>{});
    case uint16:
      return run(std::integral_constant<PixelType, uint16>{});
    case float16:
      return run(std::integral_constant<PixelType, float16>{});
    case float32:
      return run(std::integral_constant<PixelType, float32>{});
  }
}

__host__ __device__ bool is_background(int row, int column, int box) {
  const int x = column - box / 2;
  const int y = row - box / 2;
  return 4 * (x * x + y * y) > box * box;
}

template <PixelType Type>
__global__ void background_kernel(StoredImages images, int pixel_count, float* levels) {
  const int box = images.box_px;
  double sum = 0;
  for (int row = static_cast<int>(threadIdx.y); row < box; row += kRowsPerBlock) {
    const std::size_t start = (std::size_t{blockIdx.x} * box + row) * box;
#pragma unroll 4
    for (int column = static_cast<int>(threadIdx.x); column < box; column += kWarp) {
      if (is_background(row, column, box)) sum += load_pixel<Type>(images, start + column);
    }
  }
  sum = block_sum<kWarp * kRowsPerBlock>(sum);
  if (threadIdx.x == 0 && threadIdx.y == 0) levels[blockIdx.x] = static_cast<float>(sum / pixel_count);
}

template <PixelType Type>
__global__ void pad_kernel(PadJob job) {
  const int box = job.images.box_px;
  const int row = static_cast<int>(blockIdx.x * kRowsPerBlock + threadIdx.y);
  if (row >= box) return;
  const std::size_t image = job.first_image + blockIdx.y;
  const float level = job.levels == nullptr ? 0 : job.levels[image];
  float* __restrict__ out = job.rows + (std::size_t{1} * row * job.images_per_row + blockIdx.y) * job.padded_px;
  const Grid frame{job.padded_px};
  bool finite = true;
  constexpr int kAtOnce = 4;  // Loads in flight.
  for (int first = static_cast<int>(threadIdx.x); first < box; first += kAtOnce * kWarp) {
    float pixels[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int column = first + i * kWarp;
      pixels[i] = column < box ? load_pixel<Type>(job.images, (image * box + row) * box + column) : 0;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int column = first + i * kWarp;
      finite = finite && isfinite(pixels[i]);
      if (column < box) out[frame.wrap(column - box / 2)] = pixels[i] - level;
    }
  }
  if (!finite) atomicMin(job.bad_id, job.ids[image]);
}

template <bool Plain>
__global__ void sample_kernel(SampleJob job) {
  const SpectrumLayout& layout = job.layout;
  const int py = static_cast<int>(blockIdx.y * kRowsPerBlock + threadIdx.y) - layout.extent;
  if (py > layout.extent) return;
  const SpectrumTerms terms = job.terms[blockIdx.x];
  const Grid frame{job.padded_px};
  const auto row_of = [&](int ky) {
    const std::size_t row = std::size_t{1} * frame.wrap(ky) * job.images_per_row + (terms.image - job.first_image);
    return job.transforms + row * frame.row_length();
  };
  // Moves the image's centre to y = 0. Reducing the phase as an integer keeps it exact.
  float sine = 0;
  float cosine = 0;
  detail::sincos_turns(static_cast<float>(py * (job.box_px / 2) % job.padded_px) / static_cast<float>(job.padded_px),
                       sine, cosine);

  const std::ptrdiff_t start = blockIdx.x * layout.samples + layout.origin + std::ptrdiff_t{py} * layout.pitch;
  constexpr int kAtOnce = Plain ? 3 : 1;  // Loads in flight.
  for (int first = static_cast<int>(threadIdx.x) - layout.left; first <= layout.extent; first += kAtOnce * kWarp) {
    float2 f[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int px = first + i * kWarp;
      f[i] = job.rule.keeps(px, py) ? (px < 0 ? row_of(-py)[-px] : row_of(py)[px]) : float2{0, 0};
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int px = first + i * kWarp;
      if (px > layout.extent || px * px + py * py > layout.written_sq) continue;
      Sample sample{0, 0, 0};
      if (job.rule.keeps(px, py)) {
        const float im = px < 0 ? -f[i].y : f[i].y;
        sample = make_sample<Plain>(job.rule, terms, job.optics + terms.optics, job.mtf_gains, px, py,
                                    f[i].x * cosine - im * sine, f[i].x * sine + im * cosine);
      }
      job.values[start + px] = {sample.re, sample.im};
      if (job.weights != nullptr) job.weights[start + px] = sample.weight;
    }
  }
}

__global__ void common_weight_kernel(SampleRule rule, SpectrumLayout layout, float* weights) {
  const int py = static_cast<int>(blockIdx.x) - layout.extent;
  float* row = weights + layout.origin + std::ptrdiff_t{py} * layout.pitch;
  for (int px = static_cast<int>(threadIdx.x) - layout.left; px <= layout.extent; px += kWarp) {
    row[px] = rule.keeps(px, py) ? sample_density(rule.density, px, py) : 0;
  }
}

}  // namespace

void find_backgrounds(StoredImages images, int count, float* levels, cudaStream_t stream) {
  const int box = images.box_px;
  int pixel_count = 0;
  for (int row = 0; row < box; ++row) {
    for (int column = 0; column < box; ++column) pixel_count += is_background(row, column, box) ? 1 : 0;
  }
  with_pixel_type(images.format.type, [&](auto type) {
    launch(background_kernel<decltype(type)::value>, {dim3(count), dim3(kWarp, kRowsPerBlock), stream}, images,
           pixel_count, levels);
  });
}

void pad_rows(const PadJob& job, int count, cudaStream_t stream) {
  const dim3 blocks(divide_up(job.images.box_px, kRowsPerBlock), count);
  with_pixel_type(job.images.format.type, [&](auto type) {
    launch(pad_kernel<decltype(type)::value>, {blocks, dim3(kWarp, kRowsPerBlock), stream}, job);
  });
}

void write_samples(const SampleJob& job, int count, bool plain, cudaStream_t stream) {
  const dim3 blocks(count, divide_up(2 * job.layout.extent + 1, kRowsPerBlock));
  launch(plain ? sample_kernel<true> : sample_kernel<false>, {blocks, dim3(kWarp, kRowsPerBlock), stream}, job);
}

void write_common_weights(const SampleRule& rule, const SpectrumLayout& layout, float* weights, cudaStream_t stream) {
  launch(common_weight_kernel, {dim3(2 * layout.extent + 1), dim3(kWarp), stream}, rule, layout, weights);
}

}  // namespace recfourier::gpu

#include "gpu/runtime/tile_fft.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

namespace recfourier::gpu {
namespace {

std::vector<float2> roots_of_unity(int count) {
  std::vector<float2> roots(count);
  for (int k = 0; k < count; ++k) {
    const double angle_rad = -2 * std::numbers::pi * k / count;
    roots[k] = {static_cast<float>(std::cos(angle_rad)), static_cast<float>(std::sin(angle_rad))};
  }
  return roots;
}

/// In the order that neighbouring threads want them.
std::vector<float2> first_pass_roots(int size) {
  const std::vector<float2> all = roots_of_unity(2 * size);
  const int stride = size / TileFft::kWideRadix;
  std::vector<float2> roots(all.size());
  for (int i = 0; i < 2 * size; ++i) {
    const int power = i / 2 % stride * (i / 2 / stride * 2 + i % 2);
    roots[i] = all[power];
  }
  return roots;
}

}  // namespace

std::optional<TileFftPlan> TileFftPlan::make(int size, cudaStream_t stream, bool may_be_wide) {
  TileFftPlan plan;
  TileFft& fft = plan.fft_;
  fft.size = size;
  // Broad tiles read longer runs, and small ones let more blocks hide each other's waits.
  constexpr std::size_t kSmallBytes = 32 << 10;
  const std::size_t most_bytes = std::max(kPlainSharedBytes, shared_bytes_per_multiprocessor() / 2 - 1024);
  for (fft.width = 16; fft.tile_bytes() > (fft.width > 8 ? kSmallBytes : most_bytes);) fft.width /= 2;
  const bool wide =
      may_be_wide && size % TileFft::kWideRadix == 0 && fft.tile_bytes() + sizeof(float2) * size <= most_bytes;
  int rest = size;
  for (const int radix : {wide ? TileFft::kWideRadix : 8, 8, 4, 2, 7, 5, 3}) {
    for (; rest % radix == 0 && fft.passes < TileFft::kMostPasses; rest /= radix) fft.radices[fft.passes++] = radix;
  }
  if (rest != 1 || fft.width < 4) return std::nullopt;
  fft.rows = std::min((fft.tile_bytes() > kSmallBytes ? TileFft::kMostThreads : 256) / fft.width, divide_up(size, 4));

  std::vector<int> row_of(size);
  for (int k = 0; k < size; ++k) {
    // The digits of k, in reverse order.
    for (int pass = 0, digits = k; pass < fft.passes; digits /= fft.radices[pass++]) {
      row_of[k] = row_of[k] * fft.radices[pass] + digits % fft.radices[pass];
    }
  }
  plan.roots_.assign(roots_of_unity(size), stream);
  if (wide) plan.half_roots_.assign(first_pass_roots(size), stream);
  fft.half_roots = plan.half_roots_.data();
  plan.row_of_.assign(row_of, stream);
  fft.roots = plan.roots_.data();
  fft.row_of = plan.row_of_.data();
  return plan;
}

}  // namespace recfourier::gpu

#include "cpu/finish/convolution.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

#include "cpu/parallel.hpp"

namespace recfourier::cpu {
namespace {

struct Tap {
  int dx, dy, dz;
  float weight;
};

int blob_reach(const Blob& blob) { return static_cast<int>(std::sqrt(blob.support_sq())); }

std::vector<Tap> blob_taps(const Blob& blob) {
  const int reach = blob_reach(blob);
  std::vector<Tap> taps;
  for (int dz = -reach; dz <= reach; ++dz) {
    for (int dy = -reach; dy <= reach; ++dy) {
      for (int dx = -reach; dx <= reach; ++dx) {
        const int distance_sq = dx * dx + dy * dy + dz * dz;
        if (distance_sq < blob.support_sq()) taps.push_back({dx, dy, dz, static_cast<float>(blob.value(distance_sq))});
      }
    }
  }
  return taps;
}

float mirrored(float value) { return value; }
std::complex<float> mirrored(std::complex<float> value) { return std::conj(value); }

/// Works up through kz with a ring of copies of the original planes. Their rows have an apron at both ends.
template <class T>
class Convolution {
 public:
  Convolution(T* voxels, Grid grid, int apron)
      : voxels_(voxels),
        grid_(grid),
        reach_(grid.reach()),
        apron_(apron),
        width_(reach_ + 1 + 2 * apron),
        ring_(std::size_t{1} * (2 * apron + 1) * grid.size * width_),
        mirrors_(std::size_t{1} * grid.size * grid.size * apron) {}

  void run(const std::vector<Tap>& taps, int workers) {
    // The voxels at kx < 0 are in the opposite plane, which may be overwritten before they are needed.
    parallel_for(2 * reach_ + 1, workers, [&](int plane, int /*worker*/) { save_mirrors(plane - reach_); });
    const int parts = std::clamp(static_cast<int>(grid_.plane_voxels() >> 15), 1, workers);
    const auto for_each_row = [&](auto step) {
      parallel_for(parts, workers, [&](int part, int /*worker*/) {
        const int rows = 2 * reach_ + 1;
        for (int row = rows * part / parts; row < rows * (part + 1) / parts; ++row) step(row - reach_);
      });
    };
    for (int kz = -reach_ - apron_; kz <= reach_; ++kz) {
      if (kz + apron_ <= reach_) for_each_row([&](int ky) { copy_row(ky, kz + apron_); });
      if (kz >= -reach_) for_each_row([&](int ky) { sum_row(taps, ky, kz); });
    }
  }

 private:
  T* ring_row(int ky, int kz) {
    return ring_.data() + (std::size_t{1} * ((kz + reach_) % (2 * apron_ + 1)) * grid_.size + ky + reach_) * width_;
  }
  T* mirror_row(int ky, int kz) {
    return mirrors_.data() + (std::size_t{1} * (kz + reach_) * grid_.size + ky + reach_) * apron_;
  }

  void save_mirrors(int kz) {
    for (int ky = -reach_; ky <= reach_; ++ky) {
      for (int kx = 1; kx <= std::min(apron_, reach_); ++kx) {
        mirror_row(ky, kz)[apron_ - kx] = mirrored(voxels_[grid_.index(kx, -ky, -kz)]);
      }
    }
  }

  void copy_row(int ky, int kz) {
    T* after_apron = std::copy_n(mirror_row(ky, kz), apron_, ring_row(ky, kz));
    std::copy_n(voxels_ + grid_.index(0, ky, kz), reach_ + 1, after_apron);
  }

  void sum_row(const std::vector<Tap>& taps, int ky, int kz) {
    const std::size_t floats = (reach_ + 1) * sizeof(T) / sizeof(float);
    auto* out = reinterpret_cast<float*>(voxels_ + grid_.index(0, ky, kz));
    std::fill_n(out, floats, 0.0F);
    for (const auto [dx, dy, dz, weight] : taps) {
      if (std::abs(ky + dy) > reach_ || std::abs(kz + dz) > reach_) continue;
      const auto* in = reinterpret_cast<const float*>(ring_row(ky + dy, kz + dz) + apron_ + dx);
      for (std::size_t i = 0; i < floats; ++i) out[i] += weight * in[i];
    }
  }

  T* voxels_;
  Grid grid_;
  int reach_;
  int apron_;
  int width_;
  HostArray<T> ring_;
  HostArray<T> mirrors_;
};

}  // namespace

void convolve(Sums& sums, const Blob& blob, int workers) {
  const std::vector<Tap> taps = blob_taps(blob);
  Convolution(sums.num.data(), sums.grid, blob_reach(blob)).run(taps, workers);
  Convolution(sums.den.data(), sums.grid, blob_reach(blob)).run(taps, workers);
}

std::size_t convolution_bytes(Grid grid, const Blob& blob) {
  const std::size_t apron = blob_reach(blob);
  const std::size_t per_row = (2 * apron + 1) * (grid.row_length() + 2 * apron) + grid.size * apron;
  return sizeof(std::complex<float>) * grid.size * per_row;
}

}  // namespace recfourier::cpu

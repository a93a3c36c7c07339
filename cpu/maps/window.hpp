#pragma once

// The cross power of two maps under a window. The real transform runs along y, with x in the lanes, so that only the
// last of the three needs a transposition, and only the planes of ky that are wanted are kept.

#include "cpu/maps/sheet.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

RECFOURIER_INLINE int whole_root(int value) { return static_cast<int>(__builtin_sqrt(value)); }

class WindowedPower {
 public:
  WindowedPower(const FftTables& tables, float* scratch, const WindowedMaps& maps, int last_sq)
      : fft_(tables, scratch),
        maps_(maps),
        size_(tables.size),
        last_sq_(last_sq),
        planes_(reach(0) + 1),
        blocks_((length(0) + kLanes - 1) / kLanes) {}

  void add_to(double* sums) const {
    for (int dz = 0; dz < maps_.radius && (is_inside(dz) || is_inside(-dz)); ++dz) {
      fill_weights(dz);
      for (int map = 0; map < 2; ++map) along_y(map, dz);
    }
    for (int ky = 0; ky < planes_; ++ky) {
      for (int i = 0; i < 2 * blocks_; ++i) {
        Block* data = column(ky, 0, i);
        clear(data + length(2), data + size_);
        fft_.run(data);
      }
      for (int kz = 0; kz <= reach(ky * ky); kz += kLanes) add_lanes(ky, kz, sums);
    }
  }

 private:
  // The part of an axis that the window covers.
  int first(int axis) const { return larger(maps_.centre[axis] - maps_.radius + 1, 0); }
  int length(int axis) const { return smaller(maps_.centre[axis] + maps_.radius, maps_.box) - first(axis); }
  bool is_inside(int dz) const { return maps_.centre[2] + dz >= 0 && maps_.centre[2] + dz < maps_.box; }
  /// The last frequency that is wanted along an axis, when the others take this much of |k|².
  int reach(int taken_sq) const { return smaller(whole_root(last_sq_ - taken_sq), size_ / 2); }

  // Scratch, as WindowedSpectra::bytes() counts it: two lines, two more of sums, a plane of weights, and the columns.
  Block* line(int i) const { return fft_.free_blocks() + i * fft_.column_blocks(); }
  float* weights(int dy) const { return reinterpret_cast<float*>(line(4)) + dy * blocks_ * kLanes; }
  Block* column(int ky, int map, int block) const { return line(4 + blocks_ + (2 * ky + map) * blocks_ + block); }

  void fill_weights(int dz) const {
    const int middle = maps_.centre[0] - first(0);
    const int room_sq = maps_.radius * maps_.radius - 1 - dz * dz;
    for (int dy = 0; dy * dy <= room_sq && dy < size_; ++dy) {
      float* row = weights(dy);
      for (int block = 0; block < blocks_; ++block) store(row + block * kLanes, Floats{});
      const int most = whole_root(room_sq - dy * dy);
      const float* profile = maps_.profile + dz * dz + dy * dy;
      const int last = smaller(most, length(0) - 1 - middle);
      for (int dx = -smaller(most, middle); dx <= last; ++dx) row[middle + dx] = profile[dx * dx];
    }
  }

  /// The planes at dz and -dz have the same weights, and go through one complex transform.
  void along_y(int map, int dz) const {
    const std::ptrdiff_t box = maps_.box;
    const bool has_above = is_inside(dz);
    const bool has_below = dz > 0 && is_inside(-dz);
    const float* middle = maps_.voxels[map] + (maps_.centre[2] * box + maps_.centre[1]) * box + first(0);
    const auto plane = [&](int offset) { return middle + (is_inside(offset) ? offset : 0) * box * box; };
    const float* const planes[4] = {plane(dz), plane(-dz), plane(dz + 1), plane(-dz - 1)};
    const float scale = maps_.scales[map];
    const int most = whole_root(maps_.radius * maps_.radius - 1 - dz * dz);
    const int origin = maps_.centre[1] - first(1);
    const int low = -smaller(most, origin);
    const int high = smaller(most, length(1) - 1 - origin);
    const int z = maps_.centre[2] - first(2);
    const std::ptrdiff_t weights_stride = blocks_ * kLanes;
    Block* data = line(0);
    for (int block = 0; block < blocks_; ++block) {
      const int count = maps_.box - first(0) - block * kLanes;
      const float* profile = weights(0) + block * kLanes;
      clear(data, data + origin + low);
      clear(data + origin + high + 1, data + size_);
      for (int dy = low; dy <= high; ++dy) {
        const std::ptrdiff_t at = dy * box + block * kLanes;
        // The rows are too short for the processor to fetch them by itself.
        for (int next = 2; next < 4; ++next) {
          if (block == 0) __builtin_prefetch(planes[next] + at, 0, 2);
          __builtin_prefetch(planes[next] + at + kLanes - 1, 0, 2);
        }
        const Floats weight = load(profile + larger(dy, -dy) * weights_stride) * scale;
        data[origin + dy] = {load_first(planes[0] + at, count) * weight, load_first(planes[1] + at, count) * weight};
      }
      fft_.run(data);
      const std::ptrdiff_t stride = column(1, 0, 0) - column(0, 0, 0);
      Block* to = column(0, map, block);
      for (int ky = 0; ky < planes_; ++ky, to += stride) {
        Block above;
        Block below;
        separate(fft_, data, ky, above, below);
        if (has_above) to[z + dz] = above;
        if (has_below) to[z - dz] = below;
      }
    }
  }

  /// Leaves in line(map) the transform along x, with the frequencies sign · (kz + lane) in the lanes.
  void along_x(int map, int ky, int kz, int sign) const {
    Block* data = line(map);
    int places[kLanes];
    for (int i = 0; i < kLanes; ++i) places[i] = fft_.position(sign * smaller(kz + i, size_ / 2));
    for (int block = 0; block < blocks_; ++block) {
      Block* from = column(ky, map, block);
      const int room = size_ - block * kLanes;
      for (int part = 0; part < 2; ++part) {
        transpose([&](int i) { return part_of(from[places[i]], part); },
                  [&](int i, Floats values) {
                    if (i < room) part_of(data[block * kLanes + i], part) = values;
                  });
      }
    }
    clear(data + blocks_ * kLanes, data + size_);
    fft_.run(data);
  }

  /// The four voxels at ±kx and ±kz share their |k|², so they are added while they are still in the lanes.
  void add_lanes(int ky, int kz, double* sums) const {
    const auto is_own_mate = [this](auto k) { return (k == 0) | (2 * k == size_); };
    const int last_kx = reach(ky * ky + kz * kz);
    auto* terms = reinterpret_cast<float*>(line(2));
    for (int sign = 1; sign >= -1; sign -= 2) {
      for (int map = 0; map < 2; ++map) along_x(map, ky, kz, sign);
      // Over all of space, the half transform kx >= 0 counts the plane kx = 0 once and every other voxel by half.
      const Floats half = splat(is_own_mate(ky) != 0 ? 0.5F : 1.0F);
      const Floats weight = sign > 0 ? half : is_own_mate(lane_numbers() + kz) ? Floats{} : half;
      for (int kx = 0; kx <= last_kx; ++kx) {
        const Block a[2] = {line(0)[fft_.position(kx)], line(0)[fft_.position(-kx)]};
        const Block b[2] = {line(1)[fft_.position(kx)], line(1)[fft_.position(-kx)]};
        const auto add = [&](int term, const Block(&p)[2], const Block(&q)[2]) {
          float* to = terms + (3 * kx + term) * kLanes;
          const Floats sum = p[0].re * q[0].re + p[0].im * q[0].im + p[1].re * q[1].re + p[1].im * q[1].im;
          store(to, (sign > 0 ? Floats{} : load(to)) + weight * sum);
        };
        add(0, a, b);
        add(1, a, a);
        add(2, b, b);
      }
    }
    for (int kx = 0; kx <= last_kx; ++kx) {
      const int lanes = smaller(reach(ky * ky + kx * kx) + 1 - kz, kLanes);
      for (int i = 0; i < lanes; ++i) {
        double* to = sums + 3 * (kx * kx + ky * ky + (kz + i) * (kz + i));
        for (int term = 0; term < 3; ++term) to[term] += terms[(3 * kx + term) * kLanes + i];
      }
    }
  }

  const Fft fft_;
  const WindowedMaps maps_;
  int size_;
  int last_sq_;
  int planes_;  ///< Of ky >= 0.
  int blocks_;  ///< Along x.
};

inline void add_windowed_power(const FftTables& tables, float* scratch, const WindowedMaps& maps, int last_sq,
                               double* sums) {
  WindowedPower(tables, scratch, maps, last_sq).add_to(sums);
}

inline constexpr MapKernels kMapKernels{set_row,        transform_sheet, get_row,
                                        set_from_strip, get_into_strip,  add_windowed_power};

}  // namespace recfourier::cpu::RECFOURIER_SIMD

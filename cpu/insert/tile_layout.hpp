#pragma once

// Where an image's kept samples lie: in its transform, and in the tiles that are inserted.

#include <array>
#include <vector>

#include "cpu/fft_plan.hpp"
#include "cpu/kernels.hpp"
#include "recfourier/core/host_array.hpp"

namespace recfourier::cpu {

/// Tiles::row_step.
inline int row_step(const SampleRule& rule) { return rule.density == Density::checkered ? 2 : 1; }

/// From the middle of a tile to its farthest samples, along px and py.
inline std::array<float, 2> tile_centre(int step) {
  return {0.5F * (kTileEdge - 1), 0.5F * static_cast<float>(kTileEdge * step - 1)};
}

/// Owns the tables of one frame's Tiles.
class TileLayout {
 public:
  /// `axis_share` multiplies the density at px = 0.
  TileLayout(const SampleRule& rule, float axis_share, bool own_weights);
  TileLayout(const TileLayout&) = delete;
  TileLayout& operator=(const TileLayout&) = delete;

  const Tiles& tiles() const { return tiles_; }
  static int count_tiles(const SampleRule& rule);

 private:
  std::vector<float> px_;
  std::vector<float> py_;
  std::array<float, kTileSamples> sample_dy_{};
  HostArray<float> density_;
  std::vector<int> run_start_;
  Tiles tiles_{};
};

/// Owns the tables of one frame's ImageShape.
class ImagePlan {
 public:
  ImagePlan(const Frame& frame, const SampleRule& rule, int lanes);

  const ImageShape& shape() const { return shape_; }

 private:
  FftPlan fft_;
  FftPlan sheet_fft_;
  std::vector<int> row_position_;
  std::vector<SheetTurn> turns_;
  ImageShape shape_{};
};

}  // namespace recfourier::cpu

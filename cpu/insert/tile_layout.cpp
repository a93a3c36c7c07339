#include "cpu/insert/tile_layout.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "cpu/parallel.hpp"

namespace recfourier::cpu {
namespace {

int half_rows(const SampleRule& rule) { return rule.reach / (kTileEdge * row_step(rule)) + 1; }

int first_py(const SampleRule& rule, int sheet, int row) {
  return (row - half_rows(rule)) * kTileEdge * row_step(rule) + sheet;
}

int sample_dy(const SampleRule& rule, int sample) {
  return sample / kTileEdge * row_step(rule) + sample % row_step(rule);
}

bool keeps_some(const SampleRule& rule, int px, int py) {
  for (int i = 0; i < kTileSamples; ++i) {
    if (rule.keeps(px + i % kTileEdge, py + sample_dy(rule, i))) return true;
  }
  return false;
}

/// The number of tiles in each row of a sheet.
std::vector<int> row_lengths(const SampleRule& rule, int sheet) {
  std::vector<int> lengths(2 * half_rows(rule));
  for (int row = 0; row < 2 * half_rows(rule); ++row) {
    while (keeps_some(rule, lengths[row] * kTileEdge, first_py(rule, sheet, row))) ++lengths[row];
  }
  return lengths;
}

}  // namespace

TileLayout::TileLayout(const SampleRule& rule, float axis_share, bool own_weights)
    : density_(std::size_t{kTileSamples} * count_tiles(rule)), run_start_{0} {
  for (int i = 0; i < kTileSamples; ++i) sample_dy_[i] = static_cast<float>(sample_dy(rule, i));
  const auto add_tile = [&](int tile_px, int tile_py) {
    for (int i = 0; i < kTileSamples; ++i) {
      const int px = tile_px + i % kTileEdge;
      const int py = tile_py + sample_dy(rule, i);
      if (!rule.keeps(px, py)) continue;
      density_[px_.size() * kTileSamples + i] = sample_density(rule, px, py) * (px == 0 ? axis_share : 1);
    }
    px_.push_back(static_cast<float>(tile_px));
    py_.push_back(static_cast<float>(tile_py));
  };
  for (int sheet = 0; sheet < row_step(rule); ++sheet) {
    const std::vector<int> lengths = row_lengths(rule, sheet);
    for (int first = 0; first < std::ranges::max(lengths); first += kRunTiles) {
      for (int row = 0; row < 2 * half_rows(rule); ++row) {
        for (int column = first; column < std::min(first + kRunTiles, lengths[row]); ++column) {
          add_tile(column * kTileEdge, first_py(rule, sheet, row));
        }
        run_start_.push_back(static_cast<int>(px_.size()));
      }
    }
  }
  px_.resize(Scratch::aligned(px_.size()));
  py_.resize(px_.size());
  tiles_ = {.count = run_start_.back(),
            .px = px_.data(),
            .py = py_.data(),
            .sample_dy = sample_dy_.data(),
            .row_step = row_step(rule),
            .density = density_.data(),
            .radius_sq = rule.radius_sq,
            .reach = rule.reach,
            .half_rows = half_rows(rule),
            .runs = static_cast<int>(run_start_.size()) - 1,
            .run_start = run_start_.data(),
            .value_stride = (own_weights ? 3 : 2) * kTileSamples,
            .weight_stride = (own_weights ? 3 : 1) * kTileSamples};
}

int TileLayout::count_tiles(const SampleRule& rule) {
  int count = 0;
  for (int sheet = 0; sheet < row_step(rule); ++sheet) {
    for (const int length : row_lengths(rule, sheet)) count += length;
  }
  return count;
}

ImagePlan::ImagePlan(const Frame& frame, const SampleRule& rule, int lanes)
    : fft_(frame.padded_px), sheet_fft_(frame.padded_px / row_step(rule)) {
  const int size = frame.padded_px;
  const int step = row_step(rule);
  const int extent = half_rows(rule) * kTileEdge * step;
  for (int py = -extent; py < extent; ++py) {
    // A row past the reach has no density, so any other can stand in for it.
    const int index = (std::clamp(py, -frame.reach - 1, frame.reach) + size) % size;
    row_position_.push_back(index % step * frame.box_px + sheet_fft_.tables().position[index / step]);
  }
  const int box = frame.box_px;
  for (int i = 0; step == 2 && i < 2 * box; ++i) {
    const int sheet = i / box;
    const int y = (i + box / 2) % box - box / 2;
    SheetTurn& turn = turns_.emplace_back();
    for (int odd_px = 0; odd_px < 2; ++odd_px) {
      const double angle_rad = -2 * std::numbers::pi * y * (sheet + odd_px) / size;
      turn.re[odd_px] = static_cast<float>(std::cos(angle_rad));
      turn.im[odd_px] = static_cast<float>(std::sin(angle_rad));
    }
  }
  shape_ = {.plane = {fft_.tables(), frame.box_px, 2 * frame.reach + 1, frame.reach / lanes + 1},
            .row_position = row_position_.data() + extent,
            .sheet_fft = sheet_fft_.tables(),
            .turns = turns_.empty() ? nullptr : turns_.data(),
            .odd_blocks = (rule.handover.end - 1) / lanes + 1};
}

}  // namespace recfourier::cpu

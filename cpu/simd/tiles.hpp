#pragma once

// From an image's transform to its tiles of samples.

#include "cpu/simd/samples.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// One part of a tile, as it is inserted.
struct TilePart {
  Block value;
  Floats weight;
};

/// Makes the samples of any terms. A strip is a column of runs, whose first tiles start at `px`.
class GeneralSamples {
 public:
  GeneralSamples(const SampleSource& source, const Tiles& tiles) : source_(source), sample_dy_(tiles.sample_dy) {}

  RECFOURIER_INLINE void start_strip(float px) { px_ = px; }
  RECFOURIER_INLINE void start_run(int /*row*/, float py) { py_ = py; }

  RECFOURIER_INLINE TilePart make(int column, int part, Block value, Floats density) const {
    const SpectrumTerms& terms = source_.terms;
    const Floats x = part_columns() + (px_ + static_cast<float>(column * kTileEdge));
    const Floats y = load(sample_dy_ + part * kLanes) + py_;
    density = x * x + y * y <= static_cast<float>(terms.radius_sq) ? density : Floats{};
    Samples samples{.value = value,
                    .gain = density * terms.value_scale,
                    .phase_turns = x * terms.shift_x_turns + y * terms.shift_y_turns,
                    .weight = density};
    if (source_.rule.ctf == CtfMode::weighted) apply_ctf<false>(source_, x, y, samples);
    return {times(samples.value, phase_factor(samples.phase_turns)) * samples.gain, samples.weight};
  }

 private:
  const SampleSource source_;  ///< A copy, so that no store can alias it.
  const float* sample_dy_;
  float px_ = 0;
  float py_ = 0;
};

/// The same for plain terms. What depends on px alone is found once for each strip.
class PlainSamples {
 public:
  PlainSamples(const SampleSource& source, const Tiles& tiles)
      : terms_(source.terms),
        sample_dy_(tiles.sample_dy),
        run_step_(static_cast<float>(kTileEdge * tiles.row_step)),
        has_ctf_(source.rule.ctf == CtfMode::weighted),
        flipped_(source.rule.phase_flipped),
        fades_(fades(terms_)),
        is_cut_(terms_.radius_sq < tiles.radius_sq) {}

  RECFOURIER_INLINE void start_strip(float px) {
    const SpectrumTerms& t = terms_;
    for (int column = 0; column < kRunTiles; ++column) {
      Column& own = columns_[column];
      const Floats x = own.x = part_columns() + (px + static_cast<float>(column * kTileEdge));
      for (int part = 0; part < kParts; ++part) {
        const Floats dy = load(sample_dy_ + part * kLanes);
        own.shift[part] = phase_factor(x * t.shift_x_turns + dy * t.shift_y_turns) * t.value_scale;
      }
      // k² = a + b py + k2_yy py².
      const Floats a = t.k2_xx * x * x;
      const Floats b = t.k2_xy * x;
      own.chi[0] = t.chi_0 + t.chi_xx * x * x + t.chi_4 * a * a;
      own.chi[1] = t.chi_xy * x + 2 * t.chi_4 * a * b;
      own.chi[2] = t.chi_yy + t.chi_4 * (b * b + 2 * t.k2_yy * a);
      own.chi[3] = 2 * t.chi_4 * t.k2_yy * b;
    }
    chi_4_ = t.chi_4 * t.k2_yy * t.k2_yy;
    shifted_row_ = -kLanes;
  }

  RECFOURIER_INLINE void start_run(int row, float py) {
    if (row >= shifted_row_ + kLanes) {
      shifted_row_ = row;
      const Block shifts = phase_factor((to_floats(lane_numbers()) * run_step_ + py) * terms_.shift_y_turns);
      store(row_shifts_[0], shifts.re);
      store(row_shifts_[1], shifts.im);
    }
    run_shift_ = {splat(row_shifts_[0][row - shifted_row_]), splat(row_shifts_[1][row - shifted_row_])};
    RECFOURIER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Floats y = y_[part] = load(sample_dy_ + part * kLanes) + py;
      if (!has_ctf_) continue;
      RECFOURIER_UNROLL
      for (int column = 0; column < kRunTiles; ++column) {
        const Floats* chi = columns_[column].chi;
        sin_chi_[part][column] = (((chi_4_ * y + chi[3]) * y + chi[2]) * y + chi[1]) * y + chi[0];
      }
      take_sines(sin_chi_[part]);
    }
  }

  RECFOURIER_INLINE TilePart make(int column, int part, Block value, Floats density) const {
    const Floats x = columns_[column].x;
    const Floats y = y_[part];
    if (is_cut_) [[unlikely]]
      density = x * x + y * y <= static_cast<float>(terms_.radius_sq) ? density : Floats{};
    value = times(times(value, columns_[column].shift[part]), run_shift_);
    if (!has_ctf_) return {value * density, density};
    Floats envelope = splat(terms_.ctf.scale);
    if (fades_) [[unlikely]]
      envelope = ctf_envelope(terms_, frequency_sq(terms_, x, y), density);
    Floats c = envelope * sin_chi_[part][column];
    if (flipped_) [[unlikely]]
      c = magnitude(c);
    const Floats gain = density * c;
    return {value * gain, gain * c};
  }

 private:
  /// The tiles at one place in a strip's runs.
  struct Column {
    Floats x;
    Block shift[kParts];  ///< For a run at py = 0, times the values' scale.
    Floats chi[4];        ///< In turns, as a polynomial in py whose last coefficient is chi_4_.
  };

  const SpectrumTerms terms_;
  const float* sample_dy_;
  float run_step_;
  bool has_ctf_;
  bool flipped_;
  bool fades_;
  bool is_cut_;
  Column columns_[kRunTiles] = {};
  float chi_4_ = 0;
  int shifted_row_ = 0;
  float row_shifts_[2][kLanes] = {};  ///< Of the runs from `shifted_row_` on.
  Block run_shift_{};
  Floats y_[kParts] = {};
  Floats sin_chi_[kParts][kRunTiles] = {};
};

/// `shape` and `tiles` are copies, so that no store can alias them.
template <class Maker>
void fill_tiles(const SampleSource& source, const ImageShape shape, const float* columns, const Tiles tiles,
                float* values, float* weights) {
  Maker maker(source, tiles);
  const std::ptrdiff_t block_floats = std::ptrdiff_t{2} * kLanes * (shape.plane.fft.size + kSpareBlocks);
  const int strip_runs = 2 * tiles.half_rows;
  const float* density = tiles.density;
  for (const int* starts = tiles.run_start; starts < tiles.run_start + tiles.runs; starts += strip_runs) {
    const float px = tiles.px[starts[0]];
    const float* strip = columns + static_cast<int>(px) / kLanes * block_floats;
    maker.start_strip(px);
    for (int row = 0; row < strip_runs; ++row) {
      const int count = starts[row + 1] - starts[row];
      if (count == 0) continue;
      const float py = tiles.py[starts[row]];
      const int* positions = shape.row_position + static_cast<int>(py);
      const float* rows[kTileEdge];
      RECFOURIER_UNROLL
      for (int i = 0; i < kTileEdge; ++i) rows[i] = strip + std::ptrdiff_t{positions[i * tiles.row_step]} * 2 * kLanes;
      maker.start_run(row, py);
      RECFOURIER_UNROLL
      for (int column = 0; column < kRunTiles; ++column) {
        if (column == count) break;
        const std::ptrdiff_t offset = column * kTileEdge / kLanes * block_floats + column * kTileEdge % kLanes;
        TilePart parts[kParts];
        RECFOURIER_UNROLL
        for (int part = 0; part < kParts; ++part, density += kLanes) {
          const float* const* own = rows + part * kLanes / kTileEdge;
          parts[part] =
              maker.make(column, part, {load_rows(own, offset), load_rows(own, offset + kLanes)}, load(density));
        }
        // Streaming stores are fast only when they fill one cache line after another.
        for (int part = 0; part < kParts; ++part) stream(values + part * kLanes, parts[part].value.re);
        for (int part = 0; part < kParts; ++part) stream(values + kTileSamples + part * kLanes, parts[part].value.im);
        values += tiles.value_stride;
        if (weights == nullptr) continue;
        for (int part = 0; part < kParts; ++part) stream(weights + part * kLanes, parts[part].weight);
        weights += tiles.weight_stride;
      }
    }
  }
  finish_streaming();
}

inline void make_samples(const SampleSource& source, const ImageShape& shape, const float* columns, const Tiles& tiles,
                         float* values, float* weights) {
  (source.terms.plain ? fill_tiles<PlainSamples> : fill_tiles<GeneralSamples>)(source, shape, columns, tiles, values,
                                                                               weights);
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD

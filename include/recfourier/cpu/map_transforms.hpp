#pragma once

// The cpu backend's FFTs, for those who analyse finished maps. Each object serves one thread at a time.

#include <array>
#include <complex>
#include <cstddef>
#include <memory>
#include <span>

#include "recfourier/core/volume.hpp"

namespace recfourier::cpu {

enum class InstructionSet;
InstructionSet fastest_instruction_set();
class MapWorkspace;

/// `box` rows of up to box / 2 + 1 complex values, whose columns are transformed together: set every row, transform,
/// and get the rows that are wanted. The origin is at index 0, and no transform is normalised.
class Sheet {
 public:
  /// Real rows come and go this many at a time.
  static constexpr int kStripRows = 32;
  enum class Direction { forward = 1, inverse = -1 };

  explicit Sheet(int box, InstructionSet set = fastest_instruction_set());
  Sheet(Sheet&&) noexcept;
  Sheet& operator=(Sheet&&) noexcept;
  ~Sheet();
  static std::size_t bytes(int box);

  /// A null `values` stands for zeros.
  void set_row(int row, const std::complex<float>* values, int columns);
  void transform(int columns);
  void get_row(int row, Direction direction, std::complex<float>* values, int columns) const;

  /// The `box` real values of a row of the strip.
  float* strip_row(int row);
  /// Sets the rows from `first` on to the forward transforms of the strip's.
  void set_from_strip(int first);
  /// Fills the strip with the inverse transforms of the inverse's rows from `first` on, which are 0 after `columns`.
  void get_into_strip(int first, int columns);

 private:
  std::unique_ptr<MapWorkspace> work_;
};

/// Compares two maps under a round window, by transforms of a small box that holds it.
class WindowedSpectra {
 public:
  /// `profile` is the window by squared distance from its centre, up to a radius². What the map's faces leave of the
  /// window must fit the small box. The profile must outlive this.
  WindowedSpectra(int small_box, std::span<const float> profile, InstructionSet set = fastest_instruction_set());
  WindowedSpectra(WindowedSpectra&&) noexcept;
  WindowedSpectra& operator=(WindowedSpectra&&) noexcept;
  ~WindowedSpectra();
  static std::size_t bytes(int small_box);

  struct Map {
    const Volume* volume;
    float scale;  ///< It brings the values near 1, since their squares are taken in single precision.
  };
  /// Sets sums[|k|²] to {Σ Re a·conj b, Σ |a|², Σ |b|²} over the half transform kx >= 0. Fewer sums take less time, and
  /// have the same bits.
  void cross_power(Map a, Map b, const std::array<int, 3>& centre, std::span<std::array<double, 3>> sums);

 private:
  std::unique_ptr<MapWorkspace> work_;
  std::span<const float> profile_;
};

}  // namespace recfourier::cpu

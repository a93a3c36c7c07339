#include "analysis/spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>

namespace recfourier::analysis {
namespace {

/// The values in a cache line.
constexpr int kLine = 8;
constexpr int kStripRows = cpu::Sheet::kStripRows;

int padded(int reach) { return (reach + kLine) / kLine * kLine; }

/// An odd number of lines, or else a column's values would compete for a few of the cache's sets.
std::size_t plane_length(int box, int reach) {
  return (static_cast<std::size_t>(box) * padded(reach) / kLine | 1U) * kLine;
}

/// Along z each row lies in another page, where the processor would not look for it by itself.
void fetch_ahead(const Spectrum& spectrum, int y, int z, int columns) {
  const Complex* row = spectrum.row(y, std::min(z + 3, spectrum.box() - 1));
  for (int x = 0; x < columns; x += kLine) __builtin_prefetch(row + x, 0, 2);
}

bool is_empty(std::pair<int, int> rows) { return rows.first >= rows.second; }

/// SplitMix64's output for a position in its sequence.
std::uint64_t random_bits(std::uint64_t position) {
  std::uint64_t bits = (position + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  return (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
}

Transform::RowVisitor with_faces(Faces faces, int box, Transform::RowVisitor fill) {
  if (faces == Faces::kept) return fill;
  std::vector<float> window(box);
  for (int i = 0; i < box; ++i)
    window[i] = static_cast<float>(std::pow(std::sin(std::numbers::pi * (i + 0.5) / box), 2));
  return [window = std::move(window), fill = std::move(fill)](int y, int z, float* row) {
    fill(y, z, row);
    for (std::size_t x = 0; x < window.size(); ++x) row[x] *= window[x] * window[y] * window[z];
  };
}

}  // namespace

Spectrum::Spectrum(int box, int reach)
    : box_(box), row_length_(padded(reach)), plane_length_(plane_length(box, reach)), values_(box * plane_length_) {}

std::size_t Spectrum::bytes(int box, int reach) { return sizeof(Complex) * box * plane_length(box, reach); }

BoundedMask::BoundedMask(const Volume& mask, int threads) : volume(&mask), rows(mask.box) {
  parallel_for(mask.box, threads, [&](int z, int /*worker*/) {
    const auto is_zero = [&](int y) {
      return std::count(row_of(mask, y, z), row_of(mask, y, z) + mask.box, 0.0F) == mask.box;
    };
    int first = 0;
    int end = mask.box;
    while (first < end && is_zero(first)) ++first;
    while (first < end && is_zero(end - 1)) --end;
    rows[z] = {first, end};
  });
}

Filter radial_filter(int box, std::vector<float> gains) {
  return [box, gains = std::move(gains)](int y, int z, const Complex* from, Complex* to, int columns) {
    const int yz_sq = row_radius_sq(box, y, z);
    const int held = std::min(columns_within(static_cast<int>(gains.size()), yz_sq), columns);
    for (int x = 0; x < held; ++x) to[x] = gains[yz_sq + x * x] * from[x];
    std::fill(to + held, to + columns, Complex{});
  };
}

Filter random_phases(int box, int first_shell, int seed) {
  constexpr unsigned kPhaseBits = 10;
  std::vector<Complex> turns(1U << kPhaseBits);
  for (std::size_t i = 0; i < turns.size(); ++i) {
    turns[i] = std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(turns.size()));
  }
  return [=, turns = std::move(turns)](int y, int z, const Complex* from, Complex* to, int columns) {
    const auto turn_of = [&](int x, int row) {
      return turns[random_bits((static_cast<std::uint64_t>(seed) * box * box + row) * box + x) >> (64 - kPhaseBits)];
    };
    const int row = z * box + y;
    const int kept = std::min(columns_within(first_shell * first_shell, row_radius_sq(box, y, z)), columns);
    std::fill_n(to, kept, Complex{1});
    for (int x = kept; x < columns; ++x) to[x] = turn_of(x, row);
    const int mate = (box - z) % box * box + (box - y) % box;
    for (const int x : {0, box / 2}) {  // These planes hold both Friedel mates, which must stay conjugate.
      if (x < kept || x >= columns || 2 * x % box != 0) continue;
      if (mate < row) to[x] = std::conj(turn_of(x, mate));
      if (mate == row) to[x] = std::copysign(1.0F, to[x].real());
    }
    for (int x = 0; x < columns; ++x) {
      to[x] = {from[x].real() * to[x].real() - from[x].imag() * to[x].imag(),
               from[x].real() * to[x].imag() + from[x].imag() * to[x].real()};
    }
  };
}

Transform::Band radial_band(const Spectrum& spectrum, std::vector<float> gains) {
  const int reach = columns_within(static_cast<int>(gains.size()), 0) - 1;
  return {&spectrum, reach, radial_filter(spectrum.box(), std::move(gains))};
}

Transform::Transform(int box, int threads) : box_(box) {
  sheets_.reserve(threads);
  for (int worker = 0; worker < threads; ++worker) sheets_.push_back({cpu::Sheet(box), cpu::Sheet(box)});
}

std::size_t Transform::bytes(int box, int threads) { return 2 * threads * cpu::Sheet::bytes(box); }

Transform::Rows Transform::rows_of(const RowRange& range) const {
  Rows rows(box_, {0, box_});
  for (int z = 0; range && z < box_; ++z) rows[z] = range(z);
  return rows;
}

int Transform::columns_of(Extent extent, int y, int z) const {
  const int last = box_ / 2;
  return extent == Extent::whole ? last + 1 : columns_within(last * (last + 1) + 1, row_radius_sq(box_, y, z));
}

void Transform::inverse_along_z(const Band& band, const Rows& wanted, Spectrum& to) {
  const int columns = std::min(band.reach, box_ / 2) + 1;
  const auto is_held = [&](int i) { return std::abs(Grid{box_}.unwrap(i)) < columns; };
  parallel_for(box_, threads(), [&](int y, int worker) {
    if (!is_held(y)) return;
    cpu::Sheet& sheet = sheets_[worker][0];
    std::vector<Complex> filtered(columns);
    for (int z = 0; z < box_; ++z) {
      const Complex* row = is_held(z) ? band.spectrum->row(y, z) : nullptr;
      if (row != nullptr) fetch_ahead(*band.spectrum, y, z, columns);
      if (row != nullptr && band.filter)
        band.filter(y, z, std::exchange(row, filtered.data()), filtered.data(), columns);
      sheet.set_row(z, row, columns);
    }
    sheet.transform(columns);
    for (int z = 0; z < box_; ++z) {
      if (is_empty(wanted[z])) continue;
      fetch_ahead(to, y, z, columns);
      sheet.get_row(z, Direction::inverse, to.row(y, z), columns);
    }
  });
}

void Transform::forward_along_z(const Rows& nonzero, Extent extent, Spectrum& spectrum) {
  parallel_for(box_, threads(), [&](int y, int worker) {
    cpu::Sheet& sheet = sheets_[worker][0];
    const int columns = columns_of(extent, y, 0);
    for (int z = 0; z < box_; ++z) {
      if (!is_empty(nonzero[z])) fetch_ahead(spectrum, y, z, columns);
      sheet.set_row(z, is_empty(nonzero[z]) ? nullptr : spectrum.row(y, z), columns);
    }
    sheet.transform(columns);
    for (int z = 0; z < box_; ++z) {
      const int kept = columns_of(extent, y, z);
      fetch_ahead(spectrum, y, z, kept);
      sheet.get_row(z, Direction::forward, spectrum.row(y, z), kept);
    }
  });
}

void Transform::inverse_along_y(const Spectrum& spectrum, int z, int reach, cpu::Sheet& sheet) const {
  for (int y = 0; y < box_; ++y) {
    sheet.set_row(y, std::abs(Grid{box_}.unwrap(y)) > reach ? nullptr : spectrum.row(y, z), reach + 1);
  }
  sheet.transform(reach + 1);
}

void Transform::forward_along_y(cpu::Sheet& sheet, int z, std::pair<int, int> nonzero, Extent extent,
                                Spectrum& spectrum) const {
  for (int y = 0; y < box_; ++y) {
    if (y < nonzero.first || y >= nonzero.second) sheet.set_row(y, nullptr, box_ / 2 + 1);
  }
  sheet.transform(box_ / 2 + 1);
  for (int y = 0; y < box_; ++y) sheet.get_row(y, Direction::forward, spectrum.row(y, z), columns_of(extent, y, 0));
}

void Transform::forward(const RowVisitor& fill, Spectrum& spectrum, Extent extent, const RowRange& nonzero) {
  const Rows rows = rows_of(nonzero);
  parallel_for(box_, threads(), [&](int z, int worker) {
    if (is_empty(rows[z])) return;
    cpu::Sheet& sheet = sheets_[worker][0];
    for (int first = rows[z].first; first < rows[z].second; first += kStripRows) {
      for (int y = first; y < std::min(first + kStripRows, box_); ++y) fill(y, z, sheet.strip_row(y - first));
      sheet.set_from_strip(first);
    }
    forward_along_y(sheet, z, rows[z], extent, spectrum);
  });
  forward_along_z(rows, extent, spectrum);
}

void Transform::forward(const Volume& map, Spectrum& spectrum, Faces faces, Extent extent) {
  forward(with_faces(faces, box_, [&](int y, int z, float* row) { std::copy_n(row_of(map, y, z), box_, row); }),
          spectrum, extent);
}

void Transform::forward(const Volume& map, const BoundedMask& mask, Spectrum& spectrum, Faces faces) {
  const auto product = [&](int y, int z, float* row) {
    std::transform(row_of(map, y, z), row_of(map, y, z) + box_, row_of(*mask.volume, y, z), row, std::multiplies{});
  };
  forward(with_faces(faces, box_, product), spectrum, Extent::shells, [&](int z) { return mask.rows[z]; });
}

void Transform::inverse(const Band& band, Spectrum& work, const RowVisitor& take, const RowRange& wanted) {
  const int reach = std::min(band.reach, box_ / 2);
  const Rows rows = rows_of(wanted);
  inverse_along_z(band, rows, work);
  parallel_for(box_, threads(), [&](int z, int worker) {
    if (is_empty(rows[z])) return;
    const auto [begin, end] = rows[z];
    cpu::Sheet& sheet = sheets_[worker][0];
    inverse_along_y(work, z, reach, sheet);
    for (int first = begin; first < end; first += kStripRows) {
      sheet.get_into_strip(first, reach + 1);
      for (int y = first; y < std::min(first + kStripRows, end); ++y) take(y, z, sheet.strip_row(y - first));
    }
  });
}

Volume Transform::inverse(const Band& band, Spectrum& work, double voxel_angstrom) {
  Volume map(box_, voxel_angstrom);
  const auto scale = static_cast<float>(1 / std::pow(box_, 3));
  inverse(band, work, [&](int y, int z, const float* row) {
    std::transform(row, row + box_, &map.at(0, y, z), [scale](float value) { return scale * value; });
  });
  return map;
}

void Transform::multiply(Spectrum& spectrum, const Filter& filter, const BoundedMask& mask, Faces faces) {
  const auto scale = static_cast<float>(1 / std::pow(box_, 3));
  const RowVisitor apply = with_faces(faces, box_, [&](int y, int z, float* row) {
    std::transform(row, row + box_, row_of(*mask.volume, y, z), row,
                   [scale](float a, float b) { return a * (scale * b); });
  });
  inverse_along_z({&spectrum, box_ / 2, filter}, mask.rows, spectrum);
  parallel_for(box_, threads(), [&](int z, int worker) {
    if (is_empty(mask.rows[z])) return;
    auto& [from, to] = sheets_[worker];
    inverse_along_y(spectrum, z, box_ / 2, from);
    for (int first = mask.rows[z].first; first < mask.rows[z].second; first += kStripRows) {
      from.get_into_strip(first, box_ / 2 + 1);
      for (int i = 0; i < std::min(kStripRows, box_ - first); ++i) {
        std::copy_n(from.strip_row(i), box_, to.strip_row(i));
        apply(first + i, z, to.strip_row(i));
      }
      to.set_from_strip(first);
    }
    forward_along_y(to, z, mask.rows[z], Extent::shells, spectrum);
  });
  forward_along_z(mask.rows, Extent::shells, spectrum);
}

std::vector<int> shell_table(int box) {
  std::vector<int> shell_of;
  for (int shell = 0; shell <= box / 2; ++shell) shell_of.resize(shell * (shell + 1) + 1, shell);
  return shell_of;
}

std::vector<double> shell_sizes(int box) {
  const int end_sq = (box / 2 + 1) * (box / 2) + 1;
  std::vector<int> rows_up_to(end_sq);  // By ky² + kz².
  for (int z = 0; z < box; ++z) {
    for (int y = 0; y < box; ++y) {
      if (const int yz_sq = row_radius_sq(box, y, z); yz_sq < end_sq) ++rows_up_to[yz_sq];
    }
  }
  std::partial_sum(rows_up_to.begin(), rows_up_to.end(), rows_up_to.begin());
  std::vector<double> sizes(box / 2 + 1);  // At first of the balls.
  for (int shell = 0; shell <= box / 2; ++shell) {
    for (int x = 0; x <= shell; ++x) sizes[shell] += rows_up_to[shell * (shell + 1) - x * x];
  }
  std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
  return sizes;
}

double low_pass(double radius, int cutoff_shell) {
  return 0.5 + 0.5 * std::cos(std::numbers::pi * std::clamp((radius - cutoff_shell + 1) / 2, 0.0, 1.0));
}

double CrossPower::correlation() const {
  const double norm = std::sqrt(power_a * power_b);
  return norm > 0 ? std::clamp(cross / norm, -1.0, 1.0) : 0;
}

std::vector<CrossPower> shell_cross_power(const Spectrum& a, const Spectrum& b, int threads) {
  const int box = a.box();
  const std::vector<int> shell_of = shell_table(box);
  std::vector<CrossPower> total(box / 2 + 1);
  std::vector<std::vector<CrossPower>> planes(box);
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    std::vector<CrossPower>& sums = planes[z] = total;
    for (int y = 0; y < box; ++y) {
      const int yz_sq = row_radius_sq(box, y, z);
      const Complex* row_a = a.row(y, z);
      const Complex* row_b = b.row(y, z);
      const int columns = columns_within(static_cast<int>(shell_of.size()), yz_sq);
      for (int x = 0; x < columns; ++x) sums[shell_of[yz_sq + x * x]].add(cross_power(row_a[x], row_b[x]));
    }
  });
  for (const std::vector<CrossPower>& plane : planes) {
    for (std::size_t shell = 0; shell < total.size(); ++shell) total[shell].add(plane[shell]);
  }
  return total;
}

std::vector<double> correlations(std::span<const CrossPower> shells) {
  std::vector<double> curve(shells.size());
  std::ranges::transform(shells, curve.begin(), &CrossPower::correlation);
  return curve;
}

std::vector<double> fsc_of(std::span<const CrossPower> shells, int last_shell) {
  std::vector<double> curve = correlations(shells);
  if (last_shell < std::ssize(curve)) std::fill(curve.begin() + last_shell + 1, curve.end(), 0);
  curve[0] = 1;
  return curve;
}

}  // namespace recfourier::analysis

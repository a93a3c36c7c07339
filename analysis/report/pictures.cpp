#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "recfourier/analysis/report.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::report {
namespace {

/// Larger maps are binned, since the page shows a picture at about half this size.
constexpr int kMostPixels = 512;

using Picture = std::vector<float>;  // Square, with the lowest row first.

std::string big_endian(std::uint32_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U), static_cast<char>(value >> 8U),
          static_cast<char>(value)};
}

const Bytef* bytes_of(const std::string& text) { return reinterpret_cast<const Bytef*>(text.data()); }

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body + big_endian(crc32(0, bytes_of(body), body.size()));
}

/// 8-bit grey from `black` to `white`, with the lowest row at the bottom, as map viewers show it.
std::string to_png(const Picture& picture, int size, double black, double white) {
  std::string rows;
  for (int y = size - 1; y >= 0; --y) {
    rows += '\0';  // The row is not filtered.
    for (int x = 0; x < size; ++x) {
      const double level = white > black ? (picture[y * size + x] - black) / (white - black) : 0.5;
      rows += static_cast<char>(std::lround(255 * std::clamp(level, 0.0, 1.0)));
    }
  }
  uLongf length = compressBound(rows.size());
  std::string packed(length, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &length, bytes_of(rows), rows.size(), Z_BEST_SPEED) != Z_OK) {
    throw Error("zlib could not compress a picture for the report");
  }
  packed.resize(length);
  const std::string header = big_endian(size) + big_endian(size) + std::string{8, 0, 0, 0, 0};
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + png_chunk("IDAT", packed) + png_chunk("IEND", "");
}

/// Sums of `factor` × `factor` pixels. Any remainder at the high edges is dropped.
Picture binned(const Picture& picture, int size, int factor) {
  const int small = size / factor;
  Picture result(static_cast<std::size_t>(small) * small);
  for (int y = 0; y < small * factor; ++y) {
    for (int x = 0; x < small * factor; ++x) result[y / factor * small + x / factor] += picture[y * size + x];
  }
  return result;
}

/// The three share one grey scale, which leaves out the extreme 0.05 % at each end.
std::array<std::string, 3> to_pngs(std::array<Picture, 3> pictures, int box) {
  const int factor = (box + kMostPixels - 1) / kMostPixels;
  std::vector<float> values;
  for (Picture& picture : pictures) {
    picture = binned(picture, box, factor);
    values.insert(values.end(), picture.begin(), picture.end());
  }
  const auto ranked = [&](std::size_t rank) {
    std::nth_element(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(rank), values.end());
    return values[rank];
  };
  const std::size_t outliers = values.size() / 2000;
  const float black = ranked(outliers);
  const float white = ranked(values.size() - 1 - outliers);
  const auto png = [&](int axis) { return to_png(pictures.at(axis), box / factor, black, white); };
  return {png(0), png(1), png(2)};
}

}  // namespace

MapPictures take_pictures(const Volume& volume, int threads) {
  const int box = volume.box;
  const int centre = box / 2;
  const Picture blank(static_cast<std::size_t>(box) * box);
  std::array<Picture, 3> slices{blank, blank, blank};
  std::array<Picture, 3> projections = slices;
#pragma omp parallel for num_threads(threads)
  for (int row = 0; row < box; ++row) {
    float* along_z = &projections[0][row * box];
    float* along_y = &projections[1][row * box];
    for (int i = 0; i < box; ++i) {
      slices[0][row * box + i] = volume.at(i, row, centre);
      slices[1][row * box + i] = volume.at(i, centre, row);
      slices[2][row * box + i] = volume.at(centre, i, row);
      float along_x = 0;
#pragma omp simd reduction(+ : along_x)
      for (int x = 0; x < box; ++x) {
        along_z[x] += volume.at(x, row, i);
        along_y[x] += volume.at(x, i, row);
        along_x += volume.at(x, i, row);
      }
      projections[2][row * box + i] = along_x;
    }
  }
  return {box, volume.voxel_angstrom, statistics(volume, threads), to_pngs(std::move(slices), box),
          to_pngs(std::move(projections), box)};
}

void ViewHistogram::add(const EulerAngles& angles) {
  const Vector3 direction = euler_matrix(angles)[2];
  const auto bin = [](double fraction, int bins) { return std::clamp(static_cast<int>(fraction * bins), 0, bins - 1); };
  const int rot_bin = bin((degrees(std::atan2(direction[1], direction[0])) + 180) / 360, kRotBins);
  ++counts_.at(bin((1 - direction[2]) / 2, kTiltBins) * kRotBins + rot_bin);
  ++total_;
}

}  // namespace recfourier::report

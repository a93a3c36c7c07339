#include "analysis/report/pictures.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "analysis/report/colours.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::report {
namespace {

/// Larger maps are binned, since the page shows a picture at about half this size.
constexpr int kMostPixels = 512;
/// The same for the classes side by side.
constexpr int kMostSmallPixels = 160;

std::string big_endian(std::uint32_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U), static_cast<char>(value >> 8U),
          static_cast<char>(value)};
}

const Bytef* bytes_of(const std::string& text) { return reinterpret_cast<const Bytef*>(text.data()); }

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body + big_endian(crc32(0, bytes_of(body), body.size()));
}

/// pixel(x, y) gives one byte for grey or three for a colour. The lowest row is at the bottom, as map viewers show it.
template <class Pixel>
std::string to_png(int size, Pixel pixel) {
  std::string rows;
  for (int y = size - 1; y >= 0; --y) {
    rows += '\0';  // The row is not filtered.
    for (int x = 0; x < size; ++x) {
      for (const std::uint8_t channel : pixel(x, y)) rows += static_cast<char>(channel);
    }
  }
  uLongf length = compressBound(rows.size());
  std::string packed(length, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &length, bytes_of(rows), rows.size(), Z_BEST_SPEED) != Z_OK) {
    throw Error("zlib could not compress a picture for the report");
  }
  packed.resize(length);
  const char colour_type = pixel(0, 0).size() == 1 ? 0 : 2;
  const std::string header = big_endian(size) + big_endian(size) + std::string{8, colour_type, 0, 0, 0};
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

std::array<Picture, 3> binned_to(int most_pixels, const std::array<Picture, 3>& pictures, int box) {
  const int factor = (box + most_pixels - 1) / most_pixels;
  return {binned(pictures[0], box, factor), binned(pictures[1], box, factor), binned(pictures[2], box, factor)};
}

std::array<std::string, 3> to_pngs(const std::array<Picture, 3>& pictures, int box, int threads) {
  const std::vector<std::string> pngs = to_grey_pngs(binned_to(kMostPixels, pictures, box), threads);
  return {pngs[0], pngs[1], pngs[2]};
}

/// Across z, y and x.
std::array<Picture, 3> central_slices(const Volume& volume) {
  const int centre = volume.box / 2;
  std::array<Picture, 3> slices;
  for (int row = 0; row < volume.box; ++row) {
    for (int i = 0; i < volume.box; ++i) {
      slices[0].push_back(volume.at(i, row, centre));
      slices[1].push_back(volume.at(i, centre, row));
      slices[2].push_back(volume.at(centre, i, row));
    }
  }
  return slices;
}

/// Where a slice of a mask is one half, by marching squares.
std::string outline(const Picture& mask, int size) {
  constexpr std::array<std::array<int, 2>, 5> kAround{{{0, 0}, {1, 0}, {1, 1}, {0, 1}, {0, 0}}};
  constexpr int kMostPieces = 20'000;  // A speckled mask must not swell the page.
  std::string path;
  int ends = 0;
  for (int y = 0; y + 1 < size && ends < 2 * kMostPieces; ++y) {
    for (int x = 0; x + 1 < size; ++x) {
      for (int side = 0; side < 4; ++side) {
        const auto [x1, y1] = kAround[side];
        const auto [x2, y2] = kAround[side + 1];
        const double from = mask[(y + y1) * size + x + x1];
        const double to = mask[(y + y2) * size + x + x2];
        if ((from > 0.5) == (to > 0.5)) continue;
        const double part = (0.5 - from) / (to - from);
        path += fmt::format("{}{:.1f} {:.1f}", ends++ % 2 == 0 ? 'M' : 'L', x + std::lerp(x1, x2, part) + 0.5,
                            size - (y + std::lerp(y1, y2, part) + 0.5));
      }
    }
  }
  return path;
}

/// Dark outside the mask, if there is one.
std::string local_resolution_png(const Picture& angstroms, const Picture& mask, int box, ResolutionScale scale) {
  const int step = (box + kMostPixels - 1) / kMostPixels;
  return to_png(box / step, [&](int x, int y) {
    const int at = (y * box + x) * step;
    return angstroms[at] > 0 && (mask.empty() || mask[at] > 0.5F) ? scale.colour(angstroms[at]) : Colour{24, 28, 34};
  });
}

}  // namespace

std::vector<std::string> to_grey_pngs(std::span<const Picture> pictures, int threads) {
  std::vector<float> values;
  for (const Picture& picture : pictures) values.insert(values.end(), picture.begin(), picture.end());
  const auto ranked = [&](std::size_t rank) {
    std::nth_element(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(rank), values.end());
    return values[rank];
  };
  const std::size_t outliers = values.size() / 2000;
  const float black = ranked(outliers);
  const float white = ranked(values.size() - 1 - outliers);
  std::vector<std::string> pngs(pictures.size());
  parallel_for(static_cast<int>(pictures.size()), threads, [&](int index, int /*worker*/) {
    const Picture& picture = pictures[index];
    const auto size = static_cast<int>(std::lround(std::sqrt(picture.size())));
    pngs[index] = to_png(size, [&](int x, int y) {
      const double level = white > black ? (picture[y * size + x] - black) / (white - black) : 0.5;
      return std::array{static_cast<std::uint8_t>(std::lround(255 * std::clamp(level, 0.0, 1.0)))};
    });
  });
  return pngs;
}

MapPictures take_pictures(const Volume& volume, int threads) {
  const int box = volume.box;
  const Picture blank(static_cast<std::size_t>(box) * box);
  std::array<Picture, 3> projections{blank, blank, blank};
#pragma omp parallel for num_threads(threads)
  for (int row = 0; row < box; ++row) {
    float* along_z = &projections[0][row * box];
    float* along_y = &projections[1][row * box];
    for (int i = 0; i < box; ++i) {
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
  const std::array<Picture, 3> slices = central_slices(volume);
  return {box,
          volume.voxel_angstrom,
          statistics(volume, threads),
          to_pngs(slices, box, threads),
          to_pngs(projections, box, threads),
          binned_to(kMostSmallPixels, slices, box),
          binned_to(kMostSmallPixels, projections, box)};
}

ValidationPictures take_pictures(const analysis::Validation& validation, int threads) {
  ValidationPictures pictures{validation.findings};
  const int box = validation.sharpened.box;
  if (box == 0) return pictures;
  pictures.sharpened_png = to_pngs(central_slices(validation.sharpened), box, threads);
  const std::array<Picture, 3> mask = central_slices(validation.mask);
  const std::array<Picture, 3> local = central_slices(validation.local_resolution);
  parallel_for(3, threads, [&](int axis, int /*worker*/) {
    pictures.mask_outline[axis] = outline(mask[axis], validation.mask.box);
    if (const auto& spread = validation.findings.local_resolution) {
      pictures.local_resolution_png[axis] =
          local_resolution_png(local[axis], mask[axis], box, {spread->finest, spread->coarsest});
    }
  });
  return pictures;
}

void ViewHistogram::add(const EulerAngles& angles) {
  const Vector3 direction = euler_matrix(angles)[2];
  const auto bin = [](double fraction, int bins) { return std::clamp(static_cast<int>(fraction * bins), 0, bins - 1); };
  const int rot_bin = bin((degrees(std::atan2(direction[1], direction[0])) + 180) / 360, kRotBins);
  ++counts_.at(bin((1 - direction[2]) / 2, kTiltBins) * kRotBins + rot_bin);
  ++total_;
}

}  // namespace recfourier::report

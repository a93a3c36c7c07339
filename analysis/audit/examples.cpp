#include <algorithm>
#include <cmath>
#include <utility>

#include "recfourier/analysis/audit/judgement.hpp"

namespace recfourier::analysis {
namespace {

constexpr int kExampleBox = 64;
/// In its pixels. A particle shows only when its image is smoothed this much.
constexpr double kBlurPx = 1.3;

/// Smooths and samples each row, and transposes.
std::vector<float> shrunk_rows(std::span<const float> pixels, int length) {
  const int rows = static_cast<int>(pixels.size()) / length;
  const double step = 1.0 * length / kExampleBox;
  std::vector<float> result(std::size_t{kExampleBox} * rows);
  for (int x = 0; x < kExampleBox; ++x) {
    const double centre = (x + 0.5) * step - 0.5;
    const double sigma = std::max(kBlurPx * step, 0.5);
    const int first = std::max(static_cast<int>(centre - 3 * sigma), 0);
    const int last = std::min(static_cast<int>(centre + 3 * sigma) + 1, length - 1);
    float* column = &result[std::size_t{1} * x * rows];
    float total = 0;
    for (int i = first; i <= last; ++i) {
      const auto weight = static_cast<float>(std::exp(-std::pow((i - centre) / sigma, 2) / 2));
      total += weight;
      for (int y = 0; y < rows; ++y) column[y] += weight * pixels[std::size_t{1} * y * length + i];
    }
    for (int y = 0; y < rows; ++y) column[y] /= total;
  }
  return result;
}

}  // namespace

FitExample make_example(std::string name, float scale, std::span<const float> image, std::span<const float> projection,
                        int box) {
  const auto small = [&](std::span<const float> pixels) { return shrunk_rows(shrunk_rows(pixels, box), box); };
  return {std::move(name), scale, kExampleBox, small(image), small(projection)};
}

}  // namespace recfourier::analysis

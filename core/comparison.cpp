// The parts of Projector::compare that need no backend.

#include <algorithm>
#include <cmath>
#include <new>

#include "recfourier/core/fft.hpp"
#include "recfourier/core/projector.hpp"

namespace recfourier {
namespace {

/// An image and its half transform, aligned as FFTW likes them.
struct Transformed {
  explicit Transformed(Grid frame)
      : pixels(fftwf_alloc_real(std::size_t{1} * frame.size * frame.size)),
        values(fftwf_alloc_complex(frame.plane_voxels())) {
    if (!pixels || !values) throw std::bad_alloc();
  }

  struct Free {
    void operator()(void* memory) const { fftwf_free(memory); }
  };
  std::unique_ptr<float, Free> pixels;
  std::unique_ptr<fftwf_complex, Free> values;
};

void add_up(const ShellSamples& samples, const fftwf_complex* image, const fftwf_complex* model,
            std::span<ShellSums> shells) {
  for (std::size_t shell = 0; shell < shells.size(); ++shell) {
    ShellSums sums;
    for (std::uint32_t i = samples.starts[shell]; i < samples.starts[shell + 1]; ++i) {
      const float* x = image[samples.places[i]];
      const float* s = model[samples.places[i]];
      sums.add(x[0], x[1], s[0], s[1]);
    }
    shells[shell] = sums;
  }
}

}  // namespace

ShellSamples::ShellSamples(int box_px) {
  const Grid frame{box_px};
  std::vector<std::vector<std::uint32_t>> shells(shell_count(box_px));
  for (int row = 0; row < box_px; ++row) {
    const int py = frame.unwrap(row);
    for (int px = py < 0 ? 1 : 0; px <= frame.reach(); ++px) {
      const auto shell = static_cast<std::size_t>(std::lround(std::sqrt(px * px + py * py)));
      if (shell < shells.size()) shells[shell].push_back(row * frame.row_length() + px);
    }
  }
  starts.push_back(0);
  for (const std::vector<std::uint32_t>& shell : shells) {
    places.insert(places.end(), shell.begin(), shell.end());
    starts.push_back(places.size());
  }
}

void Projector::compare(const Batch& batch, int box_px, std::span<ShellSums> sums) {
  const Grid frame{box_px};
  const std::size_t pixels = std::size_t{1} * box_px * box_px;
  const std::size_t shells = shell_count(box_px);
  const ShellSamples samples(box_px);
  const FloatFftPlan fft = make_fft_plan([&] {
    const Transformed any(frame);
    return fftwf_plan_dft_r2c_2d(box_px, box_px, any.pixels.get(), any.values.get(), FFTW_ESTIMATE);
  });
  project(batch.particles, [&](std::size_t first, std::span<float> projections) {
    std::vector<std::byte> stored(pixels * bytes_per_pixel(batch.format.type));
    const Transformed image(frame);
    const Transformed model(frame);
    for (std::size_t i = 0; i < projections.size() / pixels; ++i) {
      batch.read(first + i, 1, stored.data());
      decode_pixels(stored.data(), batch.format, {image.pixels.get(), pixels});
      std::copy_n(&projections[i * pixels], pixels, model.pixels.get());
      for (const Transformed* each : {&image, &model}) {
        fftwf_execute_dft_r2c(fft.get(), each->pixels.get(), each->values.get());
      }
      add_up(samples, image.values.get(), model.values.get(), sums.subspan((first + i) * shells, shells));
    }
  });
}

}  // namespace recfourier

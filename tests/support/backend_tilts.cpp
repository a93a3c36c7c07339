// What tilt series ask of a backend: dose weights, and particles that are cut out of larger images.

#include <atomic>
#include <cstring>
#include <random>

#include "recfourier/core/sums.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"
#include "support/backend_suite.hpp"

namespace recfourier::test {
namespace {

constexpr int kBox = 12;

/// Squares at random places of a few oblong images of random bytes.
struct Sources {
  static constexpr int kWidthPx = 37;
  static constexpr int kHeightPx = 29;
  static constexpr std::size_t kParticlesEach = 7;

  Sources(std::size_t count, PixelFormat pixel_format)
      : format(pixel_format), image_bytes(bytes_per_pixel(format.type) * kWidthPx * kHeightPx) {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    for (std::size_t i = 0; i < count; ++i) {
      places.push_back({i / kParticlesEach, kWidthPx, kHeightPx, static_cast<int>(random() % (kWidthPx - kBox + 1)),
                        static_cast<int>(random() % (kHeightPx - kBox + 1))});
    }
    bytes.resize((places.back().source + 1) * image_bytes);
    // Such bytes make a moderate number in every format.
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(0x3C + random() % 6);
  }

  void cut(const Particle& particle, std::byte* out) const {
    const CutOut& place = places[particle.id];
    const std::size_t pixel = bytes_per_pixel(format.type);
    for (std::size_t row = 0; row < kBox; ++row) {
      std::memcpy(out + row * kBox * pixel,
                  &bytes[place.source * image_bytes + ((place.y_px + row) * kWidthPx + place.x_px) * pixel],
                  kBox * pixel);
    }
  }

  PixelFormat format;
  std::size_t image_bytes;
  std::vector<CutOut> places;
  std::vector<std::byte> bytes;
};

}  // namespace

TEST_P(BackendContract, WeightsByDoseAsTheReferenceDoes) {
  ImageSet set = gaussian_set(16, 40, 1);
  const Plan plan({.ctf = CtfMode::weighted}, set.optics);
  const auto sums_of = [&](const auto& make) {
    const auto backend = make(plan, {});
    insert_all(*backend, plan, set);
    return read_sums(*backend, plan, 0, 1);
  };
  const Sums undamaged = sums_of(GetParam().make);
  for (Particle& particle : set.particles) particle.dose_per_angstrom2 = 3.0F * static_cast<float>(particle.id);
  const Sums sums = sums_of(GetParam().make);
  const SumsDifference gap = difference(sums, sums_of(reference::make_backend));
  EXPECT_LE(gap.num, 2e-4);
  EXPECT_LE(gap.den, 2e-4);
  EXPECT_GT(difference(sums, undamaged).den, 0.5);
}

TEST_P(BackendContract, CutsOutTheSamePixelsAndFetchesEachSourceOnce) {
  const ImageSet set = gaussian_set(kBox, 30);
  const Plan plan({}, set.optics);
  for (const PixelFormat format : {PixelFormat{PixelType::uint8}, {PixelType::float16, true}, {PixelType::float32}}) {
    const Sources sources(set.particles.size(), format);
    std::atomic<std::size_t> fetched_bytes = 0;
    std::atomic<std::size_t> cut_here = 0;
    const CutOuts cut_outs{[&](const Particle& particle) { return sources.places[particle.id]; },
                           [&](const Particle& particle, std::size_t first_byte, std::span<std::byte> out) {
                             const std::size_t start = sources.places[particle.id].source * sources.image_bytes;
                             std::memcpy(out.data(), &sources.bytes[start + first_byte], out.size());
                             fetched_bytes += out.size();
                           }};
    const auto sums_with = [&](const CutOuts* offered) {
      const auto backend =
          GetParam().make(plan, {.threads = 2, .expected_images = 10, .source_bytes = sources.image_bytes});
      const ImageReader read = [&](std::size_t first, std::size_t count, std::byte* out) {
        for (std::size_t i = 0; i < count; ++i) {
          sources.cut(set.particles[first + i], out + i * kBox * kBox * bytes_per_pixel(format.type));
        }
        cut_here += count;
      };
      backend->insert({set.particles, format, read, offered});
      return read_sums(*backend, plan, 0, 1);
    };
    const Sums sums = sums_with(&cut_outs);
    EXPECT_EQ(fetched_bytes, cut_here == 0 ? sources.bytes.size() : 0);
    const Sums expected = sums_with(nullptr);
    EXPECT_GT(expected.den[plan.grid().index(0, 0, 0)], 0);
    EXPECT_EQ(difference(sums, expected).num, 0);
  }
}

}  // namespace recfourier::test

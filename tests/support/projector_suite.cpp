#include "support/projector_suite.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "recfourier/core/error.hpp"
#include "recfourier/core/fft.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"
#include "recfourier/cpu_reference/reference_projector.hpp"

namespace recfourier::test {
namespace {

using Images = std::vector<std::vector<float>>;

/// Each run of particles of one box goes in one call.
Images project_all(Projector& projector, const Plan& plan, std::span<const Particle> particles) {
  Images images;
  while (!particles.empty()) {
    const auto box_of = [&](const Particle& particle) { return plan.frame_of(particle.optics).box_px; };
    const int box = box_of(particles.front());
    const std::size_t count =
        std::ranges::find_if(particles, [&](const Particle& other) { return box_of(other) != box; }) -
        particles.begin();
    std::vector<float> pixels(count * box * box, NAN);
    project_into(projector, particles.first(count), pixels);
    for (auto image = pixels.begin(); image != pixels.end(); image += box * box) {
      images.emplace_back(image, image + box * box);
    }
    particles = particles.subspan(count);
  }
  return images;
}

Images project_all(const ProjectorCandidate& candidate, const Plan& plan, std::span<const float> map,
                   std::span<const Particle> particles, int threads = 1) {
  const auto projector = candidate.make(plan, {.threads = threads});
  projector->set_map(0, map);
  return project_all(*projector, plan, particles);
}

double dot(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The relative L2 difference of the worst image.
double worst_difference(const Images& found, const Images& expected) {
  double worst = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    std::vector<float> gap = found.at(i);
    std::ranges::transform(gap, expected[i], gap.begin(), std::minus<>());
    const double difference = std::sqrt(dot(gap, gap) / dot(expected[i], expected[i]));
    if (!std::isfinite(difference)) return INFINITY;
    worst = std::max(worst, difference);
  }
  return worst;
}

struct Case {
  Settings settings;
  ImageSet set;
};

/// A scenario of the backends, with a few particles and a dose for some. Symmetry plays no part in a projection.
Case prepared(std::string_view name, int least_box = 0) {
  const std::vector<Scenario> all = scenarios();
  const Scenario& scenario = all.at(std::ranges::find(all, name, &Scenario::name) - all.begin());
  Case made{{}, gaussian_set(std::max(scenario.box, least_box), 6)};
  scenario.prepare(made.settings, made.set);
  made.settings.operators = {kIdentity3};
  made.settings.helix.reset();
  for (std::size_t i = 0; i < made.set.particles.size(); i += 3) made.set.particles[i].dose_per_angstrom2 = 20;
  return made;
}

/// Σ over the grid of conj(FFT(map / B)) · num, which is P³ times the map's product with the method's `rhs`.
double product_with_sums(const Plan& plan, const Volume& map, const Sums& sums) {
  const Grid grid = plan.grid();
  const int size = grid.size;
  std::vector<double> padded(std::size_t{1} * size * size * size);
  std::vector<std::complex<double>> transform(grid.voxels());
  const auto fft = make_fft_plan([&] {
    return fftw_plan_dft_r2c_3d(size, size, size, padded.data(), reinterpret_cast<fftw_complex*>(transform.data()),
                                FFTW_ESTIMATE);
  });
  const int centre = map.box / 2;
  for (int z = -centre; z < map.box - centre; ++z) {
    for (int y = -centre; y < map.box - centre; ++y) {
      for (int x = -centre; x < map.box - centre; ++x) {
        padded[(grid.wrap(z) * size + grid.wrap(y)) * size + grid.wrap(x)] =
            map.at(x + centre, y + centre, z + centre) /
            plan.blob().transform(1.0 * (x * x + y * y + z * z) / size / size);
      }
    }
  }
  fftw_execute(fft.get());
  double total = 0;
  for (int kz = -grid.reach(); kz <= grid.reach(); ++kz) {
    for (int ky = -grid.reach(); ky <= grid.reach(); ++ky) {
      for (int kx = 0; kx <= grid.reach(); ++kx) {
        const std::complex<double> value = transform[(grid.wrap(kz) * size + grid.wrap(ky)) * grid.row_length() + kx];
        total += (kx == 0 ? 1 : 2) * (std::conj(value) * std::complex<double>(sums.num[grid.index(kx, ky, kz)])).real();
      }
    }
  }
  return total;
}

}  // namespace

std::vector<float> noise_map(int box, std::uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> voxels(std::size_t{1} * box * box * box);
  for (float& voxel : voxels) voxel = normal(random);
  return voxels;
}

void Projection::SetUp() {
  if (const std::string reason = GetParam().unavailable(); !reason.empty()) GTEST_SKIP() << reason;
}

TEST_P(Projection, GivesTheExactProjectionsOfGaussians) {
  for (const int box : {24, 25}) {
    const ImageSet set = gaussian_set(box, 8);
    const Images found = project_all(GetParam(), Plan({}, set.optics), gaussian_volume(box).voxels, set.particles);
    EXPECT_LE(worst_difference(found, set.images), 2e-3) << box;
  }
}

TEST_P(Projection, AgreesWithTheReference) {
  for (const char* name : {"Defaults",
                           "OddBox",
                           "SmallestBox",
                           "ManyBricks",
                           "Padding1",
                           "OddPadding",
                           "FinerImages",
                           "CoarserImages",
                           "LowPass",
                           "SmallerBox",
                           "Inverted",
                           "AllWeightsZero",
                           "Scales",
                           "AxisAligned",
                           "Ctf",
                           "CtfPhaseFlipped",
                           "CtfPremultiplied",
                           "IntactFirstPeak",
                           "OnlyFlippedPhases",
                           "Magnification",
                           "Aberrations",
                           "Mtfs",
                           "MixedSizes",
                           "MixedSizesNoCtf",
                           "ManyPixelSizes",
                           "Ewald",
                           "EwaldGentleStretched",
                           "EwaldEverything"}) {
    const auto [settings, set] = prepared(name);
    const Plan plan(settings, set.optics);
    const std::vector<float> map = noise_map(plan.map_box());
    EXPECT_LE(worst_difference(project_all(GetParam(), plan, map, set.particles),
                               project_all({"reference", reference::make_projector}, plan, map, set.particles)),
              1e-4)
        << name;
  }
}

TEST_P(Projection, AgreesWithTheReferenceHalfwayBetweenVoxels) {
  ImageSet set = gaussian_set(16, 6);
  for (Particle& particle : set.particles) {
    particle.angles = {30.0F * static_cast<float>(particle.id), particle.id % 2 == 0 ? 60.0F : 90.0F, 0};
  }
  const Plan plan({}, set.optics);
  const std::vector<float> map = noise_map(16);
  EXPECT_LE(worst_difference(project_all(GetParam(), plan, map, set.particles),
                             project_all({"reference", reference::make_projector}, plan, map, set.particles)),
            1e-5);
}

// <project(v), x> = <v, insert(x)>. The two interpolate with different windows, so the grid is made fine for both.
TEST_P(Projection, IsTheAdjointOfInsertion) {
  for (const char* name : {"Defaults", "OddBox", "Inverted", "Ctf", "CtfPhaseFlipped", "IntactFirstPeak",
                           "Magnification", "Aberrations", "Ewald"}) {
    auto [settings, set] = prepared(name);
    settings.method = Method::xmipp;  // It subtracts no background, and has ρ = 1 except where px = 0.
    settings.grid_padding = 4;
    settings.blob = BlobShape{2, 0, 10.5};
    settings.max_resolution_per_px = 0.4;
    const Plan plan(settings, set.optics);
    const int box = plan.map_box();
    Volume map(box, 1);
    std::ranges::copy(noise_map(box), map.voxels.begin());
    const Images projections = project_all(GetParam(), plan, map.voxels, set.particles);

    // x is noise and the projection itself, so that no error averages out. Its rows sum to 0, as F does at px = 0.
    double forward = 0;
    for (std::size_t i = 0; i < set.images.size(); ++i) {
      std::vector<float>& image = set.images[i];
      const std::vector<float> noise = noise_map(box, 2 + i);
      std::transform(projections[i].begin(), projections[i].end(), noise.begin(), image.begin(), std::plus<>());
      for (auto row = image.begin(); row != image.end(); row += box) {
        const float mean = std::accumulate(row, row + box, 0.0F) / static_cast<float>(box);
        std::for_each(row, row + box, [&](float& pixel) { pixel -= mean; });
      }
      forward += dot(projections[i], image);
    }
    const auto backend = reference::make_backend(plan);
    insert_all(*backend, plan, set);
    const double frame_pixels = std::pow(plan.frames().front().padded_px, 2);
    const double backward = product_with_sums(plan, map, read_sums(*backend, plan, 0, 1)) / frame_pixels;
    EXPECT_NEAR(backward / forward, 1, 3e-4) << name;
  }
}

// Against a direct Fourier sum over the images and the reference's projections. 2,100 images fill a GPU's two stages.
TEST_P(Projection, AgreesWithDirectSumsInItsShells) {
  for (const auto& [box, count, padding] : {std::tuple{8, 2100, 1.0}, {13, 5, 1.0}, {12, 5, 2.0}}) {
    ImageSet set = gaussian_set(box, count);
    const Plan plan({.image_padding = padding, .ctf = CtfMode::weighted}, set.optics);
    const std::size_t pixels = std::size_t{1} * box * box;
    std::vector<std::int16_t> stored(count * pixels);
    std::ranges::generate(stored, [random = std::mt19937(1)]() mutable { return random() % 100; });
    const auto read = [&](std::size_t first, std::size_t images, std::byte* out) {
      std::ranges::copy(std::as_bytes(std::span(stored).subspan(first * pixels, images * pixels)), out);
    };
    const auto projector = GetParam().make(plan, {.threads = 2, .compared_images = 1000});
    projector->set_map(0, noise_map(box));
    const int shells = shell_count(box);
    std::vector<ShellSums> found(std::size_t{1} * count * shells);
    projector->compare({set.particles, {PixelType::int16}, read}, box, found);

    for (const int i : {0, count / 2, count - 1}) {
      const std::vector<float> model =
          project_all({"reference", reference::make_projector}, plan, noise_map(box), {&set.particles[i], 1}).front();
      std::vector<std::array<double, 3>> expected(box);
      for (int p = 0; p < box * box; ++p) {
        const int px = p % box - box / 2;
        const int py = p / box - box / 2;
        std::complex<double> x;
        std::complex<double> s;
        for (int j = 0; j < box * box; ++j) {
          const int turns = px * (j % box) + py * (j / box);
          const std::complex<double> wave = std::polar(1.0, -2 * std::numbers::pi * turns / box);
          x += wave * static_cast<double>(stored[i * pixels + j]);
          s += wave * double{model[j]};
        }
        auto& [cross, model_power, image_power] = expected[std::lround(std::hypot(px, py))];
        cross += (x * std::conj(s)).real() / 2;
        model_power += std::norm(s) / 2;
        image_power += std::norm(x) / 2;
      }
      for (int shell = 1; shell < shells; ++shell) {
        const ShellSums& sums = found[i * shells + shell];
        const auto [cross, model_power, image_power] = expected[shell];
        EXPECT_NEAR(sums.cross, cross, 1e-3 * std::sqrt(model_power * image_power)) << box << " " << shell;
        EXPECT_NEAR(sums.model / model_power, 1, 1e-3) << box << " " << shell;
        EXPECT_NEAR(sums.image / image_power, 1, 1e-4) << box << " " << shell;
      }
    }
  }
}

TEST_P(Projection, TakesEachParticlesOwnMap) {
  ImageSet set = gaussian_set(12, 6);
  const Plan plan({}, set.optics);
  const std::array alone{project_all(GetParam(), plan, noise_map(12, 1), set.particles),
                         project_all(GetParam(), plan, noise_map(12, 2), set.particles),
                         Images(6, std::vector<float>(144))};
  const auto projector = GetParam().make(plan, {.map_count = 3});
  projector->set_map(0, noise_map(12, 3));
  projector->set_map(1, noise_map(12, 2));
  projector->set_map(0, noise_map(12, 1));
  for (Particle& particle : set.particles) particle.sum = particle.id % 3;
  const Images found = project_all(*projector, plan, set.particles);
  for (std::size_t i = 0; i < found.size(); ++i) EXPECT_EQ(found[i], alone.at(i % 3)[i]) << i;
}

TEST_P(Projection, GivesTheSameBitsWhateverTheThreadsAndBatches) {
  const ImageSet set = gaussian_set(16, 600);
  const Plan plan({.ctf = CtfMode::weighted}, set.optics);
  const std::vector<float> map = noise_map(16);
  const Images all = project_all(GetParam(), plan, map, set.particles, 3);
  EXPECT_TRUE(project_all(GetParam(), plan, map, std::span(set.particles).subspan(77)) ==
              Images(all.begin() + 77, all.end()));
}

TEST_P(Projection, RefusesWhatItCannotDoAndGoesOn) {
  auto [settings, set] = prepared("MixedSizes");
  const Plan plan(settings, set.optics);
  const auto projector = GetParam().make(plan, {.threads = 2});
  const ImageSink ignore = [](std::size_t, std::span<float>) {};
  EXPECT_THROW(projector->set_map(0, noise_map(15)), Error);
  EXPECT_THROW(projector->set_map(1, noise_map(16)), Error);
  EXPECT_THROW(projector->project(set.particles, ignore), Error);
  EXPECT_THROW(projector->project(std::array{Particle{.sum = 1}}, ignore), Error);
  EXPECT_THROW(projector->project(std::array{Particle{.optics = 9}}, ignore), Error);
  EXPECT_THROW(GetParam().make(Plan({.ctf = CtfMode::divided}, set.optics), {}), UsageError);

  projector->set_map(0, noise_map(16));
  const std::vector<Particle> many(300, set.particles.front());
  EXPECT_THROW(projector->project(many, [](std::size_t, std::span<float>) { throw std::range_error("full"); }),
               std::range_error);
  projector->project({}, ignore);
  EXPECT_TRUE(project_all(*projector, plan, set.particles) ==
              project_all(GetParam(), plan, noise_map(16), set.particles));
}

}  // namespace recfourier::test

#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>

#include "recfourier/core/blob_fits.hpp"
#include "recfourier/core/ctf.hpp"
#include "recfourier/core/pixels.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier {
namespace {

using std::numbers::pi;

const Optics kMicroscope{.voltage_kv = 300, .spherical_aberration_mm = 2.7, .amplitude_contrast = 0.1};
constexpr ParticleCtf kDefocus{15000, 14000, 30};

double relion_ctf(const ParticleCtf& ctf, Frequency k) {
  return relion_envelope(ctf, k) * std::sin(relion_chi_rad(kMicroscope, ctf, k));
}

// The expected values are the output of Xmipp 6.0.0 and RELION 3.1.3.
TEST(Ctf, MatchesXmippAndRelion) {
  struct Row {
    Frequency k;
    double plain, relion_extras, phase_plate, envelope;
  };
  Optics with_plate = kMicroscope;
  with_plate.xmipp.phase_plate_radius_per_angstrom = 0.02;
  Optics with_envelope = kMicroscope;
  with_envelope.xmipp = {0.9, 0.02, 0.1, 1e-10, 5e-5, 80, 1, 0.01, 0.02, 0.03};
  for (const Row& row : {Row{{0.0125, 0}, 0.240330, 0.725827, 0.358725, 0.196450},
                         Row{{0, 0.1}, 0.516949, -0.122497, -0.156074, 0.396791},
                         Row{{0.2, -0.15}, -0.144028, -0.307561, -0.747660, -0.078205},
                         Row{{0.3, 0.1}, 0.989575, 0.219339, 0.849647, 0.394373}}) {
    EXPECT_NEAR(relion_ctf(kDefocus, row.k), row.plain, 1e-6);
    EXPECT_NEAR(xmipp_ctf(kMicroscope, kDefocus, row.k), row.plain, 1e-6);
    EXPECT_NEAR(relion_ctf({15000, 14000, 30, static_cast<float>(radians(40)), 50, 0.9}, row.k), row.relion_extras,
                1e-6);
    EXPECT_NEAR(xmipp_ctf(with_plate, {15000, 14000, 30, 0.7}, row.k), row.phase_plate, 1e-6);
    EXPECT_NEAR(xmipp_ctf(with_envelope, kDefocus, row.k), row.envelope, 1e-6);
  }
}

TEST(Ctf, BeamTiltMatchesRelion) {
  Optics tilted = kMicroscope;
  tilted.beam_tilt_mrad = {0.5, -0.3};
  const auto value = relion_ctf(kDefocus, {0.3, 0.1}) * std::polar(1.0, -odd_phase_rad(tilted, {0.3, 0.1}));
  EXPECT_NEAR(value.real(), 0.697167, 1e-6);
  EXPECT_NEAR(value.imag(), 0.702294, 1e-6);
}

TEST(Blob, IsTheKaiserBesselWindowWithIntegralOneAndItsTransform) {
  for (int order = 0; order <= 4; ++order) {
    const double radius = 1.9;
    const double alpha = 10;
    const Blob blob({radius, order, alpha});
    const double t = std::sqrt(1 - 1.3 / (radius * radius));
    EXPECT_NEAR(blob.value(1.3) / blob.value(0),
                std::pow(t, order) * std::cyl_bessel_i(order, alpha * t) / std::cyl_bessel_i(order, alpha), 1e-12);
    // 0.9 is past the change from I to J.
    for (const double frequency : {0.0, 0.3, 0.9, std::sqrt(blob.first_zero_sq())}) {
      double integral = 0;
      for (int i = 0; i < 4000; ++i) {
        const double r = radius * (i + 0.5) / 4000;
        const double x = 2 * pi * frequency * r;
        integral += 4 * pi * r * r * blob.value(r * r) * (x == 0 ? 1 : std::sin(x) / x) * radius / 4000;
      }
      EXPECT_NEAR(blob.transform(frequency * frequency), integral, 1e-6) << order << " " << frequency;
    }
    EXPECT_NEAR(blob.transform(blob.first_zero_sq()), 0, 1e-12);
  }
}

TEST(Blob, TheDefaultsFitPolynomialsAndASteepOneDoesNot) {
  EXPECT_EQ(fit_polynomial(Blob({1.5, 0, 9.4})).value_or(BlobPolynomial{}).degree, 7);
  EXPECT_EQ(fit_polynomial(Blob({1.9, 0, 15})).value_or(BlobPolynomial{}).degree, 9);
  EXPECT_FALSE(fit_polynomial(Blob({2, 0, 40})));
}

TEST(Blob, MonicPolynomialsFollowTheBesselFunction) {
  for (const auto& [shape, degree] :
       {std::pair{kDefaultBlob, 6}, {kFirstDefaultBlob, 7}, {{1.9, 0, 15}, 9}, {{1.9, 0, 15}, 12}}) {
    const Blob blob(shape);
    const MonicPolynomial fit = fit_monic_polynomial(blob, degree).value_or(MonicPolynomial{});
    ASSERT_EQ(fit.degree, degree);
    EXPECT_NEAR(fit.at_centre - fit.at_edge, blob.support_sq(), 1e-6);
    for (int step = 0; step < 100; ++step) {
      const double r = shape.radius_voxels * step / 100;
      const double t = fit.at_centre - r * r;
      double sum = std::pow(t, degree);
      for (int power = 0; power < degree - 1; ++power) sum += fit.coefficients[power] * std::pow(t, power);
      const double expected =
          std::cyl_bessel_i(0, shape.alpha * std::sqrt(1 - step * step / 1e4)) / std::cyl_bessel_i(0, shape.alpha);
      EXPECT_NEAR(fit.scale * sum / blob.value(0), expected, 1e-4 * (expected + 1e-4)) << shape.alpha << " at " << r;
    }
  }
}

TEST(Blob, NestedSquaresFollowTheBesselFunction) {
  for (const BlobShape& shape : {kDefaultBlob, {1.2, 0, 6.5}}) {
    const Blob blob(shape);
    const MonicPolynomial fit = fit_nested_squares(blob).value_or(MonicPolynomial{});
    ASSERT_EQ(fit.degree, kNestedSquares);
    EXPECT_NEAR(fit.at_centre - fit.at_edge, blob.support_sq(), 1e-6);
    for (int step = 0; step < 100; ++step) {
      double b = fit.at_centre - std::pow(shape.radius_voxels * step / 100, 2);
      for (int i = 0; i < kSquarings; ++i) b = b * b + fit.coefficients[i];
      const double expected =
          std::cyl_bessel_i(0, shape.alpha * std::sqrt(1 - step * step / 1e4)) / std::cyl_bessel_i(0, shape.alpha);
      EXPECT_NEAR(fit.scale * b / blob.value(0), expected, 1e-4 * (expected + 1e-4)) << shape.alpha << " at " << step;
    }
  }
  for (const BlobShape& shape : {BlobShape{1.9, 0, 15}, {1.5, 0, 0}, {1.5, 2, 7}})
    EXPECT_FALSE(fit_nested_squares(Blob(shape)));
}

TEST(Blob, HasNoMonicPolynomialOfTooLowOrTooHighADegree) {
  EXPECT_FALSE(fit_monic_polynomial(Blob({1.9, 0, 15}), 6));
  EXPECT_FALSE(fit_monic_polynomial(Blob({1.5, 0, 0}), 6));
}

TEST(Pixels, HalfPrecisionIsExact) {
  const std::array<std::uint16_t, 6> stored{0x3C00, 0xC500, 0x0001, 0x7BFF, 0xFC00, 0x7E00};
  std::array<float, 6> pixels{};
  decode_pixels(reinterpret_cast<const std::byte*>(stored.data()), {PixelType::float16}, pixels);
  EXPECT_EQ(pixels[0], 1);
  EXPECT_EQ(pixels[1], -5);
  EXPECT_EQ(pixels[2], 0x1p-24F);
  EXPECT_EQ(pixels[3], 65504);
  EXPECT_EQ(pixels[4], -INFINITY);
  EXPECT_TRUE(std::isnan(pixels[5]));
}

TEST(Volume, StatisticsHoldUnderALargeOffset) {
  Volume volume(4, 1);
  for (std::size_t i = 0; i < volume.voxels.size(); ++i) volume.voxels[i] = i % 2 == 0 ? 1e7F - 2 : 1e7F + 2;
  const Statistics found = statistics(volume, 2);
  EXPECT_EQ(found.minimum, 1e7 - 2);
  EXPECT_EQ(found.maximum, 1e7 + 2);
  EXPECT_EQ(found.mean, 1e7);
  EXPECT_EQ(found.standard_deviation, 2);
}

}  // namespace
}  // namespace recfourier

#include <random>

#include "metadata/tables.hpp"
#include "recfourier/metadata/table_writer.hpp"

namespace recfourier::test {
namespace {

using Writers = Tables;

/// Uses every column that the format has.
ProjectionSet random_set(const metadata::Format* format, std::uint32_t seed) {
  std::mt19937 random(seed);
  const auto real = [&](double low, double high) { return std::uniform_real_distribution(low, high)(random); };
  const auto single = [&](double low, double high) { return static_cast<float>(real(low, high)); };
  const auto below = [&](std::uint32_t count) { return static_cast<std::uint32_t>(random() % count); };
  const bool relion = format == &metadata::kRelionFormat;
  ProjectionSet set;
  set.has_ctf = set.has_weights = set.has_halves = set.has_classes = true;
  set.stacks = {{.path = "a.mrcs"}, {.path = "b's dir/é.mrcs"}};
  for (int group = 0; group < 2; ++group) {
    Optics& optics =
        set.optics.emplace_back(Optics{8 + 4 * group, real(1, 2) + group, real(80, 300), real(0, 3), real(0, 1)});
    if (relion) {
      optics.premultiplied = group == 1;
      optics.magnification = {real(0.9, 1.1), real(0, 0.1), real(0, 0.1), real(0.9, 1.1)};
      optics.beam_tilt_mrad = {real(-1, 1), real(-1, 1)};
      optics.odd_zernike_rad.assign(below(3), real(-9, 9));
      optics.even_zernike_rad = {real(-9, 9), real(-9, 9)};
    } else {
      optics.xmipp = {
          .energy_loss_ev = real(0, 1), .lens_stability = real(0, 1e-9), .phase_plate_radius_per_angstrom = 0.01};
    }
  }
  for (std::uint32_t i = 0; i < 50; ++i) {
    const ParticleCtf ctf{
        single(1e3, 4e4), single(1e3, 4e4), single(-180, 180), single(0, 3), relion ? single(-50, 50) : 0,
        single(0.5, 2)};
    set.particles.push_back({{single(-180, 180), single(0, 180), single(-180, 180)},
                             single(-4, 4),
                             single(-1e-5, 1e-5),
                             relion ? 1 : single(0.5, 2),
                             single(0, 9),
                             ctf,
                             i % 2,
                             i});
    set.images.push_back({i % 2, below(5)});
    set.rows.push_back({.class_number = 1 + below(9), .half = 1 + below(2)});
  }
  return set;
}

TEST_F(Writers, ATableReadsBackExactly) {
  write_stack("b's dir/é.mrcs", 12);
  for (std::uint32_t seed = 0; seed < 20; ++seed) {
    const metadata::Format* format = seed % 2 == 0 ? &metadata::kRelionFormat : &metadata::kXmippFormat;
    const bool relion = format == &metadata::kRelionFormat;
    const ProjectionSet written = random_set(format, seed);
    io::StagedFile file("table");
    relion ? metadata::write_relion_table(file, written) : metadata::write_xmipp_table(file, written);
    file.commit();
    const ProjectionSet set = metadata::read_projection_set(
        {"table"}, {.use_weights = true, .ctf = relion ? CtfMode::weighted : CtfMode::divided});
    EXPECT_EQ(set.format, format);
    EXPECT_EQ(set.particles, written.particles);
    EXPECT_EQ(set.optics, written.optics);
    EXPECT_EQ(set.images, written.images);
    for (std::size_t i = 0; i < set.rows.size(); ++i) {
      EXPECT_EQ(set.rows[i].half, written.rows[i].half);
      EXPECT_EQ(set.rows[i].class_number, written.rows[i].class_number);
    }
  }
}

TEST_F(Writers, NothingIsDroppedForLackOfAColumn) {
  io::StagedFile file("table");
  EXPECT_THROW(metadata::write_xmipp_table(file, random_set(&metadata::kRelionFormat, 1)), Error);
  EXPECT_THROW(metadata::write_relion_table(file, random_set(&metadata::kXmippFormat, 1)), Error);
}

TEST_F(Writers, TheFscTableGivesEachShellsResolution) {
  io::StagedFile file("fsc.star");
  metadata::write_fsc_table(file, std::vector{1.0, 0.5, 0.125}, 4, 2.5);
  file.commit();
  EXPECT_THAT(read_file("fsc.star"),
              testing::EndsWith("_rlnFourierShellCorrelation #4\n_rlnGoldStandardFsc #5\n"
                                "0 0.0 999.0 1.0 1.0\n1 0.1 10.0 0.5 0.5\n2 0.2 5.0 0.125 0.125\n"));
}

}  // namespace
}  // namespace recfourier::test

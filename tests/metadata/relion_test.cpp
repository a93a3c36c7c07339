#include "metadata/tables.hpp"

namespace recfourier::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Relion = Tables;

std::string particles(const std::string& labels, const std::string& rows) {
  return loop("rlnImageName rlnAngleRot rlnAngleTilt rlnAnglePsi " + labels, rows);
}

std::string optics(const std::string& labels, const std::string& rows) {
  std::string with_cs = "0 ";
  for (const char c : rows) with_cs += c == '\n' ? std::string("\n0 ") : std::string(1, c);
  return loop("rlnSphericalAberration rlnOpticsGroup rlnImagePixelSize rlnVoltage " + labels, with_cs, "optics");
}

/// One group with these columns besides, and one particle that has a CTF.
std::string group_with(const std::string& labels, const std::string& values) {
  return optics(labels, "1 2 300 " + values) + particles("rlnOpticsGroup rlnDefocusU", "1@a.mrcs 10 20 30 1 9000");
}

TEST_F(Relion, GroupsKeepTheOpticsBlocksOrderAndTheirOwnPixels) {
  write_stack("b.mrcs", 12, 5, 0.5);
  const std::string groups = optics("rlnImageSize", "9 7 100 64\n5 2 300 8\n2 0.5 200 12");
  const std::string rows =
      particles("rlnOpticsGroup rlnOriginXAngst rlnOriginYAngst", "1@b.mrcs 10 20 30 2 1 -2\n1@a.mrcs 10 20 30 5 1 -2");
  const std::string optics_last = "data_general\n_rlnTomoSubTomosAre2DStacks 0\n" + rows + groups;
  for (const std::string& text : {groups + rows, optics_last}) {
    const ProjectionSet set = read(text);
    EXPECT_THAT(set.optics, ElementsAre(Optics{8, 2, 300}, Optics{12, 0.5, 200}));
    EXPECT_THAT(set.particles, ElementsAre(Particle{{10, 20, 30}, 2, -4, 1, 1, {}, 1, 0},
                                           Particle{{10, 20, 30}, 0.5, -1, 1, 1, {}, 0, 1}));
  }
  const ProjectionSet rescaled = read(groups + rows, {.sampling_angstrom = 3});
  EXPECT_THAT(rescaled.optics, ElementsAre(Optics{8, 3, 300}, Optics{12, 0.75, 200}));
  EXPECT_EQ(rescaled.particles[0].shift_x_px, 2);
}

TEST_F(Relion, AFilamentIsATubeOfAMicrograph) {
  const auto filaments = [](const std::string& text) {
    std::vector<std::uint32_t> numbers;
    for (const metadata::RowInfo& row : read(text).rows) numbers.push_back(row.filament);
    return numbers;
  };
  write_stack("b.mrcs");
  const std::string rows = "1@b.mrcs 1 20 3 m2 1\n2@a.mrcs 1 20 3 m1 10\n3@a.mrcs 1 20 3 m1 1\n4@a.mrcs 1 20 3 m2 1.0";
  EXPECT_THAT(filaments(particles("rlnMicrographName rlnHelicalTubeID", rows)), ElementsAre(3, 2, 1, 3));
  EXPECT_THAT(filaments(particles("rlnComment rlnHelicalTubeID", rows)), ElementsAre(3, 2, 1, 1));
  EXPECT_THAT(filaments(particles("rlnMicrographName rlnComment", rows)), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(filaments(loop("image angleRot angleTilt anglePsi micrograph rlnHelicalTubeID", rows)),
              ElementsAre(3, 2, 1, 3));
}

TEST_F(Relion, VersionThreeHasEverythingInItsRows) {
  const ProjectionSet set =
      read(particles("rlnOriginX rlnOriginY rlnDetectorPixelSize rlnMagnification rlnVoltage rlnBeamTiltX rlnDefocusU "
                     "rlnDefocusV rlnDefocusAngle rlnPhaseShift rlnCtfBfactor rlnCtfScalefactor rlnSphericalAberration",
                     "1@a.mrcs 10 20 30 1 2 5 25000 300 0.5 9000 8000 45 90 50 0.5 0\n"
                     "2@a.mrcs 10 20 30 1 2 5.0 25000 300.0 0.50 9000 8000 45 90 50 0.5 0"),
           with_ctf());
  EXPECT_THAT(set.optics,
              ElementsAre(Optics{.box_px = 8, .pixel_angstrom = 2, .voltage_kv = 300, .beam_tilt_mrad{0.5, 0}}));
  EXPECT_EQ(set.particles[0], (Particle{{10, 20, 30}, 1, 2, 1, 1, {9000, 8000, 45, 1.5707964F, 50, 0.5}}));
}

TEST_F(Relion, OriginsAreNeverDropped) {
  const auto shift = [](const std::string& text) { return read(text).particles[0].shift_x_px; };
  const std::string group = optics("rlnImageSize", "1 2 300 8");
  const std::string both = group + particles("rlnOriginX rlnOriginXAngst", "1@a.mrcs 10 20 30 1 3");
  const std::string bare = particles("rlnOriginXAngst", "1@a.mrcs 10 20 30 3");
  EXPECT_EQ(shift(group + particles("rlnOriginX", "1@a.mrcs 10 20 30 3")), 3);
  EXPECT_EQ(shift(particles("rlnOriginX", "1@a.mrcs 10 20 30 3")), 3);
  EXPECT_EQ(shift(both), 1.5);
  EXPECT_THAT(notices(read(both)), HasSubstr("differ from the origins in angstroms"));
  EXPECT_EQ(shift(bare), 1.5);
  write_stack("a.mrcs", 8, 5, 0);
  EXPECT_THAT(refusal(bare), HasSubstr("shifts in angstroms need a pixel size"));
  EXPECT_EQ(read(bare, {.sampling_angstrom = 6}).particles[0].shift_x_px, 0.5);
}

TEST_F(Relion, HigherOrderTermsNeedCtfButMagnificationDoesNot) {
  const std::string text = group_with("rlnOddZernike rlnEvenZernike rlnBeamTiltY rlnMagMat01 rlnPhaseShift",
                                      "[1,-2.5] [0,0,3e1] 0.25 0.01 180");
  const ProjectionSet set = read(text, with_ctf());
  EXPECT_EQ(set.optics[0], (Optics{8, 2, 300, 0, 0, false, {1, 0.01, 0, 1}, {0, 0.25}, {1, -2.5}, {0, 0, 30}}));
  EXPECT_FLOAT_EQ(set.particles[0].ctf.phase_shift_rad, 3.1415927F);
  EXPECT_THAT(notices(set), HasSubstr("no rlnAmplitudeContrast"));
  EXPECT_EQ(read(text).optics[0], (Optics{8, 2, 300, 0, 0, false, {1, 0.01, 0, 1}}));
  EXPECT_THAT(notices(read(text)), HasSubstr("only --ctf applies"));
}

TEST_F(Relion, PremultipliedImagesNeedCtf) {
  const std::string text = group_with("rlnCtfDataAreCtfPremultiplied", "1");
  EXPECT_TRUE(read(text, with_ctf()).optics[0].premultiplied);
  EXPECT_THAT(notices(read(text)), HasSubstr("premultiplied"));
  EXPECT_THAT(refusal(text, with_ctf(CtfMode::divided)), HasSubstr("use --ctf and not --useCTF"));
}

TEST_F(Relion, MtfFilesAreReadOnlyWhenTheyDiffer) {
  const auto table = [](const std::string& second) {
    return optics("rlnMtfFileName rlnMicrographOriginalPixelSize", "1 2 300 k2.star 0.5\n2 2 300 " + second + " 2") +
           particles("rlnOpticsGroup rlnDefocusU", "1@a.mrcs 10 20 30 1 9000\n2@a.mrcs 10 20 30 2 9000");
  };
  EXPECT_TRUE(read(table("k2.star"), with_ctf()).optics[0].mtf.empty());
  EXPECT_THAT(notices(read(table("k3.star"))), HasSubstr("MTFs differ"));
  EXPECT_THAT(refusal(table("k3.star"), with_ctf()), HasSubstr("cannot find the MTF file k3.star"));
  write_file("k2.star", loop("rlnResolutionInversePixel rlnMtfValue", "0 1\n0.5 0.25"));
  write_file("k3.star", loop("rlnResolutionInversePixel rlnMtfValue", "0 1\n0.5 0.75"));
  const ProjectionSet set = read(table("k3.star"), with_ctf());
  EXPECT_THAT(set.optics[0].mtf, ElementsAre(MtfPoint{0, 1}, MtfPoint{1, 0.25}));
  EXPECT_THAT(set.optics[1].mtf, ElementsAre(MtfPoint{0, 1}, MtfPoint{0.25, 0.75}));
  write_file("k4.star", loop("rlnResolutionInversePixel rlnMtfValue", "0 1\n0.5 -1"));
  EXPECT_THAT(refusal(table("k4.star"), with_ctf()), HasSubstr("k4.star, line"));
  EXPECT_THAT(set.input_files, testing::Contains("k3.star"));
}

TEST_F(Relion, HalvesAndClassesAreKept) {
  const auto table = [](const std::string& second) {
    return particles("rlnRandomSubset rlnClassNumber", "1@a.mrcs 10 20 30 2 7\n2@a.mrcs 10 20 30 " + second);
  };
  const ReadOptions options{.need_halves = true, .need_classes = true};
  const ProjectionSet set = read(table("1 3"), options);
  EXPECT_TRUE(set.has_halves && set.has_classes);
  EXPECT_THAT(set.rows, ElementsAre(metadata::RowInfo{1, 9, 7, 2}, metadata::RowInfo{2, 10, 3, 1}));
  EXPECT_THAT(refusal(table("3 3"), options), HasSubstr("row 2, line 10: its half is neither"));
  EXPECT_FALSE(read(table("3 3")).has_halves);
}

TEST_F(Relion, WhatCannotBeUsedIsRefused) {
  const std::string row = particles("rlnOpticsGroup", "1@a.mrcs 10 20 30 2");
  const std::vector<std::pair<std::string, std::string>> cases{
      {optics("x", "1 2 300 0") + row, "its optics group 2 is not in the optics block"},
      {optics("x", "2 2 300 0\n2 3 300 0") + row, "line 9: the optics group 2 is listed twice"},
      {optics("x", "1 2 300 0\n2 3 300 0") + particles("x", "1@a.mrcs 10 20 30 2"), "no rlnOpticsGroup column"},
      {group_with("x", "0") + group_with("x", "0"), "two optics blocks"},
      {optics("x", "2 -2 300 0") + row, "pixel size of -2 A is out of range"},
      {group_with("rlnImageSize", "16"), "the table gives a box of 16 pixels, but a.mrcs holds images of 8"},
      {group_with("rlnMagMat00", "0"), "far from the identity"},
      {group_with("rlnOddZernike", "[1,nan]"), "not a list of finite numbers"},
      {group_with("rlnImageDimensionality", "3"), "subtomograms"},
      {particles("rlnCoordinateZ rlnCtfImage", "sub.mrc 0 0 0 5 ctf.mrc"), "subtomograms"},
      {particles("rlnTomoName", "a.mrcs 10 20 30 TS_1"), "tomography table"},
      {loop("rlnTomoName rlnCenteredCoordinateZAngst", "TS_1 3"), "tomography table"},
      {particles("x", "1@a.mrcs 10 20 30 1 2"), "it has 6 fields, and the table has 5 labels"},
      {loop("rlnImageName rlnAnglePsi", "1@a.mrcs 30"), "it has no poses"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(refusal(text), HasSubstr(cause));
}

TEST_F(Relion, AnOddBoxIsTold) {
  write_stack("a.mrcs", 9);
  EXPECT_THAT(notices(read(group_with("rlnImageSize", "9"))), HasSubstr("the box is odd"));
}

TEST_F(Relion, MissingStacksStillGiveCountsAndOptics) {
  write_file("t.star", group_with("rlnImageSize", "8"));
  std::filesystem::remove("a.mrcs");
  const ProjectionSet set = metadata::inspect_projection_set({"t.star"});
  EXPECT_EQ(set.particles.size(), 1U);
  EXPECT_THAT(set.optics, ElementsAre(Optics{8, 2, 300}));
  EXPECT_THAT(set.problems, ElementsAre(HasSubstr("cannot find the stack a.mrcs")));
}

}  // namespace
}  // namespace recfourier::test

#include <cstdlib>

#include "metadata/tables.hpp"

namespace recfourier::test {
namespace {

using metadata::PixelSource;
using metadata::read_projection_set;
using testing::ElementsAre;
using testing::HasSubstr;
using Xmipp = Tables;

/// One row with a pose, and these columns besides.
std::string row_with(const std::string& labels, const std::string& values) {
  return loop("image angleRot angleTilt anglePsi " + labels, "1@a.mrcs 10 20 30 " + values);
}

std::string ctf_row_with(const std::string& labels, const std::string& values) {
  return row_with("ctfDefocusU ctfVoltage ctfSphericalAberration ctfQ0 " + labels, "15000 300 2.7 0.1 " + values);
}

std::string two_stacks() { return loop("image rot tilt psi", "1@a.mrcs 1 20 3\n1@b.mrcs 1 20 3"); }

TEST_F(Xmipp, FlipScaleAndEnabledAreConverted) {
  const ProjectionSet set = read(loop("image enabled angleRot angleTilt anglePsi shiftX shiftY flip scale",
                                      "1@gone.mrcs -1 nan 0 0 0 0 0 0\n2@a.mrcs 1.0 10 20 30 1 2 1 0\n"
                                      "3@a.mrcs 0 0 0 0 0 0 0 0\n4@a.mrcs True 10 20 30 1 2 False 1.25"));
  EXPECT_THAT(set.particles,
              ElementsAre(Particle{{10, 200, -30}, -1, 2}, Particle{{10, 20, 30}, 1, 2, 1.25, 1, {}, 0, 1}));
  EXPECT_EQ(set.disabled_count, 2U);
  EXPECT_EQ(set.describe(1), "image 4 of a.mrcs (t.star, row 4, line 15)");
  EXPECT_EQ(notices(set), "");
}

TEST_F(Xmipp, AliasesNonLoopBlocksAndDocumentFilesAgree) {
  const std::vector expected{Particle{{10, 20, 30}, 1, 2}};
  EXPECT_EQ(read(loop("image rot tilt psi Xoff Yoff Flip", "2@a.mrcs 10 20 30 1 2 0")).particles, expected);
  EXPECT_EQ(read("data_\n_image '2@a.mrcs'\n_rot 10\n_tilt 20\n_psi 30\n_shiftX 1\n_shiftY 2").particles, expected);
  EXPECT_EQ(read(loop("image a b rot tilt psi Xoff Yoff", "2@a.mrcs ' 1 2 ' [ 3 4 ] 10 20 30 1 2")).particles,
            expected);

  write_file("t.doc",
             " ; Headerinfo columns: rot (1), tilt (2), psi (3), Xoff (4), Yoff (5), Ref (6)\r\n"
             " ; 2@a.mrcs\r\n    1 6  10.0 20.0 30.0 1.0 2.0 7\r\n");
  EXPECT_EQ(read_projection_set({"t.doc"}).particles, expected);
  EXPECT_EQ(read_projection_set({"t.doc"}).describe(0), "image 2 of a.mrcs (t.doc, row 1, line 3)");

  setenv("XMIPP_EXTRA_ALIASES", "shiftX=dx;shiftY:dy", 1);
  EXPECT_EQ(read(row_with("dx dy", "1 2")).particles, expected);
  unsetenv("XMIPP_EXTRA_ALIASES");
}

TEST_F(Xmipp, ASelectionFileNeedsPoses) {
  write_file("old.SEL", "; a list\n1@a.mrcs 1\n2@a.mrcs -1\n");
  write_file("new.sel", "# XMIPP_STAR_1 *\n" + row_with("enabled", "1"));
  EXPECT_THAT(error_of([] { read_projection_set({"old.SEL"}); }), HasSubstr("it has no poses"));
  EXPECT_EQ(read_projection_set({"new.sel"}).particles.size(), 1U);
}

TEST_F(Xmipp, BlocksAreSelectedByNameOrPattern) {
  write_file("t.xmd", loop("ref count", "1 2", "classes") + loop("image rot tilt", "1@a.mrcs 1 20", "class1_images") +
                          loop("tilt rot image", "20 2 2@a.mrcs", "class2_images") +
                          loop("image rot tilt", "3@a.mrcs 3 20", "images"));
  const auto rots = [](const std::string& name) {
    std::vector<float> values;
    for (const Particle& particle : read_projection_set({name}).particles) values.push_back(particle.angles.rot_deg);
    return values;
  };
  EXPECT_THAT(rots("t.xmd"), ElementsAre(1));
  EXPECT_THAT(notices(read_projection_set({"t.xmd"})), HasSubstr("3 blocks of images, and only 'class1_images'"));
  EXPECT_THAT(rots("images@t.xmd"), ElementsAre(3));
  EXPECT_THAT(rots("class[0-9]*_images@t.xmd"), ElementsAre(1, 2));
  EXPECT_THAT(error_of([&] { rots("other@t.xmd"); }),
              HasSubstr("has no block 'other', only 'classes', 'class1_images'"));
  EXPECT_THAT(error_of([&] { rots("classes@t.xmd"); }), HasSubstr("not a particle table"));
}

TEST_F(Xmipp, EachCtfModeReadsItsOwnTerms) {
  const std::string text = ctf_row_with("ctfK ctfVPPphaseshift ctfVPPRadius CTF_Energy_loss", "0.5 0.75 0.02 0.1");
  const ProjectionSet weighted = read(text, with_ctf());
  const ProjectionSet divided = read(text, with_ctf(CtfMode::divided));
  EXPECT_EQ(weighted.particles[0].ctf, (ParticleCtf{15000, 15000, 0, 0.75, 0, 0.25}));
  EXPECT_EQ(weighted.optics[0], (Optics{8, 2, 300, 2.7, 0.1}));
  EXPECT_THAT(notices(weighted), HasSubstr("only --useCTF applies"));
  EXPECT_EQ(divided.particles, weighted.particles);
  EXPECT_EQ(divided.optics[0].xmipp, (XmippCtfTerms{.energy_loss_ev = 0.1, .phase_plate_radius_per_angstrom = 0.02}));
  EXPECT_EQ(read(text).particles[0].ctf, ParticleCtf{});

  const std::string in_degrees = ctf_row_with("ctfVPPphaseshift", "90");
  EXPECT_FLOAT_EQ(read(in_degrees, with_ctf()).particles[0].ctf.phase_shift_rad, 1.5707964F);
  EXPECT_THAT(notices(read(in_degrees, with_ctf(CtfMode::divided))), HasSubstr("ctfVPPphaseshift is not applied"));
  EXPECT_EQ(read(row_with("ctfDefocusU", "9000"), with_ctf(CtfMode::divided)).optics[0].voltage_kv, 100);
}

TEST_F(Xmipp, ACtfModelSuppliesTheWholeCtf) {
  write_file("m.ctfparam",
             "data_full\n _ctfDefocusU 9000\n _ctfDefocusV 8000\n _ctfVoltage 200\n _ctfSphericalAberration 2\n "
             "_ctfDefocusAngle 0\n");
  const ProjectionSet set = read(row_with("ctfModel ctfVoltage", "full@m.ctfparam 300"), with_ctf());
  EXPECT_EQ(set.particles[0].ctf, (ParticleCtf{9000, 8000}));
  EXPECT_EQ(set.optics[0].voltage_kv, 200);
  EXPECT_THAT(set.input_files, ElementsAre("t.star", "m.ctfparam", "a.mrcs"));
  EXPECT_EQ(read(ctf_row_with("ctfModel", "gone"), with_ctf()).particles[0].ctf.defocus_u_angstrom, 15000);
  EXPECT_THAT(refusal(row_with("ctfModel", "gone"), with_ctf()), HasSubstr("row 1, line 8: cannot find the CTF model"));
  EXPECT_TRUE(read(row_with("ctfModel", "gone")).has_ctf);
}

TEST_F(Xmipp, WhatWouldGiveAWrongMapIsRefused) {
  EXPECT_THAT(refusal(row_with("enabled", "-1")), HasSubstr("no enabled rows"));
  EXPECT_THAT(refusal(row_with("scale", "-1")), HasSubstr("the scale is -1"));
  EXPECT_THAT(refusal(row_with("shiftX", "-999")), HasSubstr("larger than the box"));
  EXPECT_THAT(refusal(loop("image rot tilt flip", "1@a.mrcs 0 -999 1")), HasSubstr("placeholder"));
  EXPECT_THAT(refusal(row_with("weight", "-1"), {.use_weights = true}), HasSubstr("negative"));
  EXPECT_THAT(refusal(row_with("weight", "0"), {.use_weights = true}), HasSubstr("every weight is 0"));
  EXPECT_THAT(refusal(row_with("x", "1"), {.need_classes = true}), HasSubstr("--class needs a class column"));
  EXPECT_THAT(refusal(row_with("x", "1"), with_ctf()), HasSubstr("--ctf needs CTF values"));
  EXPECT_THAT(refusal(row_with("ctfDefocusU", "9000"), with_ctf()), HasSubstr("--ctf needs the voltage"));
  const auto refused_ctf = [](const char* values) {
    return refusal(row_with("ctfDefocusU ctfVoltage ctfQ0 ctfSphericalAberration", values + std::string(" 2.7")),
                   with_ctf());
  };
  EXPECT_THAT(refused_ctf("0 300 0.1"), HasSubstr("the defocus is 0 in every row"));
  EXPECT_THAT(refused_ctf("1.5 300 0.1"), HasSubstr("micrometres"));
  EXPECT_THAT(refused_ctf("-999 300 0.1"), HasSubstr("placeholder"));
  EXPECT_THAT(refused_ctf("9000 300000 0.1"), HasSubstr("must be in kV"));
  EXPECT_THAT(refused_ctf("9000 nan 0.1"), HasSubstr("ctfVoltage is 'nan'"));
  EXPECT_THAT(refused_ctf("9000 300 10"), HasSubstr("must be a fraction"));
}

TEST_F(Xmipp, WhatIsNotAppliedIsTold) {
  const ProjectionSet unweighted = read(row_with("weight", "3"));
  EXPECT_EQ(unweighted.particles[0].weight, 1);
  EXPECT_THAT(notices(unweighted), HasSubstr("--weight applies them"));
  EXPECT_EQ(read(row_with("weight", "3"), {.use_weights = true}).particles[0].weight, 3);
  EXPECT_THAT(notices(read(row_with("x", "1"), {.use_weights = true})), HasSubstr("--weight has no effect"));
  const std::vector<std::pair<std::string, std::string>> cases{
      {row_with("transformMatrix", "'[[1,0,0,0], [0,1,0,0]]'"), "transformMatrix is not applied"},
      {row_with("continuousX", "1"), "continuousX is not applied"},
      {row_with("shiftX", "1"), "no shiftY"},
      {row_with("x", "1 2"), "more fields than labels"},
      {loop("image rot tilt psi", "1@a.mrcs 0 0 10\n2@a.mrcs 0 0 20"), "all show one view"},
      {loop("image rot tilt ref3d", "1@a.mrcs 1 20 1\n2@a.mrcs 1 20 2"), "several classes"}};
  EXPECT_TRUE(read(ctf_row_with("x", "1")).has_unapplied_ctf);
  for (const auto& [text, notice] : cases) EXPECT_THAT(notices(read(text)), HasSubstr(notice));
}

TEST_F(Xmipp, ThePixelSizeComesFromTheOptionTheTableOrTheHeader) {
  const auto pixel = [](const ProjectionSet& set) { return std::pair(set.optics[0].pixel_angstrom, set.pixel_source); };
  EXPECT_EQ(pixel(read(row_with("samplingRate", "3"), {.sampling_angstrom = 4})), std::pair(4.0, PixelSource::option));
  EXPECT_EQ(pixel(read(row_with("samplingRate", "3"))), std::pair(3.0, PixelSource::table));
  EXPECT_THAT(notices(read(row_with("samplingRate", "3"))), HasSubstr("the header of a.mrcs gives 2 A"));
  EXPECT_EQ(pixel(read(row_with("x", "3"))), std::pair(2.0, PixelSource::header));
  EXPECT_THAT(refusal(ctf_row_with("ctfSamplingRate", "3"), with_ctf()), HasSubstr("give --sampling"));

  write_stack("a.mrcs", 8, 5, 0);
  EXPECT_EQ(pixel(read(row_with("x", "3"))), std::pair(1.0, PixelSource::none));
  EXPECT_EQ(pixel(read(ctf_row_with("ctfSamplingRate", "3"), with_ctf())), std::pair(3.0, PixelSource::table));
  EXPECT_THAT(refusal(ctf_row_with("x", "3"), with_ctf()), HasSubstr("--ctf needs a pixel size"));
  write_stack("a.mrcs", 8, 5, 1);
  EXPECT_THAT(refusal(ctf_row_with("x", "3"), with_ctf()), HasSubstr("--allow pixel_size"));
}

TEST_F(Xmipp, StaleHeadersDoNotRescaleSomeImages) {
  write_stack("b.mrcs", 8, 5, 1);
  EXPECT_THAT(read(two_stacks()).optics, ElementsAre(Optics{8, 2}));
  write_stack("b.mrcs", 8, 5, 3);
  EXPECT_THAT(read(two_stacks()).optics, ElementsAre(Optics{8, 1}));
  EXPECT_THAT(notices(read(two_stacks())), HasSubstr("headers disagree"));
  write_stack("b.mrcs", 10, 5, 1.6);
  EXPECT_THAT(read(two_stacks()).optics, ElementsAre(Optics{10, 1.6}, Optics{8, 2}));
  write_stack("b.mrcs", 10, 5, 0);
  EXPECT_THAT(refusal(two_stacks()), HasSubstr("images of different sizes need a pixel size"));
}

}  // namespace
}  // namespace recfourier::test

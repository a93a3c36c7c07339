// Tables that would give a wrong map, beside sound ones that look alike.

#include <functional>
#include <map>
#include <tuple>

#include "metadata/tables.hpp"

namespace recfourier::test {
namespace {

using metadata::Reading;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

using Values = std::function<std::string(int row)>;

Values all(const std::string& text) {
  return [text](int) { return text; };
}

Values between(double least, double most) {
  return [=](int row) { return std::to_string(least + (most - least) * (row * 37 % 100) / 99); };
}

Values but_row_7(const Values& usual, const std::string& odd) {
  return [=](int row) { return row == 7 ? odd : usual(row); };
}

class Warnings : public Tables {
 protected:
  using Columns = std::map<std::string, Values>;

  /// 100 sound rows in RELION 3.0's layout, with these columns added or replaced. An empty function removes one.
  static ProjectionSet with(Columns columns, const ReadOptions& options = with_ctf()) {
    columns.insert({{"rlnImageName", all("1@a.mrcs")},
                    {"rlnAngleRot", between(-180, 180)},
                    {"rlnAngleTilt", between(1, 179)},
                    {"rlnDefocusU", between(5000, 30000)},
                    {"rlnSphericalAberration", all("2.7")},
                    {"rlnVoltage", all("300")}});
    std::erase_if(columns, [](const auto& column) { return !column.second; });
    std::string labels;
    std::string rows;
    for (const auto& column : columns) labels += (labels.empty() ? "" : " ") + column.first;
    for (int row = 1; row <= 100; ++row) {
      for (const auto& column : columns) rows += column.second(row) + " ";
      rows += "\n";
    }
    return read(loop(labels, rows), options);
  }
};

const ReadOptions kWeighted{.use_weights = true, .ctf = CtfMode::weighted};

ReadOptions allowing(std::string_view check) {
  ReadOptions options = kWeighted;
  options.allowed.add(check);
  return options;
}

TEST_F(Warnings, ARowFarFromItsPeersIsLeftOutUnlessItIsAllowed) {
  for (const Columns& columns : {Columns{{"rlnCtfScalefactor", but_row_7(between(0.8, 1.2), "1000")}},
                                 Columns{{"rlnCtfBfactor", but_row_7(between(-30, 100), "-2000")}},
                                 Columns{{"rlnDefocusU", but_row_7(between(5000, 30000), "1.5")}},
                                 Columns{{"rlnDefocusU", but_row_7(between(5000, 30000), "900000")}},
                                 Columns{{"rlnParticleFigureOfMerit", but_row_7(all("1"), "1000")}}}) {
    const ProjectionSet set = with(columns, kWeighted);
    EXPECT_THAT(set.warnings, ElementsAre(AllOf(HasSubstr("in row 7, where it is"), HasSubstr("left out"))));
    ASSERT_EQ(set.particles.size(), 99U);
    EXPECT_EQ(set.rows[6].row, 8U);
    EXPECT_EQ(set.particles[6].id, 6U);
    EXPECT_EQ(with(columns, allowing("all")).particles.size(), 100U);
  }
}

TEST_F(Warnings, ValuesThatCannotBeRightStopTheRunAndNameTheirCheck) {
  const std::vector<std::tuple<Columns, std::string, std::string>> cases{
      {{{"rlnCtfBfactor", between(-400, 0)}}, "negative in most rows", "ctf"},
      {{{"rlnDefocusU", between(6e5, 16e5)}}, "over 20 micrometres", "ctf"},
      {{{"rlnDefocusU", between(0.5, 3)}}, "looks like micrometres", "ctf"},
      {{{"rlnImagePixelSize", all("0.106")}}, "pixel size is 0.106", "pixel_size"},
      {{{"rlnVoltage", all("3000")}}, "voltage is 3000", "ctf"},
      {{{"rlnSphericalAberration", all("270")}}, "must be in mm", "ctf"},
      {{{"rlnSphericalAberration", nullptr}}, "no rlnSphericalAberration", "ctf"},
      {{{"rlnDefocusV", between(5500, 30500)}}, "no rlnDefocusAngle", "ctf"},
      {{{"rlnAmplitudeContrast", all("-0.1")}}, "positive fraction", "ctf"},
      {{{"rlnCtfDataAreCtfCorrected", all("1")}}, "give --no_ctf", "ctf"},
      {{{"rlnAngleRot", all("0")}, {"rlnAngleTilt", all("0")}}, "no poses", "angles"},
      {{{"rlnCtfScalefactor", [](int row) { return row % 30 == 0 ? "100" : "1"; }}}, "3 rows (30, 60, 90)", "ctf"}};
  for (const auto& one : cases) {
    const auto read_with = [&](const ReadOptions& options) { return with(std::get<0>(one), options); };
    const auto& [columns, text, check] = one;
    EXPECT_THAT(error_of([&] { read_with(allowing("fit")); }), AllOf(HasSubstr(text), HasSubstr("--allow " + check)));
    EXPECT_THAT(notices(read_with(allowing(check))), HasSubstr(text));
  }
}

TEST_F(Warnings, ValuesThatOnlyLookWrongAreLeftToTheImages) {
  const std::vector<std::tuple<Columns, Reading, bool>> cases{
      {{{"rlnDefocusU", between(600, 1200)}}, Reading::defocus_in_nanometres, true},
      {{{"rlnDefocusU", between(1500, 5000)}}, Reading::defocus_in_nanometres, false},
      {{{"rlnDefocusU", between(-16000, -6000)}}, Reading::defocus_negated, true},
      {{{"rlnDefocusV", between(5500, 30500)}, {"rlnDefocusAngle", between(0, 3.14)}},
       Reading::defocus_angle_in_radians,
       true},
      {{{"rlnPhaseShift", between(0.5, 2.5)}}, Reading::phase_shift_in_radians, false},
      {{{"rlnAmplitudeContrast", all("0.8")}}, Reading::amplitude_contrast_tenfold, false},
      {{{"rlnAngleRot", between(-3, 3)}, {"rlnAngleTilt", between(0.1, 3)}}, Reading::angles_in_radians, true}};
  for (const auto& [columns, reading, stops] : cases) {
    const ProjectionSet set = with(columns);
    ASSERT_EQ(set.suspicions.size(), 1U);
    EXPECT_EQ(set.suspicions[0].reading, reading);
    EXPECT_EQ(set.suspicions[0].stops_if_open, stops);
    EXPECT_THAT(set.warnings, IsEmpty());
  }
}

TEST_F(Warnings, UnusualButSoundColumnsGetNone) {
  const std::vector<Columns> cases{
      {},
      {{"rlnDefocusU", between(2000, 9000)}},
      {{"rlnPhaseShift", between(-2, 3)}},
      {{"rlnDefocusU", between(40000, 120000)}},
      {{"rlnDefocusU", between(0, 500)}, {"rlnPhaseShift", between(30, 120)}},
      {{"rlnDefocusV", between(5500, 30500)}, {"rlnDefocusAngle", between(1, 2)}},
      {{"rlnCtfScalefactor", [](int row) { return row % 3 == 0 ? between(0.3, 2.5)(row) : "0"; }}},
      {{"rlnCtfBfactor", between(-30, 500)}, {"rlnImagePixelSize", all("0.45")}},
      {{"rlnSphericalAberration", all("0.001")}, {"rlnAmplitudeContrast", all("0.4")}, {"rlnVoltage", all("80")}},
      {{"rlnParticleFigureOfMerit", but_row_7(all("1e-6"), "1")}}};
  for (const Columns& columns : cases) {
    const ProjectionSet set = with(columns, kWeighted);
    EXPECT_THAT(set.warnings, IsEmpty());
    EXPECT_THAT(set.suspicions, IsEmpty());
  }
}

TEST_F(Warnings, TheTableDecidesWhetherItHasACtf) {
  const ReadOptions from_table = with_ctf(CtfMode::from_table);
  EXPECT_EQ(with({}, from_table).ctf, CtfMode::weighted);
  EXPECT_EQ(with({}, from_table).particles, with({}).particles);
  EXPECT_EQ(with({{"rlnDefocusU", nullptr}}, from_table).ctf, CtfMode::none);
  EXPECT_EQ(with({{"rlnDefocusU", all("0.000")}, {"rlnVoltage", all("0")}}, from_table).ctf, CtfMode::none);
  EXPECT_THAT(error_of([&] { with({{"rlnVoltage", nullptr}}, from_table); }), HasSubstr("--no_ctf"));
  EXPECT_TRUE(with({}, {}).has_unapplied_ctf);
  EXPECT_FALSE(with({{"rlnDefocusU", all("0.000")}}, {}).has_unapplied_ctf);
}

TEST_F(Warnings, ACtfTooFastForTheBoxIsTold) {
  write_stack("a.mrcs", 100, 1, 1);
  const Values pixel = all("1");
  // λ Δ k reaches half the box, 50 Å, at 1/k = 0.01969 * 25000 / 50 = 9.8 Å, and the next shell is 100 Å / 11.
  EXPECT_THAT(notices(with({{"rlnImagePixelSize", pixel}, {"rlnDefocusU", but_row_7(all("5000"), "25000")}})),
              HasSubstr("too fast for the box in 1 of 100 rows, from 9.1 A on"));
  EXPECT_THAT(notices(with({{"rlnImagePixelSize", pixel}, {"rlnDefocusU", all("5000")}})), Not(HasSubstr("too fast")));
}

TEST_F(Warnings, ShiftsInAngstromsNeedATrustedPixelSize) {
  const auto shifted = [](Columns columns, const ReadOptions& options = {}) {
    columns.insert({{"rlnDefocusU", nullptr}, {"rlnOriginXAngst", all("6")}, {"rlnOriginYAngst", all("0")}});
    return with(columns, options);
  };
  const Columns micrograph{{"rlnMicrographPixelSize", all("3")}};
  EXPECT_THAT(notices(shifted(micrograph)), HasSubstr("headers give 2 A, which is used"));
  EXPECT_EQ(shifted(micrograph).particles[0].shift_x_px, 3);

  write_stack("a.mrcs", 8, 5, 1);
  EXPECT_THAT(error_of([&] { shifted({}); }), AllOf(HasSubstr("--sampling"), HasSubstr("--allow pixel_size")));
  for (const ProjectionSet& set : {shifted(micrograph), shifted({}, {.sampling_angstrom = 3}),
                                   shifted({{"rlnMicrographPixelSize", all("1.5")}}, {.sampling_angstrom = 3})}) {
    EXPECT_THAT(set.warnings, IsEmpty());
    EXPECT_EQ(set.optics[0].pixel_angstrom, 3);
    EXPECT_EQ(set.particles[0].shift_x_px, 2);
  }
  EXPECT_THAT(shifted({{"rlnOriginXAngst", all("0")}}).warnings, IsEmpty());

  write_stack("a.mrcs", 8, 5, 0);
  EXPECT_EQ(shifted({{"rlnOriginXAngst", all("0")}}).pixel_source, metadata::PixelSource::none);
  EXPECT_THAT(error_of([&] { shifted({}); }), HasSubstr("shifts in angstroms need a pixel size"));
}

TEST_F(Warnings, WarpsBFactorsAreNegatedAndRelionsAreNot) {
  const Values particle = [](int row) { return "p" + std::to_string(row / 10); };
  const Values dose = [](int row) { return std::to_string(-12 * (row % 10)); };
  const ProjectionSet warp = with({{"rlnGroupName", particle}, {"rlnCtfBfactor", dose}});
  EXPECT_EQ(warp.particles[2].ctf.bfactor_angstrom2, 36);
  EXPECT_THAT(notices(warp), HasSubstr("Warp"));
  EXPECT_THAT(warp.warnings, IsEmpty());

  write_stack("b.mrcs");
  const Values two_stacks = [](int row) { return row % 2 == 0 ? "1@a.mrcs" : "1@b.mrcs"; };
  for (const Columns& columns :
       {Columns{{"rlnCtfBfactor", between(-30, 20)}}, Columns{{"rlnCtfBfactor", all("-20")}},
        Columns{{"rlnCtfBfactor", between(0, 400)}}, Columns{{"rlnCtfBfactor", dose}, {"rlnImageName", two_stacks}}}) {
    Columns named = columns;
    named["rlnGroupName"] = particle;
    EXPECT_EQ(with(named, allowing("ctf")).particles, with(columns, allowing("ctf")).particles);
  }
}

TEST_F(Warnings, NormCorrectionIsAConventionAndNoNotice) {
  const ProjectionSet set = with({{"rlnNormCorrection", between(0.6, 0.8)}});
  EXPECT_THAT(set.conventions, testing::Contains(HasSubstr("rlnNormCorrection is not applied")));
  EXPECT_THAT(notices(set), Not(HasSubstr("rlnNormCorrection")));
}

TEST_F(Warnings, OddAberrationsCanBeDroppedOrReversed) {
  const Columns terms{{"rlnBeamTiltX", all("0.5")}, {"rlnOddZernike", all("[1,-2]")}, {"rlnEvenZernike", all("[3]")}};
  const auto optics = [&](metadata::OddAberrations choice) {
    return with(terms, {.ctf = CtfMode::weighted, .odd_aberrations = choice}).optics.at(0);
  };
  Optics expected = optics(metadata::OddAberrations::on);
  ASSERT_THAT(expected.odd_zernike_rad, ElementsAre(1, -2));
  expected.beam_tilt_mrad = {-0.5, 0};
  expected.odd_zernike_rad = {-1, 2};
  EXPECT_EQ(optics(metadata::OddAberrations::reversed), expected);
  expected.beam_tilt_mrad = {};
  expected.odd_zernike_rad = {};
  EXPECT_EQ(optics(metadata::OddAberrations::off), expected);
  EXPECT_THAT(notices(with({}, {.ctf = CtfMode::weighted, .odd_aberrations = metadata::OddAberrations::off})),
              HasSubstr("--odd_aberrations has no effect"));
}

TEST_F(Warnings, StacksOfUnusedRowsCountAsInputs) {
  for (const char* name : {"disabled.mrcs", "other.mrcs"}) write_stack(name);
  write_file("damaged.mrc", "x");
  const std::string labels = "image angleRot angleTilt enabled";
  const ProjectionSet set =
      read(loop(labels, "1@a.mrcs 1 20 1\n1@disabled.mrcs:mrcs 1 20 -1\n1@damaged.mrc 1 20 0\n1@gone.mrcs 1 20 0") +
           loop(labels, "1@other.mrcs 1 20 1", "second"));
  EXPECT_EQ(set.stacks.size(), 1U);
  EXPECT_THAT(set.input_files,
              testing::UnorderedElementsAre("t.star", "a.mrcs", "disabled.mrcs", "damaged.mrc", "other.mrcs"));
}

}  // namespace
}  // namespace recfourier::test

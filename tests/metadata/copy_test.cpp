// The user's table, written back. tests/inputs/test_saved_tables.py has the other formats, and RELION as a reader.

#include <filesystem>
#include <numeric>

#include "metadata/tables.hpp"
#include "recfourier/metadata/table_copy.hpp"

namespace recfourier::test {
namespace {

using metadata::TableCopy;
using metadata::TableRow;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string kOptics =
    loop("rlnOpticsGroup rlnOpticsGroupName rlnImagePixelSize rlnImageSize", "1 one 2.0 8\n2 two 2.0 8", "optics");
const std::string kLabels = "rlnImageName rlnAngleRot rlnAngleTilt rlnAnglePsi rlnOpticsGroup";
const metadata::NewColumn kIds{"rfScale", [](const TableRow& row) { return std::to_string(row.id) + ".5"; }};

class Copy : public Tables {
 protected:
  static std::string copied(const ProjectionSet& set, std::vector<std::uint32_t> ids = {},
                            const metadata::TableChanges& changes = {}, const std::string& path = "copy.star",
                            metadata::TableLayout layout = metadata::TableLayout::as_given) {
    if (ids.empty()) {
      ids.resize(set.rows.size());
      std::iota(ids.begin(), ids.end(), 0);
    }
    io::StagedFile file(path);
    TableCopy(set, layout).write(file, ids, changes);
    file.commit();
    return read_file(path);
  }
};

TEST_F(Copy, KeepsBlocksCommentsAndCellsAndOnlyTheGivenRows) {
  const std::string other = "data_more\n_anything   'as  it was'\n";
  const ProjectionSet set = read("# version 30001\n" + other + kOptics + "# between\n" +
                                 loop(kLabels + " rlnEnabled mine",
                                      "1@a.mrcs 1.000 2 3 1 1 x\n2@a.mrcs 4 5 6 1 0 y\n\n# gone\n"
                                      "3@a.mrcs 7e0 8 9 2 1 'a b' # remark\r\n4@a.mrcs 1 1 1 2 1 \"\"") +
                                 other);
  const std::string text = copied(set, {1, 0, 1}, {.columns = {kIds}});
  EXPECT_THAT(text, ::testing::StartsWith("# version 30001\n" + other + "data_optics\n"));
  EXPECT_THAT(text, HasSubstr("1 one 2.0 8\n2 two 2.0 8\n# between\ndata_particles\n"));
  EXPECT_THAT(text, ::testing::EndsWith("_mine #7\n_rfScale #8\n1@a.mrcs 1.000 2 3 1 1 x 0.5\n"
                                        "3@a.mrcs 7e0 8 9 2 1 'a b' 1.5\n" +
                                        other));
  EXPECT_THAT(copied(set, {2}), HasSubstr("4@a.mrcs 1 1 1 2 1 \"\"\n"));
}

TEST_F(Copy, ReplacesDropsAndChangesTheOptics) {
  const ProjectionSet set =
      read(kOptics + loop(kLabels + " RFSCALE old", "1@a.mrcs 1 2 3 1 9 x\n2@a.mrcs 4 5 6 2 9 y"));
  const metadata::NewColumn moved{"was", [](const TableRow& row) { return std::string(row.cell("old")) + " z"; }};
  const metadata::NewColumn box{"rlnImageSize", [](const TableRow& row) { return std::to_string(row.id + 3); }};
  const std::string text = copied(set, {1}, {.columns = {kIds, moved}, .dropped = {"old", "absent"}, .optics = {box}});
  EXPECT_THAT(text, HasSubstr("_rlnImageSize #4\n2 two 2.0 4\n"));
  EXPECT_THAT(text, HasSubstr("_RFSCALE #6\n_was #7\n2@a.mrcs 4 5 6 2 1.5 \"y z\"\n"));
}

TEST_F(Copy, GivesDecimalCommasAPointSoThatNewColumnsCanBeSelected) {
  copied(read(loop("image angleRot angleTilt name", "1@a.mrcs 1,5 2,25 a,b\n2@a.mrcs 3,5 4,25 c")), {},
         {.columns = {kIds}}, "copy.xmd");
  const ProjectionSet again =
      metadata::read_projection_set({"copy.xmd"}, {.choice = {.conditions = {metadata::Condition("rfScale>1")}}});
  ASSERT_EQ(again.particles.size(), 1U);
  EXPECT_EQ(again.particles[0].angles.tilt_deg, 4.25F);
  EXPECT_THAT(read_file("copy.xmd"), HasSubstr("1@a.mrcs 1.5 2.25 a,b 0.5\n"));
}

TEST_F(Copy, FiltersEachOfSeveralBlocksAndOfOneThatIsNoLoop) {
  write_file("t.xmd", "# XMIPP_STAR_1 *\n" +
                          loop("image angleRot angleTilt", "1@a.mrcs 1 2\n2@a.mrcs 3 4 surplus", "c1") +
                          "data_c2\n_image 3@a.mrcs\n_angleRot 5\n_angleTilt 6\n_name 'x y'\n");
  EXPECT_EQ(copied(metadata::read_projection_set({"c.*@t.xmd"}), {1, 2}, {.columns = {kIds}}),
            "# XMIPP_STAR_1 *\ndata_c1\nloop_\n_image\n_angleRot\n_angleTilt\n_rfScale\n2@a.mrcs 3 4 1.5\n"
            "data_c2\nloop_\n_image\n_angleRot\n_angleTilt\n_name\n_rfScale\n3@a.mrcs 5 6 'x y' 2.5\n");
}

TEST_F(Copy, TakesATableFromMemory) {
  const auto bytes = std::make_shared<const std::string>(kOptics + loop(kLabels, "1@a.mrcs 1 2 3 1"));
  EXPECT_THAT(copied(metadata::read_projection_set({"<frame>"}, {.memory_files = {{"<frame>", bytes}}})),
              HasSubstr("\n1@a.mrcs 1 2 3 1\n"));
}

TEST_F(Copy, RefusesATableThatChangedButKeepsOneThatWasReplacedWhileItWasOpen) {
  const std::string text = kOptics + loop(kLabels, "1@a.mrcs 1 2 3 1\n2@a.mrcs 4 5 6 1");
  const std::string swapped = kOptics + loop(kLabels, "2@a.mrcs 4 5 6 1\n1@a.mrcs 1 2 3 1");
  const auto overwrite = [&] {
    const auto time = std::filesystem::last_write_time("t.star");
    write_file("t.star", swapped);
    std::filesystem::last_write_time("t.star", time + std::chrono::seconds(1));
  };
  const std::vector<std::uint32_t> first{0};
  io::StagedFile file("copy.star");
  const ProjectionSet set = read(text);
  const TableCopy copy(set);
  overwrite();
  EXPECT_THAT(error_of([&] { copy.write(file, first); }), HasSubstr("t.star has changed"));
  EXPECT_THAT(error_of([&] { copied(set); }), HasSubstr("t.star has changed"));

  const ProjectionSet again = read(text);
  const TableCopy open(again);
  write_file("new.star", swapped);
  std::filesystem::rename("new.star", "t.star");
  open.write(file, first);
  file.commit();
  EXPECT_THAT(read_file("copy.star"), ::testing::EndsWith("#5\n1@a.mrcs 1 2 3 1\n"));
}

TEST_F(Copy, FindsItsStacksFromAnotherFolderWithTheNamesUnchanged) {
  std::filesystem::create_directories("project/job");
  std::filesystem::create_directories("elsewhere");
  write_stack("project/b.mrcs");
  write_stack("elsewhere/b.mrcs");
  write_file("project/job/t.star", kOptics + loop(kLabels, "1@b.mrcs 1 2 3 1"));
  const ProjectionSet set = metadata::read_projection_set({"project/job/t.star"});
  EXPECT_THAT(copied(set, {}, {}, "project/near.star"), Not(HasSubstr("recfourier")));
  EXPECT_THAT(copied(set, {}, {}, "elsewhere/far.star"), HasSubstr("\n1@b.mrcs "));
  const ProjectionSet far = metadata::read_projection_set({"elsewhere/far.star"});
  EXPECT_TRUE(std::filesystem::equivalent(far.stacks.at(0).path, "project/b.mrcs"));
  EXPECT_THAT(copied(far, {}, {}, "project/back.star"), Not(HasSubstr("recfourier")));
}

TEST_F(Copy, JoinsTablesWithTheirGroupsApartAndTheirStacksKnown) {
  std::filesystem::create_directories("x");
  std::filesystem::create_directories("y");
  write_stack("x/b.mrcs");
  write_stack("y/b.mrcs");
  write_file("x/t.star", kOptics + loop(kLabels + " both only rlnOriginXAngst", "1@b.mrcs 1 2 3 2 p q 4"));
  write_file("y/t.star", kOptics + loop("both " + kLabels, "r 2@b.mrcs 4 5 6 1"));
  const ProjectionSet set = metadata::read_projection_set({"x/t.star", "y/t.star"});
  EXPECT_THAT(TableCopy(set).notices(), ElementsAre(HasSubstr("have: only")));
  const std::string text = copied(set);
  EXPECT_THAT(text, HasSubstr("2 two 2.0 8\n3 one_table2 2.0 8\n"));
  EXPECT_THAT(text, HasSubstr("/x/b.mrcs 1 2 3 2 p 4\n2@/"));
  EXPECT_THAT(text, HasSubstr("/y/b.mrcs 4 5 6 3 r 0.0\n"));
}

TEST_F(Copy, WritesXmippsBesideRelionsOrOnRequestInRelionsLayout) {
  write_file("t.xmd", loop("image angleRot angleTilt anglePsi shiftX", "4@a.mrcs 10 20 30 1.5"));
  write_file("t.star", kOptics + loop(kLabels, "1@a.mrcs 1 2 3 1"));
  const ProjectionSet alone = metadata::read_projection_set({"t.xmd"});
  EXPECT_EQ(metadata::copy_extension(alone), "xmd");
  EXPECT_THAT(copied(alone, {}, {}, "copy.star", metadata::TableLayout::relion),
              HasSubstr("000004@a.mrcs 1 3.0 0.0 10.0 20.0 30.0\n"));
  const ProjectionSet both = metadata::read_projection_set({"t.star", "t.xmd"});
  EXPECT_EQ(metadata::copy_extension(both), "star");
  copied(both);
  const ProjectionSet again = metadata::read_projection_set({"copy.star"});
  ASSERT_EQ(again.particles.size(), 2U);
  EXPECT_EQ(again.particles[0].shift_x_px, 0);
  EXPECT_EQ(again.particles[1].shift_x_px, 1.5F);
  EXPECT_EQ(again.images[1].image, 3U);
}

TEST_F(Copy, ManyMissingStacksTakeOneLineAndNeedNotStopACopy) {
  const auto problems = [](const std::string& rows) {
    write_file("t.star", kOptics + loop(kLabels, rows));
    return metadata::inspect_projection_set({"t.star"}).problems;
  };
  const std::string found = "1@a.mrcs 1 2 3 1\n";
  const std::string two = "1@z.mrcs 1 2 3 1\n1@y.mrcs 1 2 3 1\n";
  EXPECT_THAT(problems(two),
              ElementsAre(HasSubstr("all 2 stacks are missing. The first is in row 1: cannot find the stack z")));
  EXPECT_THAT(problems(found + two), ElementsAre(HasSubstr("stack z.mrcs"), HasSubstr("stack y.mrcs")));
  EXPECT_THAT(problems(found + two + "1@x.mrcs 1 2 3 1\n1@w.mrcs 1 2 3 1"),
              ElementsAre(HasSubstr("4 of its 5 stacks are missing. The first is in row 2")));
  const ProjectionSet set = metadata::read_projection_set({"t.star"}, {.may_lack_stacks = true});
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("4 of its 5 stacks")));
  EXPECT_THAT(copied(set, {4}), ::testing::EndsWith("#5\n1@w.mrcs 1 2 3 1\n"));
}

TEST_F(Copy, MicrographsAreListedInOrderAndStacksStandIn) {
  write_file("t.star", kOptics + loop(kLabels + " rlnMicrographName rlnEnabled",
                                      "1@a.mrcs 1 2 3 1 m2 1\n2@a.mrcs 1 2 3 1 m0 0\n3@a.mrcs 1 2 3 1 m1 1"));
  write_file("t.xmd", loop("image angleRot angleTilt", "4@a.mrcs 1 2"));
  write_file("u.xmd", loop("image angleRot angleTilt micrograph", "5@a.mrcs 1 2 m2"));
  const ProjectionSet set = metadata::read_projection_set({"t.star", "t.xmd", "u.xmd"}, {.need_micrographs = true});
  EXPECT_THAT(set.micrographs, ElementsAre("a.mrcs", "m1", "m2"));
  EXPECT_THAT(set.micrograph_of, ElementsAre(2, 1, 0, 2));
  EXPECT_TRUE(metadata::read_projection_set({"t.star"}).micrographs.empty());
}

}  // namespace
}  // namespace recfourier::test

// What the text formats share: spelling, numbers, image references, paths and limits.

#include <algorithm>
#include <random>

#include "metadata/star/record.hpp"
#include "metadata/tables.hpp"
#include "recfourier/metadata/symmetry_file.hpp"

namespace recfourier::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using Syntax = Tables;

std::string xmd(const std::string& rows) { return loop("image angleRot angleTilt anglePsi", rows); }

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// ASCII text in units of 2 or 4 bytes, after a byte-order mark.
std::string wide(const std::string& text, std::size_t unit_bytes, bool big_endian) {
  std::string bytes;
  const auto add = [&](std::string unit) {
    unit.resize(unit_bytes);
    if (big_endian) std::ranges::reverse(unit);
    bytes += unit;
  };
  add("\xFF\xFE");
  for (const char c : text) add({c});
  return bytes;
}

TEST_F(Syntax, ASymmetryFileIsSavedAsATableMayBe) {
  const std::string d7 = "rot_axis 7 0 0 1 # seven-fold\nrot_axis 2 1 0 0 ; two-fold\n";
  const std::string cr = replaced(d7, "\n", "\r");
  for (const std::string& text : {d7, cr, "# title\n" + cr, replaced(d7, "\n", "\r\n"), "\xEF\xBB\xBF" + d7,
                                  "# 51.4\xB0\n" + d7, wide(d7, 2, false), wide(cr, 2, true), wide(d7, 4, false)}) {
    write_file("d7.sym", text);
    EXPECT_EQ(metadata::read_symmetry_file("d7.sym").size(), 14U) << text;
  }
  write_file("bad.sym", "inversion\r\n\rrot_axes");
  EXPECT_THAT(error_of([] { metadata::read_symmetry_file("bad.sym"); }), HasSubstr("bad.sym, line 3: expected"));
}

TEST_F(Syntax, APathKeepsItsCharactersInUtf16AndItsBytesInLatin1) {
  write_stack("é.mrcs");
  write_stack("\xE9.mrcs");
  const std::string table = xmd("1@\xE9.mrcs 1 20 3");
  EXPECT_EQ(read(table).stacks.at(0).path, "\xE9.mrcs");
  EXPECT_EQ(read(wide(table, 2, true)).stacks.at(0).path, "é.mrcs");
}

TEST_F(Syntax, EverySpellingGivesTheCleanTable) {
  const std::string clean = xmd("1@a.mrcs 10.5 20 -30\n2@a.mrcs 40 50.25 60");
  const ProjectionSet expected = read(clean);
  ASSERT_EQ(expected.particles.size(), 2U);
  ASSERT_EQ(expected.particles[0].angles, (EulerAngles{10.5, 20, -30}));
  for (const std::string& text :
       {replaced(clean, "\n", "\r\n"), replaced(clean, "\n", "\r"), "\xEF\xBB\xBF" + clean, wide(clean, 2, false),
        wide(clean, 2, true), wide(clean, 4, true), replaced(clean, " ", "\t"), replaced(clean, "\n", "  \n\n \t\n  "),
        replaced(clean, "\n", " # it's data_x\n# _a loop_\n"), clean.substr(0, clean.size() - 1),
        replaced(clean, "angle", "ANGLE"), replaced(replaced(clean, "data_", "DATA_"), "loop_", "Loop_"),
        "A title\n" + clean, clean.substr(clean.find("loop_")), replaced(clean, "10.5", "+1.05E+01"),
        replaced(replaced(clean, "10.5", "10,5"), "50.25", "50,25"),
        replaced(clean, "1@a.mrcs", "\"000001@./a.mrcs:MRCS\""), replaced(clean, "a.mrcs", "a.mrcs%float")}) {
    SCOPED_TRACE(text);
    const ProjectionSet set = read(text);
    EXPECT_EQ(set.particles, expected.particles);
    EXPECT_EQ(set.images, expected.images);
  }
}

TEST_F(Syntax, ShortDecimalsAreReadAsTheLibraryReadsThem) {
  std::mt19937 random(1);
  metadata::Record record;
  for (int i = 0; i < 20000; ++i) {
    std::string text = std::to_string(random()) + std::to_string(random());
    text.resize(std::min<std::size_t>(text.size(), 1 + random() % 17));
    if (i % 4 != 0) text.insert(random() % (text.size() + 1), ".");
    if (i % 3 == 0) text.insert(0, "-");
    record.fields = {text};
    ASSERT_EQ(record.real({0, "x"}, 0), metadata::parse_real(text)) << text;
  }
}

TEST_F(Syntax, BadRowsAreRefusedWithTheirPlace) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"2@a.mrcs 1 abc 3", "angleTilt is 'abc', which is not a finite number"},
      {"2@a.mrcs 1 2.5x 3", "'2.5x'"},
      {"2@a.mrcs 1 - 3", "'-'"},
      {"2@a.mrcs nan 2 3", "'nan'"},
      {"2@a.mrcs 1 -inf 3", "'-inf'"},
      {"2@a.mrcs 1 1e39 3", "'1e39'"},
      {"2@a.mrcs 1 2", "it has 3 fields, and the table has 4 labels"},
      {"'2@a.mrcs 1 2 3", "a quote is not closed"},
      {"2@my dir/a.mrcs 1 2 3", "a path with spaces needs quotes"},
      {"2@a.mrcs 1 2 -999.000", "placeholder"},
      {"6@a.mrcs 1 2 3", "image 6 is past the end of a.mrcs, which holds 5"},
      {"99999999999@a.mrcs 1 2 3", "is too large"},
      {"0@a.mrcs 1 2 3", "needs an image number from 1"},
      {"a.mrcs 1 2 3", "needs an image number from 1"},
      {"-1@a.mrcs 1 2 3", "should be an image number"},
      {"'' 1 2 3", "names no image"},
      {"2@b.mrcs 1 2 3", "cannot find the stack b.mrcs"}};
  for (const auto& [row, cause] : cases) {
    EXPECT_THAT(refusal(xmd("1@a.mrcs 10 20 30\n\n" + row)),
                AllOf(HasSubstr("t.star, row 2, line 9: "), HasSubstr(cause)));
  }
}

TEST_F(Syntax, BadFilesAreRefusedWithTheirCause) {
  const std::string row = "1@a.mrcs 10 20 30";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it is empty"},
      {"image,rot\n1@a.mrcs,3\n", "not a particle table"},
      {loop("x y", "1 2"), "no column named image or rlnImageName"},
      {xmd(""), "it has no rows"},
      {loop("image shiftX", "1@a.mrcs 1"), "it has no poses"},
      {loop("image angleRot angleRot", "1@a.mrcs 1 2"), "t.star: the block on line 1 has the label angleRot twice"},
      {xmd(row + "\n_late"), "line 8: the label '_late' comes after"},
      {"data_x\n" + row, "line 2: this text belongs to no loop_"},
      {xmd("1@a.mrcs 1.5 15,000 3"), "angleTilt is '15,000', though other numbers have a decimal point"},
      {xmd("1@a.mrcs 1 15,000 3"), "could mark decimals or thousands"},
      {xmd(row + std::string(2000, '\n') + std::string(100, '\0')), "line 2007: it holds zero bytes"},
      {xmd(row + std::string(3 << 20, ' ')), "line 7: it is longer than the limit"},
      {xmd(row) + "data_b\nloop_" + replaced(std::string(5000, 'x'), "x", " _x"), "limit of 4096 columns"},
      {"\x1f\x8b...", "gzip"},
      {"SQLite format 3", "SQLite"},
      {loop("cisTEMPositionInStack cisTEMAnglePsi", "1 20"), "give --stack FILE"},
      {"C  PSI THETA PHI SHX SHY MAG FILM DF1 DF2 ANGAST\n1 2 3 4 0 0 1 1 9 9 0\n",
       "line 2: the first row has 11 fields"},
      {read_file("a.mrcs"), "A stack of images has no poses"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(refusal(text), HasSubstr(cause));
  EXPECT_THROW(read(xmd(row), {.passthroughs = {"a.cs"}}), UsageError);
}

TEST_F(Syntax, ThreadsGiveTheSameRowsLinesAndProblems) {
  constexpr int kRows = 40000;  // Several chunks.
  std::string rows;
  for (int i = 0; i < kRows; ++i) {
    rows += std::to_string(i % 5 + 1) + "@a.mrcs " + std::to_string(i % 360) + (i % 1000 == 999 ? " bad " : " 20 ");
    rows += (i % 7 == 0 ? "-1" : "1") + std::string(i % 23, ' ') + "\n# a comment\n";
  }
  write_file("t.xmd", loop("image angleRot angleTilt enabled", rows));
  for (const int threads : {1, 4}) {
    const ProjectionSet set = metadata::inspect_projection_set({"t.xmd"}, {.threads = threads});
    EXPECT_EQ(set.row_count, kRows);
    EXPECT_EQ(set.disabled_count, 5715U);
    EXPECT_EQ(set.problem_count, 35U);
    ASSERT_EQ(set.problems.size(), metadata::kMaxListedProblems);
    EXPECT_THAT(set.problems[1], HasSubstr("row 2000, line 4005"));
    EXPECT_THAT(problem_summary(set), HasSubstr("and 15 more"));
    ASSERT_EQ(set.particles.size(), kRows - 5715U - 35U);
    EXPECT_TRUE(std::ranges::all_of(set.particles, [&](const Particle& particle) {
      const std::uint32_t i = set.rows[particle.id].row - 1;
      return set.rows[particle.id].line == 7 + 2 * i && set.images[particle.id].image == i % 5 &&
             particle.angles.rot_deg == static_cast<float>(i % 360);
    }));
  }
}

TEST_F(Syntax, PathsMayHoldAnyCharacter) {
  for (const std::string name : {"my  dir/é ü.MRCS", "user@host/a.mrcs", "10:30/a:b", "50%x", "it's #1.mrcs"}) {
    write_stack(name);
    EXPECT_EQ(read(xmd("\"2@" + name + "\" 1 20 3")).stacks.at(0).path, name);
  }
  write_stack("data_1/one.mrc", 8, 1);
  EXPECT_EQ(read(xmd("data_1/one.mrc 1 20 3")).images.at(0).image, 0U);
}

TEST_F(Syntax, StacksAreSoughtInOrder) {
  const std::string table = fs::absolute("project/Refine3D/job020/run.xmd");
  write_file(table, xmd("1@Extract/p.mrcs 1 20 3"));
  fs::create_directories("cwd");
  fs::create_directories("data");
  const ReadOptions options{.datadir = fs::absolute("data")};
  fs::current_path("cwd");
  EXPECT_THAT(error_of([&] { metadata::read_projection_set({table}, options); }),
              AllOf(HasSubstr("data (--datadir)"), HasSubstr("cwd (the working directory)"), HasSubstr("job020, "),
                    HasSubstr("project, ")));
  // From the last resort to the first choice, each told by its box.
  int box = 4;
  for (const std::string folder :
       {"data", "project/Extract", "project/Refine3D/job020/Extract", "cwd/Extract", "data/Extract"}) {
    write_stack("../" + folder + "/p.mrcs", ++box);
    const ProjectionSet set = metadata::read_projection_set({table}, options);
    EXPECT_EQ(set.optics[0].box_px, box);
    EXPECT_EQ(notices(set).find("by the end of their names") != std::string::npos, folder == "data");
    EXPECT_EQ(notices(set).find("exists too") != std::string::npos, folder == "cwd/Extract");
  }
}

TEST_F(Syntax, TwoStacksNeverBecomeOneByLosingTheirFolders) {
  EXPECT_THAT(refusal(xmd("1@x/a.mrcs 1 20 3\n1@y/a.mrcs 1 20 3"), {.datadir = "."}),
              HasSubstr("the stacks x/a.mrcs and y/a.mrcs would both be"));
}

TEST_F(Syntax, AStackLongerThanItsHeaderSaysIsTold) {
  write_file("a.mrcs", read_file("a.mrcs") + "more");
  EXPECT_THAT(notices(read(xmd("1@a.mrcs 1 20 3"))), HasSubstr("a.mrcs has 4 bytes more"));
}

TEST_F(Syntax, A2dAlignmentHasNoPoses) {
  std::string rows;
  for (int psi = 0; psi < 360; psi += 10) rows += "1@a.mrcs 0 0 " + std::to_string(psi) + "\n";
  EXPECT_THAT(refusal(xmd(rows)), HasSubstr("it has no poses: only psi varies"));
  rows.clear();
  for (int i = 0; i < 20; ++i) rows += "1@a.mrcs 0 0 0\n";
  EXPECT_THAT(refusal(xmd(rows)), HasSubstr("it has no poses: no row is tilted"));
  EXPECT_THAT(refusal(loop("rlnImageName rlnAngleTilt", "1@a.mrcs 90")), HasSubstr("rlnAngleRot is missing"));
}

TEST_F(Syntax, AVolumeIsNotAnImage) {
  io::write_volume("sub.mrc", Volume(8, 2));
  EXPECT_THAT(refusal(xmd("sub.mrc 1 20 3")), HasSubstr("subtomograms"));
  EXPECT_THAT(refusal(xmd("1@sub.mrc 1 20 3")), HasSubstr("subtomograms"));
  EXPECT_EQ(notices(read(xmd("1@sub.mrc:mrcs 1 20 3"))).find("volume"), std::string::npos);
  EXPECT_THAT(notices(read(xmd("1@sub.mrc 1 20 3\n8@sub.mrc 1 20 3"))), HasSubstr("looks like a volume"));
  EXPECT_THAT(notices(read(xmd("1@sub.mrc 1 20 3\n1@a.mrcs 1 20 3"))), HasSubstr("looks like a volume"));
}

}  // namespace
}  // namespace recfourier::test

// Staged files and maps. tests/inputs opens the maps with other libraries.

#include <sys/resource.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "recfourier/io/hdf5.hpp"
#include "recfourier/io/volume_file.hpp"
#include "support/files.hpp"

namespace recfourier::io {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using test::names_in;
using test::read_file;
using test::write_file;
using testing::ElementsAre;
using testing::HasSubstr;
using Outputs = test::InScratchFolder;

Volume counting_volume(int box) {
  Volume volume(box, 1.35);
  std::iota(volume.voxels.begin(), volume.voxels.end(), -7.0F);
  return volume;
}

MapRecord sample_record() {
  return {"1.0.0", "--sym d2 --ctf", "données.star", {{"disabled", 2}, {"particles", 5'000'000'000}}, {1, 0.75, 0.125}};
}

void expect_counting_volume(const Volume& volume, int box) {
  EXPECT_EQ(volume.box, box);
  EXPECT_EQ(volume.voxel_angstrom, 1.35);
  EXPECT_TRUE(std::ranges::equal(volume.voxels, counting_volume(box).voxels));
}

TEST_F(Outputs, AFileAppearsOnlyWhenCommitted) {
  write_file("out", "earlier");
  fs::permissions("out", fs::perms::owner_read | fs::perms::owner_write);
  for (const bool closed : {false, true}) {
    StagedFile abandoned("out");
    abandoned.append("never");
    if (closed) abandoned.close();
  }
  EXPECT_THAT(names_in("."), ElementsAre("out"));

  std::vector<StagedFile> files;
  files.emplace_back("out").append("new");
  files.emplace_back("second").append("also");
  EXPECT_EQ(read_file("out"), "earlier");
  commit_all(files);
  files.clear();
  EXPECT_EQ(read_file("out"), "new");
  EXPECT_EQ(fs::status("out").permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(names_in("."), ElementsAre("out", "second"));
}

TEST_F(Outputs, ALinkIsFollowed) {
  fs::create_directory("elsewhere");
  fs::create_symlink("elsewhere/real", "link");
  StagedFile file("link");
  file.append("text");
  file.commit();
  EXPECT_TRUE(fs::is_symlink("link"));
  EXPECT_EQ(read_file("elsewhere/real"), "text");
}

TEST_F(Outputs, UnwritablePlacesAreRefusedEarly) {
  fs::create_directory("folder");
  fs::create_symlink("loop", "loop");
  EXPECT_EQ(error_of([] { check_writable("missing/deeper/map.mrc"); }),
            "cannot write missing/deeper/map.mrc: neither its folder nor the one above exists");
  EXPECT_THAT(error_of([] { check_writable("folder"); }), HasSubstr("it is a folder"));
  EXPECT_THAT(error_of([] { check_writable("loop"); }), HasSubstr("form a loop"));
  EXPECT_THAT(error_of([] { check_writable(std::string(300, 'x')); }), HasSubstr("too long"));
  check_writable(std::string(250, 'x'), 1000);
  EXPECT_THAT(names_in("."), ElementsAre("folder", "loop"));
}

TEST_F(Outputs, NoRoomKeepsTheEarlierMap) {
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit low{2000, before.rlim_max};
  for (const std::string name : {"map.h5", "map.mrc", "map.vol"}) {
    write_file(name, "earlier");
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &low), 0);
    const std::string error = error_of([&] { write_volume(name, counting_volume(8)); });
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
    EXPECT_THAT(error, HasSubstr("cannot write " + name));
    EXPECT_EQ(read_file(name), "earlier");
  }
  EXPECT_EQ(names_in(".").size(), 3U);
}

TEST_F(Outputs, AnOutputIsNeverAnInputOrAnotherOutput) {
  write_file("in.mrcs", "x");
  fs::create_symlink("in.mrcs", "soft.mrc");
  fs::create_hard_link("in.mrcs", "hard.mrc");
  const auto check = [](const std::vector<std::string>& outputs) {
    return error_of([&] { check_distinct(outputs, std::vector<std::string>{"in.mrcs"}); });
  };
  for (const char* name : {"./in.mrcs", "soft.mrc", "hard.mrc"}) {
    EXPECT_THAT(check({name}), HasSubstr("would overwrite the input in.mrcs"));
  }
  EXPECT_THAT(check({"new.mrc", "./new.mrc"}), HasSubstr("are the same file"));
  EXPECT_EQ(check({"a.mrc", "b.mrc"}), "(no error)");
}

TEST_F(Outputs, TheRecordKeepsWarningsAndTheSolversFigures) {
  MapRecord record = sample_record();
  record.warnings = {"two\nlines", "3 Å"};
  record.solver_steps = 7;
  record.solver_residual = 0.25;
  write_volume("m.h5", counting_volume(4), record);
  EXPECT_EQ(read_map_record("m.h5"), record);
}

TEST_F(Outputs, MapsReadBackInEveryFormat) {
  for (const int box : {5, 16}) {
    for (const std::string name : {"m.h5", "m.HDF", "m.mrc", "m.Map", "m.vol", "m.spi", "m.vol:mrc"}) {
      SCOPED_TRACE(name);
      write_volume(name, counting_volume(box), sample_record());
      expect_counting_volume(read_volume(name), box);
    }
  }
  EXPECT_EQ(read_map_record("m.h5"), sample_record());
  EXPECT_EQ(read_map_record("m.mrc"), std::nullopt);
  EXPECT_THROW(write_volume("m.txt", counting_volume(4)), UsageError);
}

TEST_F(Outputs, ThreadsWriteTheSameHdf5Bytes) {
  const auto write = [](const char* name) { write_volume(name, counting_volume(12), sample_record()); };
  { const std::array threads{std::jthread(write, "a.h5"), std::jthread(write, "b.h5"), std::jthread(write, "c.h5")}; }
  EXPECT_EQ(read_file("a.h5"), read_file("b.h5"));
  EXPECT_EQ(read_file("a.h5"), read_file("c.h5"));
}

TEST_F(Outputs, AMapWithPermutedAxesIsPutInOrder) {
  write_volume("m.mrc", counting_volume(4));
  std::string bytes = read_file("m.mrc");
  bytes[64] = 3, bytes[68] = 1, bytes[72] = 2;  // Columns run along z, rows along x.
  write_file("m.mrc", bytes);
  EXPECT_EQ(read_volume("m.mrc").at(1, 2, 3), counting_volume(4).at(3, 1, 2));
}

// map_version1.h5 was written by release 1.0.0. It must never be written again.
TEST_F(Outputs, AMapOfVersionOneStillOpens) {
  expect_counting_volume(read_volume(FIXTURES "/map_version1.h5"), 4);
  EXPECT_EQ(read_map_record(FIXTURES "/map_version1.h5"), sample_record());
}

TEST_F(Outputs, AMapOfALaterVersionIsRefused) {
  StagedFile file("m.h5");
  hdf5::FileBuilder builder(file);
  builder.root().create_group("reconstruction").set_number("format_version", kMapFormatVersion + 1);
  builder.reserve_floats("MDF/images/0/image", {4, 4, 4});
  builder.finish();
  file.commit();
  EXPECT_THAT(error_of([] { read_volume("m.h5"); }), HasSubstr("use a newer release"));
}

}  // namespace
}  // namespace recfourier::io

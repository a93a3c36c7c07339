#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <limits>
#include <sstream>
#include <thread>

#include "plugin/pipeline/cross_check.hpp"
#include "plugin/tools/tools.hpp"
#include "recfourier/analysis/fsc.hpp"
#include "recfourier/engine/cpus.hpp"
#include "recfourier/io/volume_file.hpp"
#include "recfourier/plugin/reconstruct.hpp"
#include "support/gaussian_set.hpp"
#include "support/scratch_folder.hpp"

namespace recfourier {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

/// Keeps what it hears, and cancels at a given poll.
struct Listener : Observer {
  void summary(std::string_view /*line*/) override { heard(); }
  void notice(std::string_view line) override { notices.emplace_back(line); }
  void outcome(std::string_view line) override { outcomes.emplace_back(line); }
  void progress(std::size_t done, std::size_t total) override {
    heard();
    last_progress = {done, total};
  }
  void poll() override {
    heard();
    if (++polls == cancel_at) throw Cancelled("cancelled");
  }
  void heard() const { EXPECT_EQ(std::this_thread::get_id(), thread); }

  std::thread::id thread = std::this_thread::get_id();
  std::vector<std::string> notices;
  std::vector<std::string> outcomes;
  std::pair<std::size_t, std::size_t> last_progress;
  int polls = 0;
  int cancel_at = 0;
};

class Library : public testing::Test {
 protected:
  Library() {
    std::ostringstream ignored;
    tools::run_simulate({"-o", input / "s", "--box", "24", "--count", "200", "--gaussians", "20", "--ctf"}, ignored);
    options.input = input / "s.star";
    options.output = output / "m.h5";
    options.ctf = CtfMode::weighted;
  }

  std::vector<std::string> written() const {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(output.path())) names.push_back(entry.path().filename());
    return names;
  }

  test::ScratchFolder input;
  test::ScratchFolder output;
  Options options;
};

TEST_F(Library, ValidatesAMapAndItsSavedHalves) {
  options.b_factor_angstrom_sq = -40;
  options.local_spacing_angstrom = 12;
  Listener listener;
  const Result result = reconstruct(options, listener);
  const analysis::Validation& first = *result.classes.at(0).validation;
  EXPECT_EQ(result.classes[0].resolution_angstrom, first.findings.resolution.value().angstrom);
  EXPECT_THAT(listener.outcomes, testing::Contains("B factor: -40.0 Å²"));
  EXPECT_THAT(save(result, output / "m.mrc"), testing::Contains(HasSubstr("m_sharp.mrc")));

  const Result again = validate_half_maps(output / "m_half1.mrc", output / "m_half2.mrc", options);
  const analysis::Validation& second = *again.classes.at(0).validation;
  EXPECT_EQ(second.findings.fsc.corrected, first.findings.fsc.corrected);
  EXPECT_EQ(second.local_resolution.box, 24);
  EXPECT_THAT(save(again, output / "n.mrc"), testing::Not(testing::Contains(HasSubstr("half"))));
  EXPECT_THROW(save(again, output / "m_half1.mrc"), Error);
}

TEST_F(Library, ReconstructsInMemoryAndWritesNothing) {
  options.half_maps = true;
  options.min_ctf = 0.1;
  options.report = output / "r.html";
  Listener listener;
  const Result result = reconstruct(options, listener);

  EXPECT_LT(map_error(result.map(), io::read_volume(input / "s_truth.mrc")).relative, 0.05);
  ASSERT_EQ(result.classes.size(), 1);
  EXPECT_EQ(result.classes[0].images, 200);
  EXPECT_THAT(result.classes[0].half_images, ElementsAre(100, 100));
  EXPECT_EQ(result.classes[0].halves.size(), 2);
  EXPECT_EQ(result.classes[0].fsc.size(), 13);
  EXPECT_TRUE(result.classes[0].resolution_angstrom.has_value());
  EXPECT_NE(result.options.backend, BackendChoice::automatic);
  EXPECT_THAT(result.notices, testing::Contains(HasSubstr("--minCTF")));
  EXPECT_EQ(result.notices, listener.notices);
  EXPECT_THAT(listener.last_progress, testing::Pair(200, 200));
  EXPECT_THAT(written(), ElementsAre());
}

TEST_F(Library, TheInputIsOneTableOrSeveral) {
  const std::string table = options.input.at(0);
  const std::size_t images = reconstruct(options).classes.at(0).images;
  options.input = {table.c_str(), table.c_str()};
  EXPECT_EQ(reconstruct(options).classes.at(0).images, 2 * images);
}

TEST_F(Library, WarningsAreKeptApartFromNotices) {
  std::ofstream table(input / "heavy.xmd");
  table << "data_\nloop_\n_image\n_angleRot\n_angleTilt\n_anglePsi\n_weight\n1@s.mrcs 10 20 30 1e5\n";
  for (int row = 2; row <= 60; ++row) table << "1@s.mrcs 10 20 30 1\n";
  table.close();
  options = {};
  options.input = input / "heavy.xmd";
  options.use_weights = true;
  Listener listener;
  const Result result = reconstruct(options, listener);
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("the weight is far")));
  EXPECT_THAT(listener.notices, testing::Not(testing::Contains(HasSubstr("the weight is far"))));
  EXPECT_EQ(result.notices, listener.notices);

  options.strict = true;
  EXPECT_THROW(reconstruct(options), Error);
}

TEST_F(Library, SumsThatCannotBeSavedAtTheEndLeaveTheEarlierMap) {
  struct Saboteur : Observer {
    std::string sums;
    void outcome(std::string_view /*resolution*/) override { fs::create_directory(sums); }
  } saboteur;
  saboteur.sums = options.save_sums = output / "sums.h5";
  options.half_maps = true;
  std::ofstream(options.output) << "earlier";
  EXPECT_THROW(run(options, saboteur), Error);
  EXPECT_THAT(written(), UnorderedElementsAre("m.h5", "sums.h5"));
  EXPECT_EQ(fs::file_size(options.output), 7);
}

TEST_F(Library, SaveWritesWhatRunWrites) {
  options.regularize = true;
  Observer silent;
  EXPECT_EQ(run(options, silent).size(), 4);
  EXPECT_EQ(save(reconstruct(options), output / "saved.h5").size(), 4);

  EXPECT_THAT(written(), UnorderedElementsAre("m.h5", "m_half1.h5", "m_half2.h5", "m_fsc.star", "saved.h5",
                                              "saved_half1.h5", "saved_half2.h5", "saved_fsc.star"));
  for (const std::string ending : {".h5", "_half2.h5"}) {
    const std::string saved = output / ("saved" + ending);
    const std::string ran = output / ("m" + ending);
    EXPECT_EQ(test::map_difference(io::read_volume(saved), io::read_volume(ran)), 0);
    const io::MapRecord record = io::read_map_record(saved).value_or(io::MapRecord{});
    EXPECT_EQ(record.counts, io::read_map_record(ran).value_or(io::MapRecord{}).counts);
    EXPECT_EQ(record.fsc.size(), ending == ".h5" ? 13 : 0);
  }
}

TEST_F(Library, SaveWillNotOverwriteAnInput) {
  const Result result = reconstruct(options);
  fs::create_symlink(input / "s.mrcs", output / "link.mrc");
  EXPECT_THROW(save(result, output / "link.mrc"), Error);
  EXPECT_THROW(save(result, output / "map.txt"), UsageError);
}

TEST_F(Library, SaveLeavesTheSavedSumsAlone) {
  options.save_sums = output / "sums.h5";
  const Result result = reconstruct(options);
  EXPECT_THAT(written(), ElementsAre("sums.h5"));
  EXPECT_THROW(save(result, options.save_sums), Error);
}

TEST_F(Library, CancellingAtAnyPollLeavesNoFile) {
  options.half_maps = true;
  options.box = 8;
  options.report = output / "r.html";
  options.save_sums = output / "sums.h5";
  for (int cancel_at = 1;; ++cancel_at) {
    Listener listener;
    listener.cancel_at = cancel_at;
    try {
      run(options, listener);
      EXPECT_GT(cancel_at, 5);
      EXPECT_LT(listener.polls, cancel_at);
      return;
    } catch (const Cancelled&) {
      ASSERT_THAT(written(), ElementsAre()) << "at poll " << cancel_at;
    }
  }
}

TEST_F(Library, TwoRunsShareAProcess) {
  Options other = options;
  other.symmetry = "d2";
  other.allowed.add(Check::symmetry);
  other.box = 16;
  auto first = std::async(std::launch::async, [&] { return reconstruct(options); });
  const Result second = reconstruct(other);
  EXPECT_EQ(test::map_difference(first.get().map(), reconstruct(options).map()), 0);
  EXPECT_EQ(test::map_difference(second.map(), reconstruct(other).map()), 0);
}

TEST_F(Library, ChecksOptionsThatWereSetDirectly) {
  options.grid_padding = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THROW(reconstruct(options), UsageError);
  EXPECT_THROW(reconstruct(Options{}), UsageError);
}

TEST(CrossCheck, FailsAboveTheToleranceAfterPrintingTheDifference) {
  for (const SumsDifference difference : {SumsDifference{3e-4, 0}, SumsDifference{0, 3e-4}}) {
    Listener listener;
    EXPECT_THROW(announce({.backend = "gpu", .difference = difference, .tolerance = 2e-4}, listener), Error);
    EXPECT_THAT(listener.outcomes, ElementsAre(testing::AllOf(HasSubstr("failed"), HasSubstr("3.00e-04"))));
  }
}

TEST(UsableCpus, KeepWithinTheQuotaOfAControlGroupOrItsAncestors) {
  const auto cpus_with = [](const std::vector<std::pair<std::string, std::string>>& files) {
    const test::ScratchFolder root;
    for (const auto& [name, text] : files) {
      fs::create_directories(fs::path(root / name).parent_path());
      std::ofstream(root / name) << text;
    }
    return usable_cpus(root.path());
  };
  const int all = cpus_with({});
  if (all < 2) GTEST_SKIP() << "needs two CPUs";
  const std::pair version2{"proc/self/cgroup", "0::/job/step\n"};
  EXPECT_EQ(cpus_with({version2, {"sys/fs/cgroup/job/step/cpu.max", "max 100000\n"}}), all);
  EXPECT_EQ(cpus_with({version2, {"sys/fs/cgroup/job/cpu.max", "50000 100000\n"}}), 1);
  EXPECT_EQ(cpus_with({version2, {"sys/fs/cgroup/cpu.max", "150000 100000\n"}}), 2);
  for (const auto& [quota, expected] : {std::pair{"-1", all}, std::pair{"100000", 1}}) {
    EXPECT_EQ(cpus_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/job\n"},
                         {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", quota},
                         {"sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000"}}),
              expected);
  }
}

}  // namespace
}  // namespace recfourier

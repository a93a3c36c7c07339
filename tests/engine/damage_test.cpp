#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <random>
#include <tuple>

#include "engine/stored/sums_file.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/engine/digest.hpp"
#include "support/scratch_folder.hpp"

namespace recfourier::test {
namespace {

using engine::SumsKind;

class StoredFile : public testing::TestWithParam<SumsKind> {
 protected:
  StoredFile() {
    engine::SumsHeader header{.kind = GetParam(),
                              .input = "run.star",
                              .parameters = engine::parameters_of(plan),
                              .layout = {.halves = 2},
                              .particles = {60, 61},
                              .marks = {{1, 2}, {3}},
                              .provenance = {.symmetry = "c1", .weighted = true, .warnings = {"doubtful"}}};
    header.inserted.assign(plan.grid().size, 17);
    engine::SumsWriter writer(path, plan.grid(), header);
    std::normal_distribution<float> normal;
    for (const int pair : {0, 1}) {
      for (std::complex<float>& value : planes.num) value = {normal(random), normal(random)};
      for (float& value : planes.den) value = normal(random);
      writer.write(pair, planes);
    }
    writer.take_file().commit();
  }

  /// Everything that a reader gets from the file.
  auto contents() {
    const engine::SumsReader reader(path, GetParam());
    engine::Digest sums;
    for (const int pair : {0, 1}) {
      reader.source(pair)(planes);
      sums.add_all(planes.num).add_all(planes.den);
    }
    const engine::SumsHeader& h = reader.header();
    const engine::Provenance& p = h.provenance;
    return std::tuple(sums.value(), h.input, h.parameters.values, h.parameters.symmetry, h.layout.classes,
                      h.layout.halves, h.particles, h.marks, h.table_digest, h.stacks_digest, h.inserted, p.symmetry,
                      p.weighted, p.split_by_filament, p.independent_halves, p.warnings);
  }

  void flip(std::uint64_t bit) const {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const auto at = static_cast<std::streamoff>(bit / 8);
    const int byte = file.seekg(at).get();
    file.seekp(at).put(static_cast<char>(byte ^ (1 << (bit % 8))));
  }

  ScratchFolder folder;
  std::string path = folder / "stored.h5";
  Plan plan{{}, {{.box_px = 8}}};
  engine::PlaneBuffer buffer{plan.grid(), plan.grid().size};
  Planes planes = buffer.holding({0, plan.grid().size});
  std::mt19937_64 random{1};
};

TEST_P(StoredFile, EachOfTwoThousandFlippedBitsIsRefused) {
  const auto expected = contents();
  const std::uint64_t bits = 8 * std::filesystem::file_size(path);
  for (int trial = 0; trial < 2000; ++trial) {
    // HDF5's structure is at the start and the seal at the end, so those get more than their share.
    const std::array choices{random() % bits, random() % bits, random() % (8 * 12'000), bits - 1 - random() % (8 * 48)};
    const std::uint64_t bit = choices.at(trial % choices.size());
    flip(bit);
    EXPECT_THROW(contents(), Error) << "bit " << bit << " of " << bits;
    flip(bit);
  }
  EXPECT_EQ(contents(), expected);
}

TEST_P(StoredFile, OneThatLacksItsLastByteIsRefused) {
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_THROW(contents(), Error);
}

INSTANTIATE_TEST_SUITE_P(Kinds, StoredFile, testing::Values(SumsKind::sums, SumsKind::checkpoint),
                         [](const auto& test) { return test.param == SumsKind::sums ? "sums" : "checkpoint"; });

TEST(Parameters, OneThatAFileLacksHasItsDefault) {
  const Plan plan({}, {{.box_px = 8}});
  EXPECT_EQ(engine::describe_differences(engine::parameters_of(plan), "a.h5",
                                         engine::parameters_of(plan, {{"later", "on"}}), "b.h5"),
            "--later is at its default in a.h5 but on in b.h5");
}

}  // namespace
}  // namespace recfourier::test

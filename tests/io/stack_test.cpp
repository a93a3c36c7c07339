// Headers and reading. tests/inputs reconstructs from every format, written by other code.

#include <sys/resource.h>

#include <cstring>
#include <numeric>
#include <thread>

#include "recfourier/io/hdf5.hpp"
#include "recfourier/io/stack_reader.hpp"
#include "support/files.hpp"

namespace recfourier::io {
namespace {

using test::error_of;
using test::write_file;
using testing::HasSubstr;
using Stacks = test::InScratchFolder;

constexpr int kBox = 4;
constexpr int kPixels = kBox * kBox;

template <class T>
std::string with(std::string bytes, int at, T value) {
  std::memcpy(bytes.data() + at, &value, sizeof value);
  return bytes;
}

/// Pixel j of the whole stack holds start + j.
std::string counting(int first_image, int count, float start = 0) {
  std::vector<float> values(count * kPixels);
  std::iota(values.begin(), values.end(), start + static_cast<float>(first_image * kPixels));
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

std::string mrc(int count, float start = 0) {
  return with(std::string(1024, '\0'), 0, std::array{kBox, kBox, count, 2}) + counting(0, count, start);
}

std::string spider(int count) {
  std::array<float, 26> words{1, kBox};
  words[4] = 1, words[11] = kBox, words[12] = 64, words[21] = 1024, words[22] = 16, words[23] = 2;
  words[25] = static_cast<float>(count);
  const std::string header = with(std::string(1024, '\0'), 0, words);
  std::string bytes = header;
  for (int i = 0; i < count; ++i) bytes += header + counting(i, 1);
  return bytes;
}

std::string refusal(const std::string& name, const std::string& bytes) {
  write_file(name, bytes);
  return error_of([&] { read_stack_header(name); });
}

std::vector<float> read(const StackReader& reader, const std::vector<ImageRef>& images) {
  std::vector<float> pixels(images.size() * kPixels);
  reader.read(images, reinterpret_cast<std::byte*>(pixels.data()));
  return pixels;
}

TEST_F(Stacks, BadMrcHeadersAreRefusedWithTheirCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {mrc(1).substr(0, 500), "500 bytes are too few"},
      {mrc(3).substr(0, 1024 + 191), "claims 3 images of 4 x 4 pixels, but its 1215 bytes hold 2"},
      {with(mrc(1), 8, 2'000'000'000), "claims 2000000000 images"},
      {with(mrc(1), 92, 2'000'000'000), "hold 0"},
      {with(mrc(1), 92, -4), "extended header of -4"},
      {with(mrc(1), 8, 0), "holds no images"},
      {with(mrc(1), 4, -4), "is not an MRC file"},
      {with(mrc(1), 4, 2), "4 x 2 pixels, which are not square"},
      {with(mrc(1), 0, std::array{2, 2}), "the box must be from 4 to 4096"},
      {with(mrc(2), 12, 4), "Fourier transform"},
      {with(mrc(1), 12, 101), "MRC mode 101"},
      {with(with(mrc(8), 88, 401), 36, 4), "subtomograms"},
      {"\x1f\x8b rest", "gzip"}};
  for (const auto& [bytes, cause] : cases) {
    EXPECT_THAT(refusal("a.mrcs", bytes), testing::AllOf(testing::StartsWith("a.mrcs "), HasSubstr(cause)));
  }
}

TEST_F(Stacks, OtherBadFilesAreRefusedWithTheirCause) {
  EXPECT_THAT(refusal("a.stk", with(spider(2), 84, 2048.0F)), HasSubstr("sizes in its header do not agree"));
  EXPECT_THAT(refusal("a.stk", with(spider(2), 100, 3.0F)), HasSubstr("claims 3 images"));
  EXPECT_THAT(refusal("a.stk", with(spider(2), 16, -12.0F)), HasSubstr("Fourier transform"));
  EXPECT_THAT(refusal("a.vol", with(with(spider(2), 92, 0.0F), 0, 4.0F)), HasSubstr("a volume of 4 x 4 x 4"));
  EXPECT_THAT(refusal("a.img", counting(0, 1)), HasSubstr("cannot open a.hed"));
  EXPECT_THAT(refusal("a.hed", std::string(1024, 'x')), HasSubstr("no valid IMAGIC header"));
  EXPECT_THAT(refusal("a.h5", std::string(2000, 'x')), HasSubstr("a.h5: cannot open it as HDF5"));
  EXPECT_THAT(refusal("a.tif", std::string(2000, 'x')), HasSubstr("not a complete MRC, SPIDER, IMAGIC or HDF5"));
  EXPECT_THAT(error_of([] { read_stack_header("."); }), HasSubstr("is a folder"));
}

TEST_F(Stacks, ContentsOutrankTheName) {
  write_file("a.stk", mrc(2));
  write_file("b.mrcs", spider(2));
  write_file("c", mrc(2));
  EXPECT_EQ(read_stack_header("a.stk").file_format, FileFormat::mrc);
  EXPECT_EQ(read_stack_header("b.mrcs").file_format, FileFormat::spider);
  EXPECT_EQ(read_stack_header("c").count, 2U);
}

TEST_F(Stacks, BytesAreSignedUnlessImodSaysOtherwise) {
  const std::string bytes = with(mrc(1), 12, 0);
  write_file("standard.mrc", bytes);
  write_file("unsigned.mrc", with(bytes, 152, std::array{1146047817, 0}));
  write_file("signed.mrc", with(bytes, 152, std::array{1146047817, 1}));
  EXPECT_EQ(read_stack_header("standard.mrc").format.type, PixelType::int8);
  EXPECT_EQ(read_stack_header("unsigned.mrc").format.type, PixelType::uint8);
  EXPECT_EQ(read_stack_header("signed.mrc").format.type, PixelType::int8);
}

TEST_F(Stacks, ReadsRunsRepeatsAndJumpsAcrossFormats) {
  write_file("a.mrcs", mrc(600));
  write_file("b.stk", spider(600));
  const std::vector stacks{read_stack_header("a.mrcs"), read_stack_header("b.stk")};
  std::vector<ImageRef> images{{0, 7}, {0, 7}, {1, 8}, {0, 9}, {0, 10}, {1, 599}, {0, 0}};
  for (std::uint32_t i = 1; i < 600; ++i) images.push_back({1, i});  // Longer than one scattered read.
  std::string expected;
  for (const ImageRef image : images) expected += counting(static_cast<int>(image.image), 1);
  EXPECT_EQ(std::memcmp(read(StackReader(stacks), images).data(), expected.data(), expected.size()), 0);
  EXPECT_THAT(error_of([&] { read(StackReader(stacks), {{0, 600}}); }), HasSubstr("no image 600"));
}

TEST_F(Stacks, ReadsPastFourGigabytes) {
  constexpr std::uint32_t kCount = 80'000'000;
  write_file("a.mrcs", with(mrc(0), 8, kCount));
  std::filesystem::resize_file("a.mrcs", 1024 + std::uint64_t{kCount - 1} * kPixels * 4);  // Sparse.
  std::ofstream("a.mrcs", std::ios::app) << counting(0, 1, 5);
  const std::vector stacks{read_stack_header("a.mrcs")};
  EXPECT_EQ(read(StackReader(stacks), {{0, kCount - 1}})[1], 6);
}

TEST_F(Stacks, ThreadsShareManyFilesWithinTheDescriptorLimit) {
  std::vector<Stack> stacks;
  for (int i = 0; i < 300; ++i) {
    write_file(std::to_string(i) + ".mrcs", mrc(2, 100.0F * static_cast<float>(i)));
    stacks.push_back(read_stack_header(std::to_string(i) + ".mrcs"));
  }
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit low{40, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  const StackReader reader(stacks);
  const auto read_all = [&](std::uint32_t step) {
    for (std::uint32_t i = 0; i < 900; ++i) {
      const std::uint32_t stack = i * step % 300;
      EXPECT_EQ(read(reader, {{stack, 1}})[0], static_cast<float>(100 * stack + kPixels));
    }
  };
  { const std::array threads{std::jthread(read_all, 1), std::jthread(read_all, 1), std::jthread(read_all, 7)}; }
  EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
}

TEST_F(Stacks, AStackCutShortDuringTheRunIsNamed) {
  for (const std::string& bytes : {mrc(5), spider(5)}) {
    write_file("a.stk", bytes);
    const std::vector stacks{read_stack_header("a.stk")};
    const StackReader reader(stacks);
    read(reader, {{0, 0}});
    std::filesystem::resize_file("a.stk", bytes.size() - 1);
    EXPECT_THAT(error_of([&] {
                  read(reader, {{0, 2}, {0, 3}, {0, 4}});
                }),
                HasSubstr("a.stk was cut short during the run: image 5 of 5"));
  }
}

TEST_F(Stacks, AStackChangedDuringTheRunIsNamed) {
  const auto write_old = [] {
    write_file("a.mrcs", mrc(5));
    std::filesystem::last_write_time("a.mrcs", std::filesystem::last_write_time("a.mrcs") - std::chrono::seconds(5));
  };
  for (const bool already_open : {false, true}) {
    write_old();
    const std::vector stacks{read_stack_header("a.mrcs")};
    const StackReader reader(stacks);
    if (already_open) read(reader, {{0, 0}});
    std::fstream("a.mrcs", std::ios::in | std::ios::out).seekp(1100) << "over";
    EXPECT_THAT(error_of([&] { read(reader, {{0, 1}}); }), HasSubstr("a.mrcs was changed during the run"));
  }
}

TEST_F(Stacks, AnHdf5StackCutShortGivesNoZeros) {
  StagedFile file("a.hdf");
  hdf5::FileBuilder builder(file);
  builder.reserve_floats("MDF/images/0/image", {64, 64});
  builder.reserve_floats("MDF/images/1/image", {64, 64});
  builder.finish();
  file.commit();
  const std::vector stacks{read_stack_header("a.hdf")};
  ASSERT_EQ(stacks[0].count, 2U);
  const StackReader reader(stacks);
  std::vector<std::byte> image(stacks[0].image_bytes());
  reader.read(std::array{ImageRef{0, 0}}, image.data());
  std::filesystem::resize_file("a.hdf", stacks[0].file_bytes - 100);
  EXPECT_THAT(error_of([&] { reader.read(std::array{ImageRef{0, 1}}, image.data()); }), HasSubstr("cut short"));
}

}  // namespace
}  // namespace recfourier::io

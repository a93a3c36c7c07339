#include "recfourier/io/headers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string_view>

#include "recfourier/core/error.hpp"

namespace recfourier::io {
namespace {

/// Byte offsets of the fields in use.
namespace mrc {
constexpr int kSize = 0, kMode = 12, kSampling = 28, kCell = 40, kCellAngles = 52, kAxes = 64, kMinimum = 76,
              kMaximum = 80, kMean = 84, kSpaceGroup = 88, kExtendedBytes = 92, kVersion = 108, kImodStamp = 152,
              kImodFlags = 156, kTag = 208, kMachineStamp = 212, kDeviation = 216, kLabelCount = 220, kLabels = 224;
}
namespace spider {
constexpr int kNz = 0, kNy = 4, kRecords = 8, kForm = 16, kHasStatistics = 20, kMaximum = 24, kMinimum = 28, kMean = 32,
              kDeviation = 36, kNx = 44, kHeaderRecords = 48, kScale = 80, kHeaderLength = 84, kRecordLength = 88,
              kStack = 92, kCount = 100, kPixelSize = 148;
}
namespace imagic {
constexpr int kFollowing = 4, kNy = 48, kNx = 52, kType = 56;
}

constexpr std::int64_t kMaxExtent = 1 << 20;

/// The 32-bit words of a header, in either byte order.
struct Words {
  std::span<const std::byte> bytes;
  bool swapped = false;

  std::uint32_t bits(int at) const {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes.data() + at, sizeof word);
    return swapped ? __builtin_bswap32(word) : word;
  }
  std::int64_t integer(int at) const { return static_cast<std::int32_t>(bits(at)); }
  double real(int at) const { return std::bit_cast<float>(bits(at)); }
  /// SPIDER keeps its integers as floats. -1 if it is not a whole number in range.
  std::int64_t whole(int at) const {
    const double value = real(at);
    return value >= 0 && value < 2e9 && value == std::floor(value) ? static_cast<std::int64_t>(value) : -1;
  }
};

/// The words in the byte order in which the one at `width_at`, an image's width, is small and positive.
Words by_width(std::span<const std::byte> header, int width_at) {
  const Words native{header, false};
  const Words foreign{header, true};
  return foreign.bits(width_at) < native.bits(width_at) ? foreign : native;
}

void require_header(std::span<const std::byte> header, std::string_view format) {
  if (header.empty()) throw Error("is empty");
  if (header.size() < kHeaderBytes) {
    throw Error(fmt::format("is cut short: {} bytes are too few for {} header", header.size(), format));
  }
}

bool is_extent(std::int64_t extent) { return extent >= 1 && extent <= kMaxExtent; }

double pixel_size(double angstrom) { return angstrom > 1e-4 && angstrom < 1e6 ? round_to_float_digits(angstrom) : 0; }

/// Sets the stride, for items that have `gap_bytes` between them, and checks that all are in the file.
Layout fit_to_file(Layout layout, std::uint64_t gap_bytes, std::uint64_t file_bytes) {
  const std::uint64_t item_bytes = layout.nx * layout.ny * layout.nz * bytes_per_pixel(layout.format.type);
  layout.stride_bytes = item_bytes + gap_bytes;
  const std::uint64_t room = file_bytes < layout.first_byte ? 0 : file_bytes - layout.first_byte + gap_bytes;
  const std::uint64_t held = room / layout.stride_bytes;
  if (held >= layout.count) return layout;
  if (layout.nz > 1) {
    throw Error(fmt::format("is cut short: its {} bytes are too few for the {} x {} x {} voxels in its header",
                            file_bytes, layout.nx, layout.ny, layout.nz));
  }
  throw Error(fmt::format("is cut short: its header claims {} images of {} x {} pixels, but its {} bytes hold {}",
                          layout.count, layout.nx, layout.ny, file_bytes, held));
}

PixelType mrc_pixel_type(const Words& words) {
  const std::int64_t mode = words.integer(mrc::kMode);
  switch (mode) {
    case 0: {
      // Signed by the standard, but IMOD marks its own files, and clears this bit when their bytes are unsigned.
      constexpr std::int64_t kImodMark = 1146047817;
      const bool is_unsigned = words.integer(mrc::kImodStamp) == kImodMark && (words.bits(mrc::kImodFlags) & 1U) == 0;
      return is_unsigned ? PixelType::uint8 : PixelType::int8;
    }
    case 1:
      return PixelType::int16;
    case 2:
      return PixelType::float32;
    case 6:
      return PixelType::uint16;
    case 12:
      return PixelType::float16;
    case 3:
    case 4:
      throw Error(fmt::format("holds a Fourier transform (MRC mode {}), not images", mode));
    default:
      throw Error(fmt::format("has MRC mode {}, and only modes 0, 1, 2, 6 and 12 can be read", mode));
  }
}

int mrc_mode(PixelType type) {
  if (type == PixelType::uint8) throw Error("MRC has no mode for unsigned bytes");
  if (type == PixelType::float32) return 2;
  if (type == PixelType::float16) return 12;
  if (type == PixelType::uint16) return 6;
  return type == PixelType::int16 ? 1 : 0;
}

template <class T>
void put(std::vector<std::byte>& header, int at, T value) {
  static_assert(sizeof value == 4);
  std::memcpy(header.data() + at, &value, sizeof value);
}

void put_real(std::vector<std::byte>& header, int at, double value) { put(header, at, static_cast<float>(value)); }

}  // namespace

double round_to_float_digits(double value) {
  std::array<char, 32> text{};
  const char* end = std::to_chars(text.begin(), text.end(), value, std::chars_format::general, 7).ptr;
  std::from_chars(text.data(), end, value);
  return value;
}

Layout parse_mrc_header(std::span<const std::byte> header, std::uint64_t file_bytes) {
  require_header(header, "an MRC");
  // Many writers leave out the machine stamp and the MAP tag, so neither is read.
  const Words words = by_width(header, mrc::kSize);
  const std::int64_t nx = words.integer(mrc::kSize);
  const std::int64_t ny = words.integer(mrc::kSize + 4);
  const std::int64_t nz = words.integer(mrc::kSize + 8);
  const std::int64_t extended_bytes = words.integer(mrc::kExtendedBytes);
  if (!is_extent(nx) || !is_extent(ny) || nz < 0) {
    throw Error(fmt::format("is not an MRC file: its header gives the size {} x {} x {}", nx, ny, nz));
  }
  if (nz == 0) throw Error("holds no images");
  if (extended_bytes < 0) throw Error(fmt::format("has an extended header of {} bytes", extended_bytes));

  Layout layout;
  layout.nx = nx;
  layout.ny = ny;
  layout.count = nz;
  layout.format.type = mrc_pixel_type(words);
  layout.format.swapped = words.swapped && bytes_per_pixel(layout.format.type) > 1;
  layout.first_byte = kHeaderBytes + extended_bytes;
  if (const std::int64_t mx = words.integer(mrc::kSampling); mx > 0) {
    layout.pixel_angstrom = pixel_size(words.real(mrc::kCell) / static_cast<double>(mx));
  }
  std::array<int, 3> axes{};
  for (int i = 0; i < 3; ++i) axes[i] = static_cast<int>(words.integer(mrc::kAxes + 4 * i));
  if (std::ranges::is_permutation(axes, layout.axis_order)) layout.axis_order = axes;

  const std::int64_t space_group = words.integer(mrc::kSpaceGroup);
  const std::int64_t mz = words.integer(mrc::kSampling + 8);
  layout.marked_as_volume = space_group > 0 && nz > 1;
  if (space_group > 400 && space_group <= 630 && mz > 1 && is_extent(mz) && nz % mz == 0) {
    layout.nz = mz;
    layout.count = nz / mz;
  }
  return fit_to_file(layout, 0, file_bytes);
}

Layout parse_spider_header(std::span<const std::byte> header, std::uint64_t file_bytes) {
  require_header(header, "a SPIDER");
  const Words words{header, !is_extent(Words{header, false}.whole(spider::kNx))};
  const std::int64_t nx = words.whole(spider::kNx);
  const std::int64_t ny = words.whole(spider::kNy);
  const std::int64_t nz = words.whole(spider::kNz);
  const std::int64_t header_bytes = words.whole(spider::kHeaderLength);
  if (!is_extent(nx) || !is_extent(ny) || !is_extent(nz) || header_bytes < static_cast<std::int64_t>(kHeaderBytes) ||
      header_bytes > 4 * kMaxExtent ||
      header_bytes != words.whole(spider::kHeaderRecords) * words.whole(spider::kRecordLength)) {
    throw Error("is not a SPIDER file: the sizes in its header do not agree");
  }
  if (words.real(spider::kForm) < 0) throw Error("holds a Fourier transform, not images");
  if (words.real(spider::kStack) < 0) throw Error("is an indexed SPIDER stack, which cannot be read");

  Layout layout;
  layout.nx = nx;
  layout.ny = ny;
  layout.nz = nz;
  layout.format = {PixelType::float32, words.swapped};
  layout.first_byte = header_bytes;
  // SPIDER has a word for the pixel size, and Xmipp uses the scale instead.
  layout.pixel_angstrom = pixel_size(words.real(spider::kPixelSize));
  if (layout.pixel_angstrom == 0) layout.pixel_angstrom = pixel_size(words.real(spider::kScale));
  if (words.real(spider::kStack) > 0) {
    if (words.whole(spider::kCount) < 1) throw Error("holds no images");
    layout.count = words.whole(spider::kCount);
    layout.first_byte += header_bytes;
  }
  return fit_to_file(layout, layout.first_byte - header_bytes, file_bytes);
}

Layout parse_imagic_header(std::span<const std::byte> header, std::uint64_t file_bytes) {
  require_header(header, "an IMAGIC");
  const Words words = by_width(header, imagic::kNx);
  const std::int64_t nx = words.integer(imagic::kNx);
  const std::int64_t ny = words.integer(imagic::kNy);
  const std::int64_t following = words.integer(imagic::kFollowing);
  const std::string_view type(reinterpret_cast<const char*>(header.data()) + imagic::kType, 4);
  if (type == "COMP" || type == "RECO") throw Error("holds a Fourier transform, not images");
  if (!is_extent(nx) || !is_extent(ny) || following < 0 || (type != "REAL" && type != "INTG" && type != "PACK")) {
    throw Error("has no valid IMAGIC header: it needs a size, and the type REAL, INTG or PACK");
  }
  Layout layout;
  layout.nx = nx;
  layout.ny = ny;
  layout.count = following + 1;
  layout.format = {type == "REAL" ? PixelType::float32 : PixelType::int16, words.swapped};
  if (type == "PACK") layout.format = {PixelType::uint8, false};
  return fit_to_file(layout, 0, file_bytes);
}

std::vector<std::byte> make_mrc_header(const MrcContents& contents) {
  std::vector<std::byte> header(kHeaderBytes);
  for (int axis = 0; axis < 3; ++axis) {
    const int extent = axis < 2 ? contents.box : contents.sections;
    const int sampling = axis == 2 && contents.is_stack ? 1 : extent;
    put(header, mrc::kSize + 4 * axis, extent);
    put(header, mrc::kSampling + 4 * axis, sampling);
    put_real(header, mrc::kCell + 4 * axis, sampling * contents.pixel_angstrom);
    put_real(header, mrc::kCellAngles + 4 * axis, 90);
    put(header, mrc::kAxes + 4 * axis, axis + 1);
  }
  put(header, mrc::kMode, mrc_mode(contents.type));
  put_real(header, mrc::kMinimum, contents.statistics.minimum);
  put_real(header, mrc::kMaximum, contents.statistics.maximum);
  put_real(header, mrc::kMean, contents.statistics.mean);
  put_real(header, mrc::kDeviation, contents.statistics.standard_deviation);
  put(header, mrc::kSpaceGroup, contents.is_stack ? 0 : 1);
  put(header, mrc::kVersion, contents.type == PixelType::float16 ? 20141 : 20140);
  put(header, mrc::kTag, std::array{'M', 'A', 'P', ' '});
  constexpr char kStamp = std::endian::native == std::endian::little ? 0x44 : 0x11;
  put(header, mrc::kMachineStamp, std::array<char, 4>{kStamp, kStamp, 0, 0});
  if (!contents.label.empty()) {
    std::string label = contents.label;
    label.resize(80, ' ');
    put(header, mrc::kLabelCount, 1);
    std::memcpy(header.data() + mrc::kLabels, label.data(), label.size());
  }
  return header;
}

std::vector<std::byte> make_spider_header(int box, double voxel_angstrom, const Statistics& statistics) {
  const int record_bytes = 4 * box;
  const int header_records = (static_cast<int>(kHeaderBytes) + record_bytes - 1) / record_bytes;
  std::vector<std::byte> header(header_records * record_bytes);
  for (const int at : {spider::kNx, spider::kNy, spider::kNz}) put_real(header, at, box);
  put_real(header, spider::kRecords, header_records + box * box);
  put_real(header, spider::kForm, 3);
  put_real(header, spider::kHasStatistics, 1);
  put_real(header, spider::kMaximum, statistics.maximum);
  put_real(header, spider::kMinimum, statistics.minimum);
  put_real(header, spider::kMean, statistics.mean);
  put_real(header, spider::kDeviation, statistics.standard_deviation);
  put_real(header, spider::kHeaderRecords, header_records);
  put_real(header, spider::kHeaderLength, header_records * record_bytes);
  put_real(header, spider::kRecordLength, record_bytes);
  put_real(header, spider::kCount, 1);
  put_real(header, spider::kScale, voxel_angstrom);
  put_real(header, spider::kPixelSize, voxel_angstrom);
  return header;
}

}  // namespace recfourier::io

#include "metadata/cryosparc/cs_file.hpp"

#include <fmt/core.h>
#include <lz4.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <vector>

#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::string_view kCsdatMagic =
    "\x95"
    "CSDAT";
constexpr std::size_t kMaxHeaderBytes = 16 << 20;
constexpr std::size_t kMaxFieldBytes = 1 << 20;

[[noreturn]] void damaged(const Source& source, std::string_view reason) {
  throw Error(fmt::format("{} is not a valid cryoSPARC file: {}", source.name(), reason));
}

/// Reads a little-endian length and moves past it.
std::size_t take_length(const Source& source, std::uint64_t& offset, std::size_t length_bytes) {
  std::uint32_t length = 0;
  source.read(offset, {reinterpret_cast<char*>(&length), length_bytes});
  offset += length_bytes;
  if (length > source.size() - offset) throw Error(source.name() + " is cut short");
  return length;
}

std::string take_header(const Source& source, std::uint64_t& offset, std::size_t length_bytes) {
  const std::size_t length = take_length(source, offset, length_bytes);
  if (length > kMaxHeaderBytes) damaged(source, "its header is too long");
  offset += length;
  return source.excerpt(offset - length, length);
}

/// An .npy header is a Python literal, which differs from JSON only in its punctuation.
std::string python_as_json(std::string_view literal) {
  std::string json;
  bool in_string = false;
  for (const char c : literal) {
    if (c == '\'') in_string = !in_string;
    if (c == '\'' || in_string) {
      json += c == '\'' ? '"' : c;
    } else if (c == ')' || c == ']' || c == '}') {
      if (json.ends_with(',')) json.pop_back();
      json += c == ')' ? ']' : c;
    } else if (c == 'T' || c == 'F') {
      json += c == 'T' ? "true" : "false";
    } else if (c == '(' || std::string_view("[{:,0123456789").find(c) != std::string_view::npos) {
      json += c == '(' ? '[' : c;  // What is dropped: blanks, the rest of True and False, and Python 2's u'' and 1L.
    }
  }
  return json;
}

/// Leaves `offset` at the array.
Json take_npy_header(const Source& source, std::uint64_t& offset) {
  offset = kNpyMagic.size() + 2;
  const bool first_version = source.excerpt(kNpyMagic.size(), 1) == "\x01";
  return Json::parse(python_as_json(take_header(source, offset, first_version ? 2 : 4)));
}

std::size_t count_of(const Source& source, const Json& number, std::size_t most) {
  if (!number.is_number_unsigned() || number.get<std::uint64_t>() > most) {
    damaged(source, fmt::format("its header has a size that is not from 0 to {}", most));
  }
  return number.get<std::size_t>();
}

struct Field {
  std::string name;
  CsColumn column;
};

/// From entries such as ["alignments3D/pose", "<f4", [3]].
std::vector<Field> read_fields(const Source& source, const Json& entries) {
  if (!entries.is_array()) damaged(source, "it is an array without named fields");
  std::vector<Field> fields;
  for (const Json& entry : entries) {
    Field field{entry.at(0).get<std::string>(), {}};
    CsColumn& column = field.column;
    const auto type = entry.at(1).get<std::string>();
    if (type.size() < 2) damaged(source, fmt::format("the field {} has no type", quote(field.name)));
    column.swapped = type[0] == '>';
    column.kind = type[1];
    column.value_bytes = column.kind == 'O' ? 8 : 0;
    std::from_chars(type.data() + 2, type.data() + type.size(), column.value_bytes);
    column.value_bytes = std::min(column.value_bytes, kMaxFieldBytes + 1) * (column.kind == 'U' ? 4 : 1);
    for (std::size_t axis = 0; entry.size() > 2 && axis < entry.at(2).size(); ++axis) {
      const std::size_t extent = count_of(source, entry.at(2).at(axis), kMaxFieldBytes);
      column.values_per_row = std::min(column.values_per_row * extent, kMaxFieldBytes + 1);
    }
    if (column.row_bytes() > kMaxFieldBytes)
      damaged(source, fmt::format("the field {} is too large", quote(field.name)));
    fields.push_back(std::move(field));
  }
  return fields;
}

void decompress(const Source& source, const std::string& packed, std::size_t bytes, Field& field) {
  constexpr std::size_t kBestRatio = 256;
  bool valid = bytes <= kBestRatio * packed.size() && std::max(bytes, packed.size()) <= LZ4_MAX_INPUT_SIZE;
  if (valid) {
    field.column.bytes = HostArray<char>(bytes);
    valid = LZ4_decompress_safe(packed.data(), field.column.bytes.data(), static_cast<int>(packed.size()),
                                static_cast<int>(bytes)) == static_cast<int>(bytes);
  }
  if (!valid) damaged(source, fmt::format("the field {} cannot be decompressed", quote(field.name)));
}

}  // namespace

bool CsColumn::is_number() const {
  if (kind == 'f') return value_bytes == 4 || value_bytes == 8;
  return (kind == 'i' || kind == 'u' || kind == 'b') && value_bytes <= 8 && std::has_single_bit(value_bytes);
}

std::uint64_t CsColumn::bits(std::size_t row, std::size_t index) const {
  const char* value = bytes.data() + row * row_bytes() + index * value_bytes;
  std::uint64_t word = 0;
  if (value_bytes == 4) {  // The usual size, copied without a call.
    std::memcpy(&word, value, 4);
  } else {
    std::memcpy(&word, value, value_bytes);
  }
  return swapped ? __builtin_bswap64(word) >> (64 - 8 * value_bytes) : word;
}

double CsColumn::real(std::size_t row, std::size_t index) const {
  const std::uint64_t word = bits(row, index);
  if (kind == 'f')
    return value_bytes == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(word)) : std::bit_cast<double>(word);
  const std::size_t spare_bits = 64 - 8 * value_bytes;
  if (kind == 'i') return static_cast<double>(static_cast<std::int64_t>(word << spare_bits) >> spare_bits);
  return static_cast<double>(word);
}

bool CsFile::recognizes(const Source& source) {
  const std::string magic = source.excerpt(0, kNpyMagic.size());
  return magic == kNpyMagic || magic == kCsdatMagic;
}

CsFile::CsFile(const Source& source, const std::function<bool(std::string_view)>& wanted, int threads)
    : name_(source.name()) {
  if (!recognizes(source)) damaged(source, "it begins with neither NumPy's mark nor cryoSPARC's");
  try {
    if (source.excerpt(0, kNpyMagic.size()) == kNpyMagic) {
      read_npy(source, wanted, threads);
    } else {
      read_csdat(source, wanted);
    }
  } catch (const Json::exception&) {
    damaged(source, "its header cannot be understood");
  }
}

void CsFile::read_npy(const Source& source, const std::function<bool(std::string_view)>& wanted, int threads) {
  std::uint64_t offset = 0;
  const Json header = take_npy_header(source, offset);
  std::vector<Field> fields = read_fields(source, header.at("descr"));
  if (header.at("shape").size() != 1) damaged(source, "it is not a list of records");
  row_count_ = count_of(source, header.at("shape").at(0), kMaxRows);

  std::size_t record_bytes = 0;
  std::vector<std::pair<CsColumn*, std::size_t>> kept;  // With their offsets in a record.
  for (Field& field : fields) {
    if (field.column.kind == 'O') damaged(source, "it holds pickled Python objects");
    field_names_.push_back(field.name);
    const std::size_t at = std::exchange(record_bytes, record_bytes + field.column.row_bytes());
    if (!wanted(field.name) || field.column.row_bytes() == 0) continue;
    const auto [place, fresh] = columns_.emplace(field.name, std::move(field.column));
    if (fresh) kept.emplace_back(&place->second, at);
  }
  if (record_bytes == 0) damaged(source, "its records are empty");
  if (const std::size_t held = (source.size() - offset) / record_bytes; held < row_count_) {
    throw Error(fmt::format("{} is cut short: its header claims {} rows, but it holds {}", name_, row_count_, held));
  }
  for (auto& [column, at] : kept) column->bytes = HostArray<char>(row_count_ * column->row_bytes());

  const std::size_t chunk_rows = std::max<std::size_t>(1, (256 << 10) / record_bytes);
  std::vector<std::string> buffers(threads);
  parallel_for((row_count_ + chunk_rows - 1) / chunk_rows, threads, [&](std::size_t chunk, int worker) {
    const std::size_t first = chunk * chunk_rows;
    const std::size_t count = std::min(chunk_rows, row_count_ - first);
    std::string& records = buffers[worker];
    records.resize(count * record_bytes);
    source.read(offset + first * record_bytes, records);
    for (const auto& [column, at] : kept) {
      const std::size_t width = column->row_bytes();
      for (std::size_t row = 0; row < count; ++row) {
        std::memcpy(column->bytes.data() + (first + row) * width, records.data() + row * record_bytes + at, width);
      }
    }
  });
}

/// A JSON header, each column after its length in bytes, and then the strings, each ended by a zero.
void CsFile::read_csdat(const Source& source, const std::function<bool(std::string_view)>& wanted) {
  std::uint64_t offset = kCsdatMagic.size();
  const Json header = Json::parse(take_header(source, offset, 4));
  row_count_ = count_of(source, header.at("length"), kMaxRows);
  const auto compressed = header.at("compressed_fields").get<std::set<std::string>>();
  if (!compressed.empty() && header.at("compression") != "lz4") damaged(source, "its compression is not LZ4");

  for (Field& field : read_fields(source, header.at("dtype"))) {
    const std::size_t stored_bytes = row_count_ == 0 ? 0 : take_length(source, offset, 4);
    const std::size_t bytes = row_count_ * field.column.row_bytes();
    offset += stored_bytes;
    field_names_.push_back(field.name);
    if (!wanted(field.name) || field.column.row_bytes() == 0) continue;
    if (bytes > 0 && compressed.contains(field.name)) {
      decompress(source, source.excerpt(offset - stored_bytes, stored_bytes), bytes, field);
    } else {
      if (stored_bytes != bytes) damaged(source, fmt::format("the field {} has the wrong length", quote(field.name)));
      field.column.bytes = HostArray<char>(bytes);
      source.read(offset - bytes, {field.column.bytes.data(), bytes});
    }
    columns_.emplace(field.name, std::move(field.column));
  }
  strings_ = source.excerpt(offset, source.size());
}

const CsColumn* CsFile::find(const std::string& field) const {
  const auto found = columns_.find(field);
  return found == columns_.end() ? nullptr : &found->second;
}

std::string_view CsFile::text(const CsColumn& column, std::size_t row, std::string& buffer) const {
  std::string_view stored = column.stored(row).substr(0, column.value_bytes);
  if (column.kind == 'O') {
    const std::uint64_t start = column.bits(row);
    if (start >= strings_.size() || strings_.find('\0', start) == std::string::npos) {
      throw Error(name_ + " is cut short: a path lies beyond its end");
    }
    stored = std::string_view(strings_).substr(start);
  } else if (column.kind == 'U') {
    const bool little = (std::endian::native == std::endian::little) != column.swapped;
    stored = buffer = to_utf8(stored, little ? "UTF-32LE" : "UTF-32BE");
  }
  return stored.substr(0, stored.find('\0'));
}

CsColumn read_npy_numbers(const Source& source) {
  const std::string refusal = source.name() + " is not a plain list of numbers, as numpy.save writes a 1-D array";
  try {
    std::uint64_t offset = 0;
    const Json header = take_npy_header(source, offset);
    CsColumn column = std::move(read_fields(source, Json::array({Json::array({"", header.at("descr")})}))[0].column);
    // numpy.where and argwhere add an axis of length 1.
    std::uint64_t count = 1;
    for (const auto extent : header.at("shape").get<std::vector<std::uint64_t>>()) {
      if (extent != 1 && std::exchange(count, extent) != 1) throw Error(refusal);
    }
    if (!column.is_number()) throw Error(refusal);
    if (count > (source.size() - offset) / column.value_bytes) throw Error(source.name() + " is cut short");
    if (count == 0) return column;
    column.bytes = HostArray<char>(count * column.value_bytes);
    source.read(offset, {column.bytes.data(), column.bytes.size()});
    return column;
  } catch (const Json::exception&) {
    throw Error(refusal);
  }
}

}  // namespace recfourier::metadata

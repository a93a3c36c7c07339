#include "engine/stored/seal.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "recfourier/engine/digest.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::engine {
namespace {

constexpr std::array kSignature{'R', 'F', 'S', 'E', 'A', 'L', '0', '1'};
constexpr std::uint64_t kBlockBytes = 1U << 20U;

/// As it is stored.
struct Trailer {
  Unsealed left_out{};
  std::uint64_t digest = 0;
  std::array<char, 8> signature = kSignature;
};
static_assert(sizeof(Trailer) == 48);

using ByteReader = std::function<void(std::uint64_t offset, std::span<std::byte> out)>;

/// Nothing unless the ranges lie in the file, in order.
std::optional<std::uint64_t> digest_of(const ByteReader& read, std::uint64_t file_bytes, const Unsealed& left_out) {
  Digest digest;
  digest.add(left_out);
  std::vector<std::byte> block;
  std::uint64_t at = 0;
  for (const ByteRange& gap : {left_out[0], left_out[1], ByteRange{file_bytes, 0}}) {
    if (gap.first < at || gap.first > file_bytes || gap.count > file_bytes - gap.first) return std::nullopt;
    for (; at < gap.first; at += block.size()) {
      block.assign(std::min(kBlockBytes, gap.first - at), std::byte{});
      read(at, block);
      digest.add_bytes(block);
    }
    at += gap.count;
  }
  return digest.value();
}

}  // namespace

void write_seal(io::StagedFile& file, std::span<const std::byte> structure, std::uint64_t file_bytes,
                Unsealed left_out) {
  std::ranges::sort(left_out, {}, &ByteRange::first);
  const auto read = [&](std::uint64_t offset, std::span<std::byte> out) {
    if (offset >= structure.size()) return;
    std::copy_n(&structure[offset], std::min(out.size(), structure.size() - offset), out.begin());
  };
  const Trailer trailer{.left_out = left_out, .digest = digest_of(read, file_bytes, left_out).value_or(0)};
  file.write_at(file_bytes, std::as_bytes(std::span(&trailer, 1)));
}

Seal check_seal(const std::string& path) {
  const io::InputFile file(path);
  Trailer trailer;
  if (file.size() < sizeof trailer) return Seal::absent;
  const std::uint64_t file_bytes = file.size() - sizeof trailer;
  file.read(file_bytes, std::as_writable_bytes(std::span(&trailer, 1)));
  if (trailer.signature != kSignature) return Seal::absent;
  const auto read = [&](std::uint64_t offset, std::span<std::byte> out) { file.read(offset, out); };
  return digest_of(read, file_bytes, trailer.left_out) == trailer.digest ? Seal::intact : Seal::broken;
}

}  // namespace recfourier::engine

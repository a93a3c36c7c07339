#pragma once

// A checksum of an HDF5 file's structure, which follows the end that the library knows. The library can crash or hang
// on damaged structure, so the seal is checked before the library sees the file.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "recfourier/io/staged_file.hpp"

namespace recfourier::engine {

struct ByteRange {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};
/// What the seal leaves out: the sums, and their own checksums.
using Unsealed = std::array<ByteRange, 2>;

/// Appends the seal to a file of `file_bytes` that starts with `structure`, and is zero from there on.
void write_seal(io::StagedFile& file, std::span<const std::byte> structure, std::uint64_t file_bytes,
                Unsealed left_out);

enum class Seal : std::uint8_t { absent, broken, intact };
Seal check_seal(const std::string& path);

}  // namespace recfourier::engine

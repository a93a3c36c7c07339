#pragma once

// The HDF5 file of --save_sums and --checkpoint. docs/scale.md gives its layout.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "engine/planes.hpp"
#include "engine/stored/parameters.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/io/hdf5.hpp"
#include "recfourier/io/staged_file.hpp"

namespace recfourier::engine {

enum class SumsKind : std::uint8_t { sums, checkpoint };

/// What a checkpoint keeps of a JobSurvey. An older file lacks one list or both.
struct StoredSurvey {
  std::vector<std::int64_t> contrasts{};  ///< A word for each image, in the job's order.
  std::vector<std::int64_t> left_out{};   ///< Positions in that order, rising. `inserted` does not count these images.
};

struct SumsHeader {
  SumsKind kind = SumsKind::sums;
  std::string input{};
  Parameters parameters{};
  SumLayout layout{};
  std::vector<std::int64_t> particles{};           ///< For each pair of sums.
  std::vector<std::vector<std::int64_t>> marks{};  ///< For each pair of sums, from particle_marks().
  Provenance provenance{};
  bool warnings_are_harmless = true;  ///< Earlier releases also warned of what now stops a run.

  // Only in a checkpoint.
  std::int64_t table_digest = 0;
  std::int64_t stacks_digest = 0;
  std::vector<std::int64_t> inserted{};  ///< [class][plane]: how many of the class's first particles are in it.
  StoredSurvey survey{};
};

/// The size of the file's sums, which are nearly all of it.
std::uint64_t sums_file_bytes(Grid grid, const SumLayout& layout);

class SumsWriter {
 public:
  /// Claims the disk space at once.
  SumsWriter(const std::string& path, Grid grid, const SumsHeader& header);

  /// Planes that are never written must never be read.
  void write(int pair, const Planes& planes);
  /// Goes on in a new file with this header, since a header precedes the sums. Every plane has to be written.
  void replace_header(const SumsHeader& header);
  /// Ends the writing. The caller commits the file.
  io::StagedFile take_file() { return std::move(file_); }

 private:
  io::StagedFile file_;
  Grid grid_;
  std::uint64_t checksums_offset_ = 0;
  std::uint64_t sums_offset_ = 0;
};

/// Every failure throws Error with the file's name.
class SumsReader {
 public:
  SumsReader(const std::string& path, SumsKind kind);

  const SumsHeader& header() const { return header_; }
  bool is_version_1() const { return !sealed_; }
  /// It checks each plane against its checksum.
  PlaneSource source(int pair) const;

 private:
  std::string path_;
  bool sealed_;
  io::hdf5::Node file_;
  SumsHeader header_;
  Grid grid_;
  io::hdf5::Node sums_;
  std::vector<float> checksums_;
};

}  // namespace recfourier::engine

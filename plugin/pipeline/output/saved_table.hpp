#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "recfourier/core/observer.hpp"
#include "recfourier/metadata/table_copy.hpp"

namespace recfourier {

/// The file of --save_table, whose name decides its format.
class SavedTable {
 public:
  /// Make it before the long work. Throws Error if the set, which must outlive it, cannot be written in that format.
  SavedTable(const metadata::ProjectionSet& set, std::string path);

  /// Tells what the file cannot hold.
  void remark(Observer& observer) const;
  /// The rows of these particles, but for the Particle::ids in `left_out`, which rise. The caller commits the file.
  io::StagedFile write(std::span<const Particle> particles, std::span<const std::uint32_t> left_out = {}) const;

 private:
  std::string path_;
  metadata::TableCopy copy_;
};

}  // namespace recfourier

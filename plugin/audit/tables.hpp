#pragma once

// MAP_particles.star and MAP_micrographs.star.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/analysis/audit/findings.hpp"
#include "recfourier/core/observer.hpp"
#include "recfourier/metadata/table_copy.hpp"

namespace recfourier {

/// The rows of the user's table that a run uses.
class AuditedTable {
 public:
  AuditedTable(std::shared_ptr<const metadata::ProjectionSet> set, std::span<const Particle> used);

  /// Opens the table now and not in write(), so that one that cannot be copied is refused before the work.
  void open(Observer& observer);

  std::string_view extension() const { return metadata::copy_extension(*set_); }
  void write(io::StagedFile& file, std::span<const analysis::ParticleFit> particles) const;

 private:
  std::shared_ptr<const metadata::ProjectionSet> set_;
  std::vector<std::uint32_t> ids_;
  std::optional<metadata::TableCopy> copy_;
};

/// The row that stands for an image's particle, as in analysis::ParticleFit.
std::uint32_t particle_row(const metadata::ProjectionSet& set, std::uint32_t id);

void write_micrographs(io::StagedFile& file, const analysis::AuditFindings& findings);

/// Throws Error if there is a file of this name that no audit wrote. Users give their own tables such names too.
void check_replaceable_by_audit(const std::string& path);

}  // namespace recfourier

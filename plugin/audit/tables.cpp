#include "plugin/audit/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <utility>

#include "recfourier/io/input_file.hpp"
#include "recfourier/metadata/table_writer.hpp"

namespace recfourier {
namespace {

using analysis::MicrographFit;
using analysis::ParticleFit;

std::string to_cell(double value) {
  std::array<char, 64> digits{};  // Enough for any float.
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), static_cast<float>(value), std::chars_format::fixed, 4).ptr};
}

}  // namespace

std::uint32_t particle_row(const metadata::ProjectionSet& set, std::uint32_t id) {
  return set.has_tilts() ? set.rows[id].particle_row : set.rows[id].row;
}

AuditedTable::AuditedTable(std::shared_ptr<const metadata::ProjectionSet> set, std::span<const Particle> used)
    : set_(std::move(set)), ids_(used.size()) {
  std::ranges::transform(used, ids_.begin(), &Particle::id);
}

void AuditedTable::open(Observer& observer) {
  for (const std::string& line : copy_.emplace(*set_).notices()) observer.notice(line);
}

void AuditedTable::write(io::StagedFile& file, std::span<const ParticleFit> particles) const {
  std::vector<const ParticleFit*> by_row(set_->row_count + 1);
  for (const ParticleFit& particle : particles) by_row.at(particle.row) = &particle;
  const auto column = [&](const char* label, float ParticleFit::*figure) {
    return metadata::NewColumn{label, [&, figure](const metadata::TableRow& row) {
                                 return to_cell(by_row[particle_row(*set_, row.id)]->*figure);
                               }};
  };
  std::optional<metadata::TableCopy> opened;
  const metadata::TableCopy& copy = copy_ ? *copy_ : opened.emplace(*set_);
  copy.write(file, ids_,
             {.columns = {column("rfScale", &ParticleFit::scale), column("rfScaleError", &ParticleFit::scale_error),
                          column("rfNoise", &ParticleFit::noise)}});
}

void write_micrographs(io::StagedFile& file, const analysis::AuditFindings& findings) {
  const std::vector<MicrographFit>& all = findings.micrographs;
  const auto number = [&](std::string_view label, double MicrographFit::*figure) {
    return metadata::ExtraColumn{label, [&all, figure](std::size_t i) { return to_cell(all[i].*figure); }};
  };
  const std::array<metadata::ExtraColumn, 9> columns{
      {{findings.of_tilt_series ? "rlnTomoName" : "rlnMicrographName", [&](std::size_t i) { return all[i].name; }},
       {"rfVerdict", [&](std::size_t i) { return all[i].verdict; }},
       {"rfParticles", [&](std::size_t i) { return std::to_string(all[i].particles); }},
       number("rfScale", &MicrographFit::scale),
       number("rfCoarseScale", &MicrographFit::coarse_scale),
       number("rfFineScale", &MicrographFit::fine_scale),
       number("rfNoise", &MicrographFit::noise),
       {"rfIceRing", [&](std::size_t i) { return to_cell(all[i].ice_ring.value_or(0)); }},
       {"rfIceRingResolution", [&](std::size_t i) { return to_cell(all[i].ice_ring_angstrom.value_or(0)); }}}};
  metadata::write_star_block(file, findings.of_tilt_series ? "global" : "micrographs", columns, all.size());
}

void check_replaceable_by_audit(const std::string& path) {
  constexpr std::size_t kMostBytesBeforeTheLabels = std::size_t{16} << 20U;
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return;
  std::string start(std::min<std::size_t>(std::filesystem::file_size(path, absent), kMostBytesBeforeTheLabels), '\0');
  start.resize(io::InputFile(path).read_some(0, std::as_writable_bytes(std::span(start))));
  if (start.empty() || start.find("_rfScale") != std::string::npos) return;
  throw Error(Subject::output_file,
              fmt::format("the audit would replace {}, which no audit wrote: move it, or give another -o", path));
}

}  // namespace recfourier

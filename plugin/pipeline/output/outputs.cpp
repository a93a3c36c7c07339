#include "plugin/pipeline/output/outputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <utility>

#include "plugin/audit/tables.hpp"
#include "plugin/pipeline/maps/validator.hpp"
#include "recfourier/io/input_file.hpp"
#include "recfourier/metadata/table_writer.hpp"
#include "recfourier/plugin/audit.hpp"
#include "recfourier/plugin/option_table.hpp"

namespace recfourier {
namespace {

io::MapRecord record_of(const Result& result, const Reconstruction& maps, std::string_view role,
                        const Convergence& solver) {
  io::MapRecord record{.program_version = std::string(version()),
                       .options = to_command_line(recorded_arguments(result.options)),
                       .input_name = fmt::format("{}", fmt::join(result.options.input, " "))};
  record.warnings = result.warnings;
  record.role = role;
  record.placement = maps.placement;
  if (result.options.refine_steps > 0) {
    record.solver_steps = solver.steps;
    record.solver_residual = solver.residual;
  }
  if (result.table_rows > 0) record.counts.emplace_back("rows", result.table_rows);
  if (maps.class_number != 0) record.counts.emplace_back("class", maps.class_number);
  return record;
}

void set_aside(io::StagedFile& file) {
  file.sync();
  file.close();
}

std::string_view role_of_map(const Options& options) {
  if (!options.given_halves.empty()) return role::kMean;
  return options.class_number == kAllClasses ? role::kClassMap : role::kMap;
}

/// With Xmipp's suffix, if the name alone would not tell the format.
std::string with_format(const std::string& path, io::FileFormat format) {
  const std::optional<io::VolumeName> implied = io::parse_volume_name(path);
  if (implied && implied->format == format) return path;
  return path + (format == io::FileFormat::mrc ? ":mrc" : format == io::FileFormat::spider ? ":spi" : ":h5");
}

/// Whether the given halves are MAP_half1 and MAP_half2.
bool validates_own_halves(Options options) {
  const std::vector<std::string> given = with_finishing_inputs({}, options);
  options.given_halves.clear();
  const analysis::DepositionNames own = map_names(options, 0).validation;
  return std::ranges::is_permutation(std::array{io::file_identity(given.at(0)), io::file_identity(given.at(1))},
                                     std::array{io::file_identity(own.half1), io::file_identity(own.half2)});
}

}  // namespace

void check_outputs(const PlannedOutputs& outputs, std::span<const std::string> inputs, int map_box) {
  std::vector<std::string> all = outputs.maps;
  all.insert(all.end(), outputs.others.begin(), outputs.others.end());
  all.insert(all.end(), outputs.audit.begin(), outputs.audit.end());
  io::check_distinct(all, inputs);
  std::ranges::for_each(outputs.audit, check_replaceable_by_audit);

  // A rehearsal with all the files at once, since they will share their disks.
  std::vector<io::StagedFile> files;
  files.reserve(all.size());
  const std::size_t open_limit = io::open_output_limit();
  for (const std::string& path : all) {
    io::StagedFile& file = files.emplace_back(path);
    if (files.size() <= outputs.maps.size())
      file.reserve(sizeof(float) * map_box * map_box * map_box, outputs.maps.size());
    if (files.size() > open_limit) file.close();
  }
}

void Outputs::write_halves(const Reconstruction& maps) {
  const Options& options = result_->options;
  const std::vector<io::VolumeName> names = half_names(options, map_names(options, maps.class_number));
  for (std::size_t half = 0; half < std::min(names.size(), maps.halves.size()); ++half) {
    io::MapRecord record = record_of(*result_, maps, role::kHalf, maps.half_convergence.at(half));
    record.counts.emplace_back("half", half + 1);
    if (maps.images > 0) record.counts.emplace_back("particles", maps.half_images.at(half));
    write_volume(names[half], maps.halves[half], std::move(record));
  }
}

void Outputs::write_map(const Reconstruction& maps) {
  const MapNames names = map_names(result_->options, maps.class_number);
  io::MapRecord record = record_of(*result_, maps, role_of_map(result_->options), maps.convergence);
  if (maps.images > 0) record.counts.emplace_back("particles", maps.images);
  for (std::size_t half = 0; maps.images > 0 && half < maps.halves.size(); ++half) {
    record.counts.emplace_back(fmt::format("half{}_particles", half + 1), maps.half_images.at(half));
  }
  record.fsc = maps.fsc;
  classes_.push_back(maps.class_number);
  const bool writes_map = !keeps_earlier_map(result_->options, names);
  if (writes_map) write_volume(names.map, maps.map, std::move(record));
  if (result_->options.half_maps && !maps.fsc.empty()) {
    metadata::write_fsc_table(files_.emplace_back(names.fsc), maps.fsc, maps.map.box, maps.map.voxel_angstrom,
                              maps.validation ? maps.validation->findings.fsc.corrected : maps.fsc);
    if (must_close()) set_aside(files_.back());
  }
  if (maps.validation) write_validation(maps, names, writes_map);
}

void Outputs::write_validation(const Reconstruction& maps, const MapNames& names, bool wrote_map) {
  const Options& options = result_->options;
  const analysis::Validation& validation = *maps.validation;
  const analysis::Findings& findings = validation.findings;
  analysis::DepositionNames written = names.validation;
  if (!wrote_map && !validates_own_halves(options)) written.map.clear();
  const auto write_if_made = [&](std::string& name, std::string_view role, const Volume& volume) {
    if (volume.box == 0) return name.clear();
    io::MapRecord record = record_of(*result_, maps, role, {});
    record.solver_steps.reset();  // No solver made it.
    record.solver_residual.reset();
    write_volume({name, names.map.format}, volume, std::move(record));
  };
  const bool in_place = mask_is_in_place(options, names);
  if (in_place && maps.mask_is_moved) written.mask = names.moved_mask;
  if (!in_place || maps.mask_is_moved) write_if_made(written.mask, role::kMask, validation.mask);
  write_if_made(written.sharpened, role::kSharpened, validation.sharpened);
  write_if_made(written.local_resolution, role::kLocalResolution, validation.local_resolution);
  write_if_made(written.locally_filtered, role::kLocallyFiltered, validation.locally_filtered);

  if (!findings.resolution) written.fsc_xml.clear();
  if (validation.mask.box == 0) written.postprocess_star.clear();
  if (!written.fsc_xml.empty()) write_text(written.fsc_xml, fsc_xml(findings));
  if (!written.postprocess_star.empty()) {
    analysis::DepositionNames for_relion = written;
    for_relion.mask = with_format(written.mask, names.map.format);
    for (std::string* half : {&for_relion.half1, &for_relion.half2}) {
      if (!refers_to_given_halves(options)) *half = with_format(*half, names.map.format);
    }
    write_text(written.postprocess_star, postprocess_star(findings, for_relion));
  }
  write_text(names.validation_json, validation_json(findings, written));
}

void Outputs::write_audit(const Audit& audit) {
  const AuditNames names = audit_names(result_->options, audit.table ? audit.table->extension() : "star");
  if (audit.table) {
    io::StagedFile& file = files_.emplace_back(names.particles);
    writing_.push_back(std::async(std::launch::async, [&file, &audit] { audit.table->write(file, audit.particles); }));
  }
  write_micrographs(files_.emplace_back(names.micrographs), audit);
}

void Outputs::write_text(const std::string& path, std::string_view text) {
  files_.emplace_back(path).append(text);
  if (must_close()) set_aside(files_.back());
}

void Outputs::write_volume(const io::VolumeName& name, const Volume& volume, io::MapRecord record) {
  io::StagedFile& file = files_.emplace_back(name.path);
  writing_.push_back(std::async(std::launch::async, [&file, format = name.format, &volume, record = std::move(record),
                                                     threads = thread_count(result_->options), closes = must_close()] {
    io::write_volume(file, format, volume, record, threads);
    file.sync();  // Now, while the next map is still being made.
    if (closes) file.close();
  }));
}

void Outputs::wait(std::size_t count) {
  for (std::size_t i = 0; i < std::min(count, writing_.size()); ++i) {
    if (writing_[i].valid()) writing_[i].get();
  }
}

StaleFiles Outputs::stale(std::span<const std::string> inputs) const {
  if (classes_.empty()) return {};
  std::vector<std::string> in_use(inputs.begin(), inputs.end());
  for (const io::StagedFile& file : files_) in_use.push_back(file.path());
  return stale_files(result_->options, classes_, in_use);
}

std::vector<std::string> Outputs::commit(std::span<const std::string> stale) {
  wait();
  std::vector<io::StagedFile> files(std::make_move_iterator(files_.begin()), std::make_move_iterator(files_.end()));
  files_.clear();
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const io::StagedFile& file : files) names.push_back(file.path());
  io::commit_durably(files);
  for (const std::string& path : stale) {
    std::error_code error;
    std::filesystem::remove(path, error);
    if (error)
      throw Error(
          fmt::format("the outputs are written, but the stale {} cannot be removed: {}", path, error.message()));
  }
  return names;
}

}  // namespace recfourier

#include "plugin/pipeline/output/outputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <utility>

#include "recfourier/metadata/table_writer.hpp"
#include "recfourier/plugin/option_table.hpp"

namespace recfourier {
namespace {

io::MapRecord record_of(const Result& result, const Reconstruction& maps, const Convergence& solver) {
  io::MapRecord record{.program_version = std::string(version()),
                       .options = to_command_line(recorded_arguments(result.options)),
                       .input_name = fmt::format("{}", fmt::join(result.options.input, " "))};
  record.warnings = result.warnings;
  if (result.options.refine_steps > 0) {
    record.solver_steps = solver.steps;
    record.solver_residual = solver.residual;
  }
  if (result.table_rows > 0) record.counts.emplace_back("rows", result.table_rows);
  if (maps.class_number != 0) record.counts.emplace_back("class", maps.class_number);
  return record;
}

}  // namespace

MapNames map_names(const Options& options, int class_number) {
  const auto name = io::parse_volume_name(options.output);
  if (!name) {
    throw UsageError(
        fmt::format("-o {} names no format: end it in .h5, .hdf, .mrc, .map, .vol or .spi", options.output));
  }
  const std::string extension = std::filesystem::path(name->path).extension();
  std::string stem = name->path.substr(0, name->path.size() - extension.size());
  if (options.class_number == kAllClasses) stem += fmt::format("_class{:03}", class_number);

  MapNames names{.map = {stem + extension, name->format}};
  for (const int half : {1, 2}) {
    if (options.half_maps) {
      if (options.given_halves.empty()) {
        names.halves.push_back({fmt::format("{}_half{}{}", stem, half, extension), name->format});
      }
      names.fsc = stem + "_fsc.star";
    } else if (!options.prepare_fsc.empty()) {
      names.halves.push_back({fmt::format("{}_{}_recons.vol", options.prepare_fsc, half), io::FileFormat::spider});
    }
  }
  if (!options.validate) return names;
  const auto half_name = [&](int half) {
    return options.given_halves.empty() ? names.halves.at(half).path : options.given_halves.at(half);
  };
  names.validation = {.map = names.map.path,
                      .half1 = half_name(0),
                      .half2 = half_name(1),
                      .mask = stem + "_mask" + extension,
                      .sharpened = stem + "_sharp" + extension,
                      .local_resolution = options.local_spacing_angstrom ? stem + "_locres" + extension : "",
                      .fsc_xml = stem + "_fsc.xml",
                      .postprocess_star = stem + "_postprocess.star"};
  names.validation_json = stem + "_validation.json";
  std::error_code absent;
  names.mask_is_given = std::filesystem::equivalent(options.mask, names.validation.mask, absent);
  return names;
}

PlannedOutputs planned_outputs(const Options& options, std::span<const int> classes) {
  PlannedOutputs outputs;
  for (const int class_number : classes) {
    const MapNames names = map_names(options, class_number);
    outputs.maps.push_back(names.map.path);
    for (const io::VolumeName& half : names.halves) outputs.maps.push_back(half.path);
    if (!names.fsc.empty()) outputs.others.push_back(names.fsc);
    if (!options.validate) continue;
    const analysis::DepositionNames& more = names.validation;
    if (!names.mask_is_given) outputs.maps.push_back(more.mask);
    outputs.maps.push_back(more.sharpened);
    if (!more.local_resolution.empty()) outputs.maps.push_back(more.local_resolution);
    outputs.others.insert(outputs.others.end(), {more.fsc_xml, more.postprocess_star, names.validation_json});
  }
  for (const std::string* path : {&options.report, &options.timings, &options.save_sums, &options.checkpoint}) {
    if (!path->empty()) outputs.others.push_back(*path);
  }
  return outputs;
}

void check_outputs(const PlannedOutputs& outputs, std::span<const std::string> inputs, int map_box) {
  std::vector<std::string> all = outputs.maps;
  all.insert(all.end(), outputs.others.begin(), outputs.others.end());
  io::check_distinct(all, inputs);

  // A rehearsal with all the files at once, since they will share their disks and the limit on open files.
  std::vector<io::StagedFile> files;
  files.reserve(all.size());
  for (const std::string& path : outputs.maps) {
    files.emplace_back(path).reserve(sizeof(float) * map_box * map_box * map_box);
  }
  for (const std::string& path : outputs.others) files.emplace_back(path);
}

void Outputs::write_halves(const Reconstruction& maps) {
  if (!result_->options.given_halves.empty()) return;
  const MapNames names = map_names(result_->options, maps.class_number);
  for (std::size_t half = 0; half < maps.halves.size(); ++half) {
    io::MapRecord record = record_of(*result_, maps, maps.half_convergence.at(half));
    record.counts.emplace_back("half", half + 1);
    record.counts.emplace_back("particles", maps.half_images.at(half));
    write_volume(names.halves.at(half), maps.halves[half], std::move(record));
  }
}

void Outputs::write_map(const Reconstruction& maps) {
  const MapNames names = map_names(result_->options, maps.class_number);
  io::MapRecord record = record_of(*result_, maps, maps.convergence);
  if (maps.images > 0) record.counts.emplace_back("particles", maps.images);
  for (std::size_t half = 0; maps.images > 0 && half < maps.halves.size(); ++half) {
    record.counts.emplace_back(fmt::format("half{}_particles", half + 1), maps.half_images.at(half));
  }
  record.fsc = maps.fsc;
  write_volume(names.map, maps.map, std::move(record));
  if (!names.fsc.empty() && !maps.fsc.empty()) {
    metadata::write_fsc_table(files_.emplace_back(names.fsc), maps.fsc, maps.map.box, maps.map.voxel_angstrom,
                              maps.validation ? maps.validation->findings.fsc.corrected : maps.fsc);
  }
  if (maps.validation) write_validation(maps, names);
}

void Outputs::write_validation(const Reconstruction& maps, const MapNames& names) {
  const analysis::Validation& validation = *maps.validation;
  const analysis::Findings& findings = validation.findings;
  analysis::DepositionNames written = names.validation;
  const auto write_if_made = [&](std::string& name, const Volume& volume) {
    if (volume.box == 0) return name.clear();
    io::MapRecord record = record_of(*result_, maps, {});
    record.solver_steps.reset();  // No solver made it.
    record.solver_residual.reset();
    write_volume({name, names.map.format}, volume, std::move(record));
  };
  if (!names.mask_is_given) write_if_made(written.mask, validation.mask);
  write_if_made(written.sharpened, validation.sharpened);
  write_if_made(written.local_resolution, validation.local_resolution);

  if (!findings.resolution) written.fsc_xml.clear();
  if (validation.mask.box == 0) written.postprocess_star.clear();
  if (!written.fsc_xml.empty()) write_text(written.fsc_xml, fsc_xml(findings));
  if (!written.postprocess_star.empty()) write_text(written.postprocess_star, postprocess_star(findings, written));
  write_text(names.validation_json, validation_json(findings, written));
}

void Outputs::write_text(const std::string& path, std::string_view text) { files_.emplace_back(path).append(text); }

void Outputs::write_volume(const io::VolumeName& name, const Volume& volume, io::MapRecord record) {
  io::StagedFile& file = files_.emplace_back(name.path);
  writing_.push_back(std::async(std::launch::async, [&file, format = name.format, &volume, record = std::move(record),
                                                     threads = thread_count(result_->options)] {
    io::write_volume(file, format, volume, record, threads);
    file.sync();  // Now, while the next map is still being made.
  }));
}

void Outputs::wait(std::size_t count) {
  for (std::size_t i = 0; i < std::min(count, writing_.size()); ++i) {
    if (writing_[i].valid()) writing_[i].get();
  }
}

std::vector<std::string> Outputs::commit() {
  wait();
  std::vector<io::StagedFile> files(std::make_move_iterator(files_.begin()), std::make_move_iterator(files_.end()));
  files_.clear();
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const io::StagedFile& file : files) names.push_back(file.path());
  io::commit_durably(files);
  return names;
}

}  // namespace recfourier

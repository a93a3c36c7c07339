#include "plugin/pipeline/output/map_names.hpp"

#include <fmt/core.h>

#include <charconv>
#include <filesystem>
#include <set>

#include "plugin/pipeline/output/earlier_files.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

namespace fs = std::filesystem;

struct OutputName {
  std::string stem;
  std::string extension;
  io::FileFormat format;
};

OutputName split_output(const Options& options) {
  const auto name = io::parse_volume_name(options.output);
  if (!name) {
    throw UsageError(
        fmt::format("-o {} names no format: end it in .h5, .hdf, .mrc, .map, .vol or .spi", options.output));
  }
  const std::string extension = fs::path(name->path).extension();
  return {name->path.substr(0, name->path.size() - extension.size()), extension, name->format};
}

}  // namespace

bool refers_to_given_halves(const Options& options) {
  return !options.given_halves.empty() && options.given_halves[0] != kHalvesInMemory[0] && !options.flip_hand &&
         options.crop == 0;
}

MapNames map_names(const Options& options, int class_number) {
  const OutputName output = split_output(options);
  const std::string stem =
      options.class_number == kAllClasses ? fmt::format("{}_class{:03}", output.stem, class_number) : output.stem;
  const auto map = [&](std::string_view end) { return fmt::format("{}{}{}", stem, end, output.extension); };
  const bool given = refers_to_given_halves(options);
  return {.map = {map(""), output.format},
          .fsc = stem + "_fsc.star",
          .validation = {.map = map(""),
                         .half1 = given ? options.given_halves.at(0) : map("_half1"),
                         .half2 = given ? options.given_halves.at(1) : map("_half2"),
                         .mask = map("_mask"),
                         .sharpened = map("_sharp"),
                         .local_resolution = map("_locres"),
                         .locally_filtered = map("_locfilt"),
                         .fsc_xml = stem + "_fsc.xml",
                         .postprocess_star =
                             options.postprocess_star.empty() ? stem + "_postprocess.star" : options.postprocess_star},
          .moved_mask = map("_mask_moved"),
          .validation_json = stem + "_validation.json"};
}

std::vector<io::VolumeName> half_names(const Options& options, const MapNames& names) {
  if (refers_to_given_halves(options)) return {};
  if (options.half_maps)
    return {{names.validation.half1, names.map.format}, {names.validation.half2, names.map.format}};
  if (options.prepare_fsc.empty()) return {};
  return {{options.prepare_fsc + "_1_recons.vol", io::FileFormat::spider},
          {options.prepare_fsc + "_2_recons.vol", io::FileFormat::spider}};
}

std::vector<int> classes_on_disk(const Options& options) {
  const fs::path start = split_output(options).stem + "_class";
  const std::string prefix = start.filename();
  std::set<int> classes;
  std::error_code unreadable;
  for (fs::directory_iterator entry(start.has_parent_path() ? start.parent_path() : ".", unreadable);
       entry != fs::directory_iterator(); entry.increment(unreadable)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(prefix)) continue;
    int number = 0;
    if (std::from_chars(&name[prefix.size()], name.data() + name.size(), number).ec == std::errc{}) {
      classes.insert(number);
    }
  }
  return {classes.begin(), classes.end()};
}

AuditNames audit_names(const Options& options, std::string_view table_extension) {
  const std::string stem = split_output(options).stem;
  return {fmt::format("{}_particles.{}", stem, table_extension), stem + "_micrographs.star"};
}

bool mask_is_in_place(const Options& options, const MapNames& names) {
  std::error_code absent;
  return fs::equivalent(io::path_of_map(options.mask), names.validation.mask, absent);
}

PlannedOutputs planned_outputs(const Options& options, std::span<const int> classes, std::string_view table_extension) {
  PlannedOutputs outputs;
  if (options.audit && !classes.empty()) {
    const AuditNames names = audit_names(options, table_extension);
    outputs.audit = {names.particles, names.micrographs};
  }
  for (const int class_number : classes) {
    const MapNames names = map_names(options, class_number);
    if (!keeps_earlier_map(options, names)) {
      outputs.maps.push_back(names.map.path);
    } else if (!refers_to_given_halves(options)) {
      throw Error(fmt::format(
          "{} is there already, and validate would replace its half maps with others: write to another name",
          names.map.path));
    }
    for (const io::VolumeName& half : half_names(options, names)) outputs.maps.push_back(half.path);
    if (options.half_maps) outputs.others.push_back(names.fsc);
    if (!options.validate) continue;
    const analysis::DepositionNames& more = names.validation;
    if (!mask_is_in_place(options, names)) {
      outputs.maps.push_back(more.mask);
    } else if (options.flip_hand || options.recenter_angstrom || options.crop > 0 || options.box > 0) {
      outputs.maps.push_back(names.moved_mask);
    }
    outputs.maps.push_back(more.sharpened);
    if (options.local_spacing_angstrom) {
      outputs.maps.insert(outputs.maps.end(), {more.local_resolution, more.locally_filtered});
    }
    outputs.others.insert(outputs.others.end(), {more.fsc_xml, more.postprocess_star, names.validation_json});
  }
  for (const std::string* path :
       {&options.report, &options.timings, &options.save_table, &options.save_sums, &options.checkpoint}) {
    if (!path->empty()) outputs.others.push_back(*path);
  }
  return outputs;
}

}  // namespace recfourier

#include "plugin/pipeline/output/result_collector.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <iterator>
#include <utility>

#include "recfourier/plugin/audit.hpp"
#include "recfourier/plugin/option_table.hpp"

namespace recfourier {
namespace {

constexpr int kTimingsFormatVersion = 1;

nlohmann::ordered_json seconds_by_name(const std::vector<StageTime>& stages) {
  auto object = nlohmann::ordered_json::object();
  for (const StageTime& stage : stages) object[stage.name] = stage.seconds;
  return object;
}

/// The text of --timings.
std::string timings_json(const Result& result, const RunLog& log, std::size_t images, int passes) {
  nlohmann::ordered_json json;
  json["format_version"] = kTimingsFormatVersion;
  json["program_version"] = version();
  json["backend"] = name_of(result.options.backend);
  json["threads"] = result.options.threads;
  json["images"] = images;
  json["box"] = result.options.box;
  json["passes"] = passes;
  json["total_seconds"] = total_seconds(result.timings);
  json["stages"] = seconds_by_name(result.timings);
  json["backend_stages"] = seconds_by_name(result.backend_timings);
  json["figures"] = log.outcomes();
  json["notices"] = result.notices;
  json["warnings"] = result.warnings;
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

report::MapSection report_section(const Reconstruction& maps, const Options& options, const MapSource& source) {
  report::MapSection section;
  if (maps.class_number != 0) section.title = fmt::format("Class {}", maps.class_number);
  section.file = map_names(options, maps.class_number).map.path;
  // Much of each part is serial, and the run ends with the last of them.
  auto pictures = std::async(std::launch::async, [&] { return report::take_pictures(maps.map, options.threads); });
  auto views = std::async(std::launch::async, [&] {
    report::ViewHistogram histogram;
    for (EulerAngles angles : source.views(maps.class_number)) {
      if (options.flip_hand) angles.rot_deg += 180;
      histogram.add(angles);
    }
    return histogram;
  });
  if (!maps.fsc.empty() && maps.independent_halves)
    section.fsc = {maps.map.box, maps.map.voxel_angstrom, maps.fsc, maps.last_shell, maps.copies};
  if (maps.validation) section.validation = report::take_pictures(*maps.validation, options.threads);
  section.pictures = pictures.get();
  section.views = views.get();
  return section;
}

}  // namespace

ResultCollector::ResultCollector(const Request& request, const MapSource& input, const Options& options, RunLog& log)
    : request_(request), input_(input), log_(log) {
  result_.options = options;
  result_.table_rows = input.table_rows();
  if (request.write_files && options.validate && options.given_halves.empty() &&
      map_names(options, 0).map.format == io::FileFormat::hdf5) {
    log.tell({{"Format", "HDF5, which RELION and EMDB do not take: for them, end -o in .mrc"}});
  }
  if (!request.keep_maps) return;
  result_.input_files = input.files();
  for (const std::string* path : {&options.save_table, &options.save_sums}) {
    if (!path->empty()) result_.input_files.push_back(*path);
  }
  // The caller may change its working directory before it saves the result.
  for (std::string& file : result_.input_files) file = std::filesystem::absolute(file);
}

void ResultCollector::make_room() {
  if (finished_.size() < 2 || !request_.write_files || request_.keep_maps) return;
  const std::size_t position = finished_.size() - 2;
  outputs_.wait(maps_of_earlier_classes_);
  if (!report_sections_.empty()) report_sections_.at(position).wait();
  Reconstruction& written = finished_[position];
  Reconstruction counts;
  counts.class_number = written.class_number;
  counts.images = written.images;
  counts.convergence = written.convergence;
  written = std::move(counts);
  log_.lap("write");
}

Reconstruction& ResultCollector::add_halves(Reconstruction halves) {
  maps_of_earlier_classes_ = outputs_.started();
  Reconstruction& maps = finished_.emplace_back(std::move(halves));
  log_.copy_to(result_);
  if (request_.write_files) outputs_.write_halves(maps);
  return maps;
}

void ResultCollector::add_full_map() {
  if (!request_.write_files) return;
  log_.copy_to(result_);
  outputs_.write_map(finished_.back());
  if (result_.options.report.empty()) return;
  report_sections_.emplace_back(std::async(
      std::launch::async, [this, &maps = finished_.back()] { return report_section(maps, options(), input_); }));
}

void ResultCollector::add_audit(std::shared_ptr<const Audit> audit) {
  if (!audit) return;
  result_.audit = std::move(audit);
  if (request_.write_files) Error::about(Subject::output_file, [&] { outputs_.write_audit(*result_.audit); });
}

Product ResultCollector::commit(engine::Engine& engine) {
  result_.backend_timings = engine.stage_times();
  if (auto table = finished_.empty() ? std::nullopt : input_.saved_table(engine)) outputs_.adopt(std::move(*table));
  Error::about(Subject::output_file, [&] { outputs_.wait(); });
  // Only the writer has had any classes.
  const bool writes = request_.write_files && !finished_.empty();
  if (writes) log_.lap("write");
  const StaleFiles stale = outputs_.stale(input_.files());
  for (const std::string& path : stale.kept) {
    log_.warning(
        fmt::format("{} is not from this run, and stays since it is write-protected or another program's: do not take "
                    "it for an output",
                    path));
  }
  if (writes && !result_.options.report.empty()) write_report();
  log_.copy_to(result_);
  if (writes && !result_.options.timings.empty()) {
    std::size_t images = 0;
    for (const Reconstruction& maps : finished_) images += maps.images;
    outputs_.write_text(result_.options.timings, timings_json(result_, log_, images, engine.pass_count()));
  }
  if (auto sums = engine.take_saved_sums()) outputs_.adopt(std::move(*sums));

  log_.poll();  // The last chance to cancel.
  std::vector<std::string> files = Error::about(Subject::output_file, [&] { return outputs_.commit(stale.own); });
  for (const std::string& path : stale.own) log_.summary(fmt::format("Removed {}, which an earlier run wrote", path));
  engine.remove_checkpoint();
  if (writes) log_.lap("commit");
  log_.copy_to(result_);
  result_.classes.assign(std::make_move_iterator(finished_.begin()), std::make_move_iterator(finished_.end()));
  return {std::move(result_), std::move(files)};
}

Product ResultCollector::commit() {
  engine::Engine no_sums;
  return commit(no_sums);
}

void ResultCollector::write_report() {
  report::Report page;
  for (const auto& section : report_sections_) page.maps.push_back(section.get());
  log_.lap("report");
  page.audit = result_.audit;
  page.version = version();
  page.input = fmt::format("{}", fmt::join(result_.options.input, " "));
  for (const Argument& argument : to_arguments(result_.options)) {
    page.options.emplace_back(argument.name, fmt::format("{}", fmt::join(argument.values, " ")));
  }
  log_.copy_to(page);
  outputs_.write_text(result_.options.report, report::to_html(page));
}

}  // namespace recfourier

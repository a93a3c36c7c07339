#include "plugin/delivery.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <iterator>
#include <utility>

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
std::string timings_json(const Result& result, std::size_t images, int passes) {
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
  return json.dump(2) + "\n";
}

}  // namespace

Delivery::Delivery(const Request& request, const Origin& input, const Options& options, Journal& journal)
    : request_(request), input_(input), journal_(journal) {
  result_.options = options;
  result_.table_rows = input.table_rows();
  if (request.write_files && options.validate && options.given_halves.empty() &&
      map_names(options, 0).map.format == io::FileFormat::hdf5) {
    journal.notice("RELION and EMDB do not take HDF5 maps: for them, end -o in .mrc");
  }
  if (!request.keep_maps) return;
  result_.input_files = input.files();
  if (!options.save_sums.empty()) result_.input_files.push_back(options.save_sums);
  // The caller may change its working directory before it saves the result.
  for (std::string& file : result_.input_files) file = std::filesystem::absolute(file);
}

Reconstruction& Delivery::add_halves(Reconstruction halves) {
  maps_of_earlier_classes_ = outputs_.started();
  Reconstruction& maps = finished_.emplace_back(std::move(halves));
  journal_.copy_to(result_);
  if (request_.write_files) outputs_.write_halves(maps);
  return maps;
}

void Delivery::add_full_map(const Analysis& analysis) {
  if (!request_.write_files) return;
  journal_.copy_to(result_);
  outputs_.write_map(finished_.back());
  if (!result_.options.report.empty()) {
    report_.maps.push_back(analysis.report_section(input_));
    journal_.lap("report");
  }
  if (finished_.size() > 1 && !request_.keep_maps) {  // However many classes there are, only two are in memory.
    outputs_.wait(maps_of_earlier_classes_);
    Reconstruction& previous = finished_[finished_.size() - 2];
    Reconstruction counts;
    counts.class_number = previous.class_number;
    counts.images = previous.images;
    counts.convergence = previous.convergence;
    previous = std::move(counts);
    journal_.lap("write");
  }
}

Product Delivery::commit(engine::Engine& engine) {
  result_.backend_timings = engine.stage_times();
  outputs_.wait();
  // Only the writer has had any classes.
  const bool writes = request_.write_files && !finished_.empty();
  if (writes) journal_.lap("write");
  journal_.copy_to(result_);
  if (writes && !result_.options.report.empty()) write_report();
  if (writes && !result_.options.timings.empty()) {
    std::size_t images = 0;
    for (const Reconstruction& maps : finished_) images += maps.images;
    outputs_.write_text(result_.options.timings, timings_json(result_, images, engine.pass_count()));
  }
  if (auto sums = engine.take_saved_sums()) outputs_.adopt(std::move(*sums));

  journal_.poll();  // The last chance to cancel.
  std::vector<std::string> files = outputs_.commit();
  engine.remove_checkpoint();
  if (writes) journal_.lap("commit");
  journal_.copy_to(result_);
  result_.classes.assign(std::make_move_iterator(finished_.begin()), std::make_move_iterator(finished_.end()));
  return {std::move(result_), std::move(files)};
}

void Delivery::write_report() {
  report_.version = version();
  report_.input = fmt::format("{}", fmt::join(input_tables(result_.options), " "));
  for (const Argument& argument : to_arguments(result_.options)) {
    report_.options.emplace_back(argument.name, fmt::format("{}", fmt::join(argument.values, " ")));
  }
  journal_.copy_to(report_);
  outputs_.write_text(result_.options.report, report::to_html(report_));
}

}  // namespace recfourier

#include "plugin/stopwatch.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "plugin/workload.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {
namespace {

constexpr int kTimingsFormatVersion = 1;

nlohmann::ordered_json seconds_by_name(const std::vector<StageTime>& stages) {
  auto object = nlohmann::ordered_json::object();
  for (const StageTime& stage : stages) object[stage.name] = object.value(stage.name, 0.0) + stage.seconds;
  return object;
}

}  // namespace

void Stopwatch::lap(std::string_view stage) {
  const Clock::time_point now = Clock::now();
  const double seconds = std::chrono::duration<double>(now - std::exchange(last_, now)).count();
  const auto known = std::find_if(stages_.begin(), stages_.end(), [&](const StageTime& s) { return s.name == stage; });
  if (known == stages_.end()) {
    stages_.push_back({std::string(stage), seconds});
  } else {
    known->seconds += seconds;
  }
}

std::string timings_json(const Result& result, std::size_t images, int passes) {
  double total_seconds = 0;
  for (const StageTime& stage : result.timings) total_seconds += stage.seconds;

  nlohmann::ordered_json json;
  json["format_version"] = kTimingsFormatVersion;
  json["program_version"] = version();
  json["backend"] = engine::name_of(backend_request(result.options).kind);
  json["threads"] = result.options.threads;
  json["images"] = images;
  json["box"] = result.options.box;
  json["passes"] = passes;
  json["total_seconds"] = total_seconds;
  json["stages"] = seconds_by_name(result.timings);
  json["backend_stages"] = seconds_by_name(result.backend_timings);
  return json.dump(2) + "\n";
}

}  // namespace recfourier

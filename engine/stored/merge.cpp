#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <sstream>
#include <unordered_map>

#include "engine/passes.hpp"
#include "engine/survey/likeness.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/cpu/cpu_backend.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/engine/host_memory.hpp"

namespace recfourier::engine {
namespace {

constexpr int kLeftOut = -1;
/// Sums do not tell their images' deviation. Defoci that were not corrected can change their signal threefold.
constexpr double kFarSignalRatio = 4;

/// For each pair of sums in a file, the pair of the result that it adds to, or kLeftOut.
std::vector<int> destinations(const std::string& path, const SumLayout& saved, const MergeSelection& selection,
                              const SumLayout& result) {
  if ((selection.halves || selection.subset != 0) && saved.halves == 1) {
    throw Error(fmt::format("{} does not keep the halves apart: save it with --half_maps", path));
  }
  const bool by_class = selection.all_classes || selection.class_number != 0;
  if (by_class && saved.classes.front() == 0) {
    throw Error(fmt::format("{} does not keep the classes apart: save it with --class", path));
  }
  std::vector<int> pairs;
  for (const int number : saved.classes) {
    const auto place = by_class ? std::ranges::find(result.classes, number) : result.classes.begin();
    for (int half = 0; half < saved.halves; ++half) {
      const bool wanted = place != result.classes.end() && (selection.subset == 0 || selection.subset == half + 1);
      const int pair =
          static_cast<int>(place - result.classes.begin()) * result.halves + (result.halves > 1 ? half : 0);
      pairs.push_back(wanted ? pair : kLeftOut);
    }
  }
  return pairs;
}

SumLayout result_layout(const SavedSums& input, const MergeSelection& selection) {
  return {input.classes(selection), selection.halves ? 2 : 1};
}

SumsHeader result_header(const SavedSums& input, const MergeSelection& selection) {
  SumsHeader result{.input = fmt::format("{} files of sums", input.files.size()),
                    .layout = result_layout(input, selection),
                    .provenance = input.provenance};
  result.particles.resize(result.layout.classes.size() * result.layout.halves);
  result.marks.resize(result.particles.size());
  for (const std::string& path : input.files) {
    const SumsReader file(path, SumsKind::sums);
    const SumsHeader& saved = file.header();
    result.parameters =
        result.parameters.values.empty() ? saved.parameters : convertible_form(result.parameters, saved.parameters);
    const std::vector<int> pairs = destinations(path, saved.layout, selection, result.layout);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (pairs[i] == kLeftOut) continue;
      result.particles[pairs[i]] += saved.particles[i];
      result.marks[pairs[i]].insert(result.marks[pairs[i]].end(), saved.marks[i].begin(), saved.marks[i].end());
    }
  }
  // Among all the classes, one with an empty half still gets its full map.
  const auto empty = std::ranges::find(result.particles, 0);
  if (empty != result.particles.end() && !(selection.all_classes && selection.halves)) {
    const auto pair = static_cast<int>(empty - result.particles.begin());
    const int number = result.layout.classes[pair / result.layout.halves];
    const int half = selection.halves ? pair % 2 + 1 : selection.subset;
    throw Error(fmt::format("the saved sums hold no particles{}{}",
                            number > 0 ? fmt::format(" of class {}", number) : "",
                            half > 0 ? fmt::format(" in half {}", half) : ""));
  }
  return result;
}

void add_provenance(const Provenance& part, Provenance& total) {
  if (total.symmetry.empty()) total.symmetry = part.symmetry;
  if (part.weighted) total.weighted = *part.weighted || total.weighted.value_or(false);
  total.split_by_filament = total.split_by_filament || part.split_by_filament;
  total.independent_halves = total.independent_halves && part.independent_halves;
  for (const std::string& line : part.warnings) {
    if (std::ranges::count(total.warnings, line) == 0) total.warnings.push_back(line);
  }
}

/// A pair of sums in the form of `to`. That takes its whole grid at once.
PlaneSource converted(const std::string& path, const PlaneSource& source, const Plan& from, const Plan& to,
                      int threads) {
  const Grid grid = from.grid();
  const std::size_t needed_bytes = grid.voxels() * kVoxelBytes + cpu::conversion_bytes(grid);
  if (const std::size_t free_bytes = available_host_bytes(); needed_bytes > free_bytes) {
    throw Error(fmt::format(
        "not enough host memory: {} has another form than the other sums, and converting it takes {}, but {} are free",
        path, format_bytes(needed_bytes), format_bytes(free_bytes)));
  }
  const auto sums = std::make_shared<Sums>(grid);
  source(sums->planes());
  cpu::convert_sums(*sums, from, to, threads);
  return [sums](const Planes& planes) {
    const std::size_t first = planes.range.first * sums->grid.plane_voxels();
    std::copy_n(sums->num.data() + first, planes.num.size(), planes.num.begin());
    std::copy_n(sums->den.data() + first, planes.den.size(), planes.den.begin());
  };
}

LowFrequencies low_frequencies(const std::string& path) {
  const SumsReader file(path, SumsKind::sums);
  LowFrequencies sums(finishing_plan(file.header().parameters));
  for (int pair = 0; pair < std::ssize(file.header().particles); ++pair) sums.add(file.source(pair));
  return sums;
}

/// Adds the files' planes to the backend of each pass.
class Merger final : public Passes {
 public:
  Merger(const Plan& plan, const SavedSums& input, const MergeSelection& selection, const Hardware& hardware,
         const EngineOptions& options, Observer& observer, Ranks& alone)
      : Passes(plan, result_header(input, selection), hardware, options, observer, alone),
        threads_(hardware.threads),
        files_(input.files),
        selection_(selection) {}

 private:
  Workers fill(const Pass& pass) override {
    Workers workers = start(pass, 0);
    const ScopedTimer timer = stopwatch().time("read_sums");
    for (const std::string& path : files_) add_file(path, pass, workers.first());
    return workers;
  }

  /// One file is open at a time, so there can be any number.
  void add_file(const std::string& path, const Pass& pass, Finisher& backend) const {
    const SumsReader file(path, SumsKind::sums);
    const Parameters& stored = file.header().parameters;
    if (!describe_differences(header().parameters, "", convertible_form(stored, header().parameters), "").empty()) {
      throw Error(fmt::format("{} has changed during the merge", path));
    }
    const Plan stored_plan = finishing_plan(stored);
    const int halves = header().layout.halves;
    const std::vector<int> pairs = destinations(path, file.header().layout, selection_, header().layout);
    for (int i = 0; i < static_cast<int>(pairs.size()); ++i) {
      const int sum = pairs[i] - pass.first_class * halves;
      if (pairs[i] == kLeftOut || sum < 0 || sum >= pass.class_count * halves) continue;
      const PlaneSource source = cpu::needs_conversion(stored_plan, plan())
                                     ? converted(path, file.source(i), stored_plan, plan(), threads_)
                                     : file.source(i);
      stream_planes(plan().grid(), pass.planes, source, [&](const Planes& chunk) {
        observer().poll();
        adding_to(backend, sum)(chunk);
      });
    }
  }

  int threads_;
  std::vector<std::string> files_;
  MergeSelection selection_;
};

}  // namespace

SavedSums::SavedSums(std::vector<std::string> paths) : files(std::move(paths)) {
  if (files.empty()) throw UsageError("merge needs at least one file of saved sums");
  Parameters parameters;
  std::set<int> numbers;
  std::unordered_map<std::int64_t, std::size_t> file_of_mark;
  std::string weighted_file;
  std::string unweighted_file;
  layout.halves = 2;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const SumsReader file(files[i], SumsKind::sums);
    const SumsHeader& saved = file.header();
    parameters = i == 0 ? saved.parameters : convertible_form(parameters, saved.parameters);
    const std::string differences =
        describe_differences(parameters, files.front(), convertible_form(saved.parameters, parameters), files[i]);
    if (!differences.empty()) throw Error("these sums cannot be added, since their parameters differ: " + differences);

    for (const auto& marks : saved.marks) {
      for (const std::int64_t mark : marks) {
        const std::size_t holder = file_of_mark.try_emplace(mark, i).first->second;
        if (holder == i) continue;
        throw Error(fmt::format("{} and {} hold some of the same particles, which would be counted twice",
                                files[holder], files[i]));
      }
    }
    add_provenance(saved.provenance, provenance);
    if (const auto weighted = saved.provenance.weighted) (*weighted ? weighted_file : unweighted_file) = files[i];
    numbers.insert(saved.layout.classes.begin(), saved.layout.classes.end());
    layout.halves = std::min(layout.halves, saved.layout.halves);
    for (std::size_t pair = 0; pair < saved.particles.size(); ++pair) {
      particles += saved.particles[pair];
      if (saved.layout.halves == 2)
        half_particles[saved.layout.classes[pair / 2]].at(pair % 2) += saved.particles[pair];
    }
    if (saved.warnings_are_harmless) continue;
    for (const std::string& line : saved.provenance.warnings) doubts.push_back(fmt::format("{}: {}", files[i], line));
  }
  if (!weighted_file.empty() && !unweighted_file.empty()) {
    provenance.warnings.push_back(
        fmt::format("--weight is on in {} but off in {}, whose particles count as if their weights were 1; save all "
                    "the files alike",
                    weighted_file, unweighted_file));
  }
  if (provenance.symmetry.empty()) provenance.symmetry = group_name(parameters.symmetry);
  layout.classes.assign(numbers.begin(), numbers.end());
  const Plan plan = finishing_plan(parameters);
  settings = plan.settings();
  optics = plan.optics();
  if (const auto point = parameters.values.find("recenter"); point != parameters.values.end()) {
    std::istringstream words(point->second);
    for (double& coordinate : recenter_angstrom.emplace()) words >> coordinate;
    if (!words) throw Error(fmt::format("{} is damaged: its --recenter is '{}'", files.front(), point->second));
  }
}

std::vector<int> SavedSums::classes(const MergeSelection& selection) const {
  if (!selection.all_classes) return {selection.class_number};
  if (selection.subset == 0 || layout.halves == 1) return layout.classes;
  std::vector<int> numbers;
  for (const auto& [number, counts] : half_particles) {
    if (counts.at(selection.subset - 1) > 0) numbers.push_back(number);
  }
  return numbers.empty() ? layout.classes : numbers;  // merge() then says what is missing.
}

std::optional<Objection> SavedSums::compare_files(Observer& observer) const {
  if (files.size() < 2) return std::nullopt;
  const std::string& largest = *std::ranges::max_element(files, {}, [](const std::string& path) {
    const std::vector<std::int64_t> counts = SumsReader(path, SumsKind::sums).header().particles;
    return std::reduce(counts.begin(), counts.end());
  });
  const LowFrequencies lead = low_frequencies(largest);
  for (const std::string& path : files) {
    if (&path == &largest) continue;
    observer.poll();
    const LowFrequencies::Likeness likeness = low_frequencies(path).compare(lead);
    if (likeness.is_opposite()) {
      return Objection{Check::images,
                       fmt::format("{} and {} have opposite contrast (their low frequencies correlate by {:.2f}), so "
                                   "they would cancel: multiply the images of one by -1, and save its sums again",
                                   largest, path, likeness.correlation)};
    }
    if (likeness.is_scaled_by(kFarSignalRatio)) {
      const bool brighter = likeness.first_is_brighter;
      return Objection{Check::images,
                       fmt::format("the files are far apart in grey scale: the map of {} is at least {:.3g} times as "
                                   "bright as that of {}. Normalise the stacks alike, and save their sums again",
                                   brighter ? path : largest, likeness.scale, brighter ? largest : path)};
    }
  }
  return std::nullopt;
}

std::unique_ptr<Engine> merge(const Plan& plan, const SavedSums& input, const MergeSelection& selection,
                              const Placement& placement, const EngineOptions& options, Observer& observer,
                              Ranks& alone) {
  Placement one_device = placement;
  if (one_device.devices.size() > 1) {
    one_device.devices = {{placement.devices[0].index, placement.devices[0].free_bytes}};
  }
  return std::make_unique<Merger>(plan, input, selection, hardware_for(plan, one_device, options, alone), options,
                                  observer, alone);
}

}  // namespace recfourier::engine

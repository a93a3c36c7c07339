#include "recfourier/metadata/relion_job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>
#include <tuple>

#include "metadata/reading/how_read.hpp"
#include "metadata/reading/path_search.hpp"
#include "metadata/star/star_file.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kData = "_data.star";
constexpr std::string_view kOptimiser = "_optimiser.star";
/// What the other jobs call their particles. A tomography job's set comes first, since it names them and more.
constexpr std::array kOtherTables{"optimisation_set.star",     "particles_ctf_refine.star", "shiny.star",
                                  "particles_subtracted.star", "join_particles.star",       "particles.star"};

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

/// The first row of a block. It is empty if the file has no such block.
class Values {
 public:
  Values(const StarFile& file, std::string_view block_name) {
    const auto block = std::ranges::find(file.blocks(), block_name, &Block::name);
    if (block == file.blocks().end()) return;
    row_count_ = block->row_count;
    file.read_rows(*block, 1, [&](int /*worker*/, Record& record) {
      if (!record.problem.empty())
        throw Error(fmt::format("{}, line {}: {}", file.name(), record.line, record.problem));
      for (std::size_t i = 0; i < block->labels.size(); ++i) cells_.try_emplace(block->labels[i], record.fields[i]);
    });
  }

  std::size_t row_count() const { return row_count_; }
  std::string text(const std::string& label) const { return cells_.contains(label) ? cells_.at(label) : ""; }
  std::optional<double> number(const std::string& label) const { return parse_real(text(label)); }

 private:
  std::size_t row_count_ = 0;
  std::map<std::string, std::string> cells_;
};

/// A file called ROOT[_ctN][_itN]END. N after "ct" is the iteration from which the job was continued.
struct Stage {
  std::string path;
  std::string root;
  std::optional<int> iteration{};  ///< The last files of an auto-refinement have none.
  std::optional<int> continued{};

  auto lateness() const { return std::tuple(!iteration, iteration, continued); }
};

std::optional<int> take_number(std::string& name, std::string_view mark) {
  const std::size_t at = name.rfind(mark);
  if (at == std::string::npos) return std::nullopt;
  int number = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + at + mark.size(), end, number);
  if (error != std::errc{} || stop != end) return std::nullopt;
  name.resize(at);
  return number;
}

/// Among the folder's files that end like this. Empty if there is none.
std::string latest(const fs::path& folder, std::string_view end) {
  std::vector<Stage> stages;
  std::set<std::string> roots;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.ends_with(end) || name.starts_with('.')) continue;
    Stage& stage = stages.emplace_back(Stage{entry->path(), name.substr(0, name.size() - end.size())});
    stage.iteration = take_number(stage.root, "_it");
    stage.continued = take_number(stage.root, "_ct");
    roots.insert(stage.root);
  }
  if (error) throw Error(fmt::format("cannot read the folder {}: {}", folder.string(), error.message()));
  if (roots.size() > 1) {
    throw Error(fmt::format("{} holds several runs of RELION ({}): give the optimiser file of one", folder.string(),
                            fmt::join(roots, ", ")));
  }
  return stages.empty() ? "" : std::ranges::max(stages, {}, &Stage::lateness).path;
}

/// An optimiser names its files from the project's folder. They lie beside it, also once the job has been moved.
std::string find_named(const std::string& optimiser, const std::string& name) {
  if (name.empty()) return name;
  const fs::path beside = fs::path(optimiser).parent_path() / fs::path(name).filename();
  return is_file(beside) ? beside.string() : PathSearch(optimiser, "").find(name).value_or(PathSearch::Found{}).path;
}

void read_sampling(RelionJob& job, const std::string& path) {
  job.files.push_back(path);
  const Values sampling(StarFile{Source(path)}, "sampling_general");
  if (sampling.number("rlnIs3DSampling") == 0) {
    throw Error(job.optimiser + " is of a 2-D classification, so its particles have no 3-D poses");
  }
  job.symmetry = lower_case(sampling.text("rlnSymmetryGroup"));
}

void read_helix(RelionJob& job, const std::string& path) {
  job.files.push_back(path);
  const StarFile file{Source(path)};
  const Values classes(file, "model_classes");
  const double count = Values(file, "model_general").number("rlnNrHelicalAsymUnits").value_or(0);
  const auto twist_deg = classes.number("rlnHelicalTwist");
  const auto rise_angstrom = classes.number("rlnHelicalRise");
  if (count == 1) job.is_helical = false;  // RELION then inserts no copies either.
  if (classes.row_count() != 1 || !twist_deg || !rise_angstrom || count < 2 || count > 1e6) return;
  job.helix = Helix{*twist_deg, *rise_angstrom, static_cast<int>(count)};
}

/// The file that was written with the particles and ends like this. Empty if there is none.
std::string companion(const std::string& particles, std::string_view end) {
  if (!particles.ends_with(kData)) return {};
  const std::string path = particles.substr(0, particles.size() - kData.size()).append(end);
  return is_file(path) ? path : "";
}

/// `particles` is empty for those that the optimiser names.
RelionJob read_optimiser(const std::string& path, const Values& values, const std::string& particles = "") {
  RelionJob job{.particles = particles, .optimiser = path, .files = {path}};
  if (particles.empty()) {
    const std::string name = values.text("rlnExperimentalDataStarFile");
    if (name.empty()) throw Error(path + " has no rlnExperimentalDataStarFile, so it names no particles");
    job.particles = find_named(path, name);
    if (job.particles.empty()) throw Error(fmt::format("cannot find {}, which {} names as its particles", name, path));
  }
  if (const std::string file = find_named(path, values.text("rlnOrientSamplingStarFile")); !file.empty())
    read_sampling(job, file);
  job.is_helical = values.number("rlnDoHelicalRefine") == 1 && values.number("rlnIgnoreHelicalSymmetry") != 1;
  if (job.is_helical) {
    std::string model = companion(job.particles, "_model.star");
    if (model.empty()) model = find_named(path, values.text("rlnModelStarFile"));
    if (!model.empty()) read_helix(job, model);
  }
  job.phase_flipped = values.number("rlnCtfDataArePhaseFlipped") == 1;
  return job;
}

/// The refinement of a tomography project writes a set beside its particles, which also names the tomograms.
RelionJob with_optimisation_set(RelionJob job) {
  if (const std::string set = companion(job.particles, "_optimisation_set.star"); !set.empty()) job.particles = set;
  return job;
}

Values optimiser_values(const std::string& path) { return {StarFile{Source(path)}, "optimiser_general"}; }

bool is_iteration(const std::string& particles) {
  std::string root = particles.substr(0, particles.size() - kData.size());
  return take_number(root, "_it").has_value();
}

RelionJob read_folder(const std::string& folder) {
  const std::string particles = latest(folder, kData);
  if (particles.empty()) {
    for (const char* name : kOtherTables) {
      if (is_file(fs::path(folder) / name)) return {fs::path(folder) / name};
    }
    throw Error(
        fmt::format("{} is a folder, and not that of a RELION job with particles: it has no file *{}, nor any of {}",
                    folder, kData, fmt::join(kOtherTables, ", ")));
  }
  // In RELION 3.1, the last particles of an auto-refinement have no optimiser of their own.
  const std::string optimiser = latest(folder, kOptimiser);
  if (optimiser.empty())
    return {.particles = particles, .notices = {folder + " has no optimiser file, so its symmetry is not known"}};
  const Values values = optimiser_values(optimiser);
  RelionJob job = read_optimiser(optimiser, values, particles);
  if (is_iteration(particles) && (values.number("rlnDoAutoRefine") == 1 ||
                                  values.number("rlnCurrentIteration") < values.number("rlnNumberOfIterations"))) {
    job.notices.push_back(fmt::format("the job in {} has not ended, so its latest iteration is taken", folder));
  }
  return job;
}

}  // namespace

std::optional<RelionJob> find_relion_job(const std::string& name) {
  std::error_code error;
  if (fs::is_directory(name, error)) return with_optimisation_set(read_folder(name));
  if (!name.ends_with(kOptimiser.substr(1)) || !is_file(name)) return std::nullopt;
  const Values values = optimiser_values(name);
  if (values.row_count() == 0) return std::nullopt;
  return with_optimisation_set(read_optimiser(name, values));
}

std::vector<RelionJob> refinements_of(const ProjectionSet& set) {
  std::vector<RelionJob> jobs;
  for (const std::shared_ptr<HowRead>& how : set.how_read) {
    if (how->job && !how->job->optimiser.empty()) jobs.push_back(*how->job);
  }
  return jobs;
}

}  // namespace recfourier::metadata

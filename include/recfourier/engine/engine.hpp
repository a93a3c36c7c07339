#pragma once

// Feeds particles to backends: in passes when memory is short, over several devices and ranks, with checkpoints.

#include <array>
#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "recfourier/core/backend.hpp"
#include "recfourier/core/observer.hpp"
#include "recfourier/engine/job.hpp"
#include "recfourier/engine/placement.hpp"
#include "recfourier/engine/ranks.hpp"
#include "recfourier/io/staged_file.hpp"

namespace recfourier::engine {

struct EngineOptions {
  std::optional<std::size_t> max_memory_bytes{};
  std::size_t host_images = std::numeric_limits<std::size_t>::max();  ///< --bufferSize.
  std::string save_sums{};
  std::string checkpoint{};
  double checkpoint_interval_seconds = 600;
  /// The host memory that the caller's analysis of a class takes, if that is more than a plain FSC.
  std::function<std::size_t(const Plan&, bool several_classes)> analysis_bytes{};
};

/// One class, with everything added. It is valid until the next call of Engine::next.
struct ClassSums {
  Finisher& backend;
  int class_number = 0;
  /// The class's pair of sums, or those of halves 1 and 2 in turn. Only the last finish of a class may pass
  /// keep_sums = false, and it must, since the memory plan counts on it.
  std::vector<int> sums;
  std::array<std::size_t, 2> particles{};  ///< In each half.
  bool independent_halves = true;
  std::vector<std::size_t> pair_particles{};  ///< In each of `sums`.
};

/// A job under way, from which the caller pulls one class after another. This base has no work, like a spare rank.
///
/// Its observer is polled between batches, and if that throws, the checkpoint is saved first. Progress counts the
/// images of all ranks.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  /// Collective. Frees the previous class, and works until the next is complete. Nothing after the last. Only the
  /// writer gets classes: another rank does all its work in one call. BadImage carries the job's own Particle::id.
  virtual std::optional<ClassSums> next() { return std::nullopt; }

  /// How often it goes over the images.
  virtual int pass_count() const { return 0; }
  /// Its own stages, and those of the backends that it has freed. They may overlap.
  virtual std::vector<StageTime> stage_times() const { return {}; }
  /// After the last class, for the writer: the Particle::ids, rising, of the images that were constant or left out.
  virtual std::vector<std::uint32_t> left_out_ids() const { return {}; }
  /// After the last class: the file of --save_sums, for the caller to commit with the maps.
  virtual std::optional<io::StagedFile> take_saved_sums() { return std::nullopt; }
  /// Call it once the outputs are in place.
  virtual void remove_checkpoint() {}
};

/// The memory plan as lines of text. Throws Error, as reconstruct() would, if nothing fits.
std::string describe_memory(const Plan& plan, const SumLayout& layout, const Placement& placement,
                            const EngineOptions& options, const Ranks& ranks = {});

/// Collective, and every rank has the same job. `plan`, `observer`, `ranks` and what the job refers to must outlive it.
std::unique_ptr<Engine> reconstruct(const Plan& plan, Job job, const Placement& placement, const EngineOptions& options,
                                    Observer& observer, Ranks& ranks);

/// That of the checkpoint at `path`, or nothing if there is none yet. Throws Error if it cannot be read.
std::optional<Provenance> checkpoint_provenance(const std::string& path);

/// Collective. A job goes on in the form in which its checkpoint began it: with the same Settings::copies, and with the
/// default blob of the release that wrote the file.
Settings settings_to_resume(Settings settings, const std::string& path, Ranks& ranks);

/// What to take from saved sums: --half_maps, --subset and --class.
struct MergeSelection {
  bool halves = false;
  int subset = 0;  ///< 1 or 2, or 0 for both.
  bool all_classes = false;
  int class_number = 0;  ///< Without this or all_classes, the classes are added up.
};

/// The files of a merge.
struct SavedSums {
  /// Reads their headers. Throws Error if one is unreadable, if their parameters differ (naming the difference),
  /// or if two hold the same particles.
  explicit SavedSums(std::vector<std::string> paths);

  /// Set refine_steps as wished, then make the Plan from these two.
  Settings settings;
  std::vector<Optics> optics;
  SumLayout layout;  ///< The classes of any file. Two halves only if every file has them.
  std::size_t particles = 0;
  std::vector<std::string> files;
  Provenance provenance;  ///< Of all together. It has a warning if only some are weighted.
  std::map<int, std::array<std::size_t, 2>> half_particles;  ///< By class, if every file has halves.
  /// Such as "a.h5: the warning", from files of a release in which a warning could mean a wrong map.
  std::vector<std::string> doubts;
  std::optional<Vector3> recenter_angstrom;  ///< The point of --recenter, if the sums were made with it.

  /// The classes that get maps. Of all classes, those are left out that lack the selected half.
  std::vector<int> classes(const MergeSelection& selection) const;
  /// Reads the middle of each file's sums, and objects if two have opposite contrast or are far apart in grey scale.
  std::optional<Objection> compare_files(Observer& observer) const;
};

/// Adds the files, on a process of its own. Throws Error if they lack what is selected.
std::unique_ptr<Engine> merge(const Plan& plan, const SavedSums& input, const MergeSelection& selection,
                              const Placement& placement, const EngineOptions& options, Observer& observer,
                              Ranks& alone);

}  // namespace recfourier::engine

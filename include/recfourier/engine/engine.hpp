#pragma once

// Feeds particles to backends: in passes when memory is short, over several devices and ranks, with checkpoints.

#include <array>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/core/backend.hpp"
#include "recfourier/engine/placement.hpp"
#include "recfourier/engine/ranks.hpp"

namespace recfourier::engine {

/// Which sums a run keeps apart.
struct SumLayout {
  std::vector<int> classes{0};  ///< Class numbers, rising. {0} when classes are not kept apart.
  int halves = 1;               ///< 1 or 2.
};

struct ImageLocation {
  std::string_view file;  ///< A path that can be opened. The text outlives the job.
  std::size_t index = 0;
};

struct Job {
  /// Ordered by frame, pixel format, file and index. Particle::sum is (position in `classes`) · halves + half.
  std::span<const Particle> particles;
  SumLayout layout{};
  std::function<PixelFormat(const Particle&)> format_of{};
  /// Copies the stored pixels of particles of one frame and format to `out`, back to back. They are in the job's
  /// order, but may have gaps, and only `id` tells them apart. Called from several threads at once.
  std::function<void(std::span<const Particle>, std::byte* out)> read{};
  /// A checkpoint recognises its input by this.
  std::function<ImageLocation(const Particle&)> locate{};
  std::string input_name{};
};

struct EngineOptions {
  std::optional<std::size_t> max_memory_bytes{};
  std::size_t host_images = std::numeric_limits<std::size_t>::max();  ///< --bufferSize.
  std::string save_sums{};
  std::string checkpoint{};
  double checkpoint_interval_seconds = 600;
};

/// One class, with everything added. It is valid during the call that receives it.
struct ClassSums {
  Finisher& backend;
  int class_number = 0;
  /// The class's pair of sums, or one for each half. Only the last finish of a class may pass keep_sums = false,
  /// and it must, since the memory plan counts on it.
  std::vector<int> sums;
  std::array<std::size_t, 2> particles{};  ///< In each of `sums`.
};

/// Only `deliver` is required. All are called on the caller's thread, and all but `poll` on the writer alone.
struct Hooks {
  std::function<void(const ClassSums&)> deliver;  ///< For each class, in order.
  /// Called between batches, and may throw to cancel. The checkpoint, if there is one, is saved first.
  std::function<void()> poll{};
  /// Images inserted by all ranks. Each pass counts, so `total` can exceed the number of particles.
  std::function<void(std::size_t done, std::size_t total)> progress{};
  std::function<void(const std::string&)> notice{};
};

struct Outcome {
  std::vector<StageTime> stages;
  int passes = 1;
  /// Call it once the maps are in place. It puts the saved sums under their name and removes the checkpoint.
  std::function<void()> commit = [] {};
};

/// The memory plan as lines of text. Throws Error, as reconstruct() would, if nothing fits.
std::string describe_memory(const Plan& plan, const SumLayout& layout, const Placement& placement,
                            const EngineOptions& options, const Ranks& ranks = {});

/// Every rank calls it with the same job. BadImage carries the job's own Particle::id.
Outcome reconstruct(const Plan& plan, const Job& job, const Placement& placement, const EngineOptions& options,
                    const Hooks& hooks, Ranks& ranks);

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
};

/// What to take from saved sums: --half_maps, --subset and --class.
struct MergeSelection {
  bool halves = false;
  int subset = 0;  ///< 1 or 2, or 0 for both.
  bool all_classes = false;
  int class_number = 0;  ///< Without this or all_classes, the classes are added up.
};

/// Adds the files and delivers as reconstruct() does. Throws Error if they lack what is selected.
Outcome merge(const Plan& plan, const SavedSums& input, const MergeSelection& selection, const Placement& placement,
              const EngineOptions& options, const Hooks& hooks);

}  // namespace recfourier::engine

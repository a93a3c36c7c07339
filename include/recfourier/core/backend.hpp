#pragma once

#include <complex>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/cut_out.hpp"
#include "recfourier/core/grid.hpp"
#include "recfourier/core/levels.hpp"
#include "recfourier/core/particle.hpp"
#include "recfourier/core/pixels.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier {

/// Copies the stored pixels of `count` images, from position `first` of a batch, to `out`, back to back.
/// A backend calls it from several threads at once. What it throws comes out of Backend::insert.
using ImageReader = std::function<void(std::size_t first, std::size_t count, std::byte* out)>;

/// Particles whose images share one batch frame (Plan::batch_frame_of) and one pixel format.
struct Batch {
  std::span<const Particle> particles;
  PixelFormat format;
  ImageReader read;
  /// Set if all are squares of larger images. A backend may then use this in place of `read`, for the same pixels.
  const CutOuts* cut_outs = nullptr;
};

struct BackendOptions {
  int threads = 1;    ///< The result's bits do not depend on it.
  int sum_count = 1;  ///< Pairs of sums: Particle::sum is below this.
  /// The part of the grid to hold, when not all of it. Such a backend cannot finish.
  std::optional<PlaneRange> slab{};
  /// The most that sums and batches may take together, in the backend's own memory.
  std::size_t memory_bytes = std::numeric_limits<std::size_t>::max();
  /// The most images to hold in host memory at once.
  std::size_t host_images = std::numeric_limits<std::size_t>::max();
  /// How many images will come, if known, so that a small job gets small buffers.
  std::size_t expected_images = std::numeric_limits<std::size_t>::max();
  /// Whether finish() will be called, so that it can be prepared while images stream.
  bool will_finish = true;
  /// The largest image that particles will be cut from, or 0. A device keeps room for such images if it can.
  std::size_t source_bytes = 0;
};

/// What a backend takes of its own memory. It frees its batches before it finishes, so the peak is
/// sums + max(batches, finish).
struct MemoryNeed {
  std::size_t plane_bytes = 0;        ///< One plane of one pair of sums.
  std::size_t least_batch_bytes = 0;  ///< The smallest batches that work.
  std::size_t good_batch_bytes = 0;   ///< Batches that lose little speed.
  std::size_t finish_bytes = 0;       ///< finish() with keep_sums.
  std::size_t last_finish_bytes = 0;  ///< finish() without.
  /// The least that finish() works with, when the sums and the rest lie in host memory. 0 if it cannot do that.
  std::size_t spilling_finish_bytes = 0;
};

struct FinishRequest {
  std::vector<int> sums{0};  ///< The pairs to add up: one half, or both.
  /// The half maps' FSC for shells 0 to box / 2, to Wiener-filter the map by. Empty for no filter.
  std::vector<double> regularizing_fsc{};
  /// False lets the backend work in place, which leaves the pairs named in `sums` undefined.
  bool keep_sums = true;
  /// Called between the long steps. It may throw to cancel.
  std::function<void()> poll{};
};

/// How far the solver went.
struct Convergence {
  int steps = 0;
  double residual = 0;  ///< √(r · Q(r) / rhs · v₀) after them. 0 if the map is not refined.
};

struct FinishedMap {
  Volume volume;
  Convergence convergence{};
};

struct StageTime {
  std::string name;
  double seconds = 0;
};

/// Holds pairs of sums, and turns them into maps. One thread uses it at a time.
///
/// Its sums hold the copies that Settings::copies says, once they are averaged over the plan's grid operators
/// (symmetrize() in core/sums.hpp). Averaging is linear and can be repeated, so planes from any backend, rank or
/// saved file of the same plan can be added. finish() averages for itself, and imposes pending copies.
class Finisher {
 public:
  Finisher() = default;
  Finisher(const Finisher&) = delete;
  Finisher& operator=(const Finisher&) = delete;
  virtual ~Finisher() = default;

  /// Copies planes of one pair of sums out, in Grid's layout. They must lie inside the slab.
  virtual void read_planes(int sum, PlaneRange planes, std::span<std::complex<float>> num, std::span<float> den) = 0;
  /// Adds such planes.
  virtual void add_planes(int sum, PlaneRange planes, std::span<const std::complex<float>> num,
                          std::span<const float> den) = 0;

  /// Throws Error rather than return a map that is not finite.
  virtual FinishedMap finish(const FinishRequest& request) = 0;

  /// The time spent in each of its stages so far. Stages may overlap.
  virtual std::vector<StageTime> stage_times() = 0;
};

/// A Finisher that fills its sums with the Fourier samples of images.
class Backend : public Finisher {
 public:
  /// The batch size that it works best with. insert() splits a larger one.
  virtual std::size_t batch_size() const = 0;

  /// Returns when it no longer needs `batch`. The work may go on, so BadImage can also come from any later call.
  /// After an exception the sums are undefined.
  virtual void insert(const Batch& batch) = 0;
  /// Waits until every batch is in the sums.
  virtual void wait() = 0;
  /// The levels of the images of positive weight that came since the last call, in their order. It may wait for them.
  /// Constant images are among them, but add nothing to the sums.
  virtual std::vector<ImageLevels> take_image_levels() = 0;
  /// Sets every sum to zero, and forgets the levels.
  virtual void clear() = 0;
};

/// Throws Error unless the batch has one frame, and its optics and sum indices are in range.
void check_batch(const Plan& plan, std::span<const Particle> particles, int sum_count);
/// Throws Error unless a backend with these options holds those planes, and the spans have their size.
void check_planes(const Plan& plan, const BackendOptions& options, int sum, PlaneRange planes, std::size_t num_size,
                  std::size_t den_size);
/// Throws Error unless a backend with these options can serve the request.
void check_finish(const Plan& plan, const BackendOptions& options, const FinishRequest& request);
/// The planes that a backend with these options holds.
PlaneRange held_planes(const Plan& plan, const BackendOptions& options);

}  // namespace recfourier

#pragma once

// From maps to images: "Projection" in docs/method.md.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "recfourier/core/backend.hpp"

namespace recfourier {

/// Takes the images of some consecutive particles, from position `first`, back to back. It may change them.
/// A projector calls it from several threads at once, in any order. What it throws comes out of Projector::project.
using ImageSink = std::function<void(std::size_t first, std::span<float> images)>;

struct ProjectorOptions {
  int threads = 1;    ///< The images' bits do not depend on it.
  int map_count = 1;  ///< Particle::sum, a particle's half or class, is below this and chooses its map.
  /// The most images that compare() may hold in host memory at once. 0 if it will not be called.
  std::size_t compared_images = 0;
};

/// Sums over one shell of an image's transform X and its projection's S. Of p and -p only one counts.
struct ShellSums {
  float cross = 0;  ///< Σ Re(X conj S)
  float model = 0;  ///< Σ |S|²
  float image = 0;  ///< Σ |X|²

  RECFOURIER_SHARED void add(float x_re, float x_im, float s_re, float s_im) {
    cross += x_re * s_re + x_im * s_im;
    model += s_re * s_re + s_im * s_im;
    image += x_re * x_re + x_im * x_im;
  }
};

/// An image has the shells round(|p|) from 0 to below this.
inline int shell_count(int box_px) { return Grid{box_px}.reach() + 1; }

/// The frequencies that ShellSums count, shell by shell.
struct ShellSamples {
  explicit ShellSamples(int box_px);

  std::vector<std::uint32_t> places;  ///< In a half transform, as [py in an FFT's order][px].
  std::vector<std::uint32_t> starts;  ///< Where each shell's begin, and last their number.
};

/// Holds the transforms of maps, and makes the images that a plan's insertion would turn back into them.
/// It takes the paddings, the resolution limit and the CTF from the plan. One thread uses it at a time.
class Projector {
 public:
  Projector() = default;
  Projector(const Projector&) = delete;
  Projector& operator=(const Projector&) = delete;
  virtual ~Projector() = default;

  /// Takes Plan::map_box()³ voxels as a Volume holds them, in the frame of the poses. A map is zero until it is set.
  virtual void set_map(int map, std::span<const float> voxels) = 0;
  /// Makes an image of each particle, whatever its weight. They must have one box. Memory does not grow with their
  /// number, and an image does not depend on the other particles.
  virtual void project(std::span<const Particle> particles, const ImageSink& sink) = 0;
  /// Holds each image of the batch against its projection. `sums` has room for [particle][shell_count(box_px)].
  /// This one transforms both on the host.
  virtual void compare(const Batch& batch, int box_px, std::span<ShellSums> sums);
};

/// Throws UsageError for a plan that no projector takes.
void check_projection_plan(const Plan& plan);
/// Throws Error unless there is such a map, and it has that many voxels.
void check_map(const Plan& plan, const ProjectorOptions& options, int map, std::size_t voxel_count);
/// Throws Error unless the particles have one box, and their optics and map indices are in range.
void check_projected(const Plan& plan, const ProjectorOptions& options, std::span<const Particle> particles);

/// Projects into `images`, which has room for all of them.
void project_into(Projector& projector, std::span<const Particle> particles, std::span<float> images);

/// γ of the interpolating spline. It has the least error of all splines over three voxels, for a fine grid.
inline constexpr double kSplineGamma = 1.0 / 60;
/// The spline jumps by γ halfway between voxels, where views such as 30° put many samples. A sample counts as past
/// that point only from this far on, so that rounding cannot decide.
inline constexpr double kSplineTieVoxels = 1e-3;

/// 1 / (the spline's transform), for each index along an axis of the map.
std::vector<double> spline_correction(const Plan& plan);

}  // namespace recfourier

#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/run_log.hpp"
#include "plugin/python/inserted_rows.hpp"
#include "recfourier/engine/image_survey.hpp"
#include "recfourier/gpu/gpu_backend.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier::python {

/// A Result whose one full map may have stayed on a device. Its Volume then has a box and no voxels.
struct Maps {
  Result result;
  std::shared_ptr<float> device_voxels{};

  int device() const { return result.options.devices.at(0); }
  std::vector<std::string> save(const std::string& path) const;
};

/// One backend that holds the whole grid, for images that are already in memory. It knows nothing of Python.
/// One thread uses it at a time.
class Accumulator {
 public:
  /// Takes normalized options. Throws Error if the sums and their finish do not fit in memory together.
  Accumulator(const Options& options, const Optics& optics, Observer& observer);
  Accumulator(Accumulator&&) = default;
  ~Accumulator();

  std::size_t batch_size() const { return backend_->batch_size(); }
  /// The GPU and the stream that reads its images, if the backend has them.
  std::optional<int> device() const;
  std::uintptr_t stream() const;

  /// For the rows of one call, before insert() gets them. Returns the positions of those that must get the weight 0.
  std::vector<std::uint32_t> screen(std::span<const Particle> particles);
  /// `images` lie back to back, on the backend's device if `on_device`. After an exception the sums are undefined.
  void insert(std::span<Particle> particles, PixelFormat format, const void* images, bool on_device);
  /// Throws what earlier insertions have yet to report, and then again at every call until clear().
  void wait();
  void clear();

  /// It leaves the sums as they are, even if it fails. The caller adds what it has noticed about the images.
  Maps finish(bool on_device, const std::vector<std::string>& notices, Observer& observer);

 private:
  /// Takes the levels of the latest images, and the constant ones off the counts.
  void measure();
  Backend& backend() const;
  gpu::GpuBackend& gpu_backend() const;
  bool is_forked_from_gpu() const;

  Plan plan_;
  MapForm form_;
  Options options_;
  Remarks remarks_;  ///< On the options. Every result repeats them.
  std::unique_ptr<Backend> backend_;
  std::array<std::size_t, 2> images_{};
  std::vector<engine::SurveyedImage> surveyed_;  ///< Those of positive weight.
  std::size_t measured_ = 0;                     ///< How many of them have their contrast.
  std::optional<Validator> validator_;
  InsertedRows rows_;
  std::exception_ptr late_failure_;
  pid_t process_;
};

}  // namespace recfourier::python

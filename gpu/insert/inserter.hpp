#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "gpu/insert/brick_plan.hpp"
#include "gpu/insert/spectra/cutter.hpp"
#include "gpu/runtime/transfer.hpp"

namespace recfourier::gpu {

struct InsertionTimes {
  double start_s = 0;      ///< Setting up cuFFT and the buffers.
  double upload_s = 0;     ///< Reading and sending.
  double stalled_s = 0;    ///< Waiting for the device to free a stage.
  double spectra_s = 0;    ///< On the device.
  double insertion_s = 0;  ///< On the device.
};

/// Streams batches into the sums. The calling thread sends a batch to one of a few stages on the device.
/// A thread of its own sets up cuFFT and then launches each stage's kernels, so reading waits for neither.
class Inserter {
 public:
  /// What the constructor borrows must outlive it. `started` runs on the launching thread after the first batch.
  struct Parts {
    const Plan& plan;
    const DeviceSums& sums;
    Transfer& transfer;
    InsertionTimes& times;
    std::vector<ImageLevels>& levels;  ///< Receives those of each batch that is in the sums.
    int device;
    cudaStream_t stream;
    BatchSizes sizes;
    std::function<void()> started;
  };
  explicit Inserter(Parts parts);
  Inserter(const Inserter&) = delete;
  Inserter& operator=(const Inserter&) = delete;
  ~Inserter();

  /// The images come from batch.read or, if it is not null, from `device_images`, which must stay until wait().
  void insert(const Batch& batch, const void* device_images);
  /// Waits until the images have been read, or with `to_the_end` until they are in the sums.
  /// Throws what went wrong in the background.
  void wait(bool to_the_end);

 private:
  struct Stage;

  void submit(const Batch& batch, std::size_t first, std::size_t count, const void* device_images);
  /// Nothing if the particles' spectra would not fit the buffers.
  std::optional<Footprint> send_slices(Stage& stage, std::span<const Particle> particles) const;
  /// Returns where the images will be on the device.
  const void* send_pixels(Stage& stage, const Batch& batch, std::size_t first, std::size_t count,
                          const void* device_images);
  Stage& free_stage();
  void await_launch(const Stage& stage);
  void retire(Stage& stage);
  Stage* next_to_launch();
  void launch_all();

  Parts parts_;
  std::vector<std::unique_ptr<Stage>> stages_;
  std::deque<Stage*> in_flight_;  ///< Oldest first.
  DeviceArray<std::uint32_t> bad_id_;
  PinnedBuffer bad_id_on_host_;  ///< One for each stage.
  PinnedBuffer levels_on_host_;  ///< A batch's for each stage.

  std::optional<Cutter> cutter_;
  bool has_split_ = false;

  std::mutex mutex_;  ///< Guards the three members below, and Stage::launched.
  std::deque<Stage*> to_launch_;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread launcher_;
};

}  // namespace recfourier::gpu

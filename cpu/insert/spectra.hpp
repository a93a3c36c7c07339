#pragma once

// From stored images to the samples that are inserted.

#include <cstddef>
#include <span>
#include <vector>

#include "cpu/insert/tile_layout.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "recfourier/core/backend.hpp"
#include "recfourier/core/slices.hpp"

namespace recfourier::cpu {

/// The spectra of one frame that wait to be inserted.
class SpectrumStore {
 public:
  /// `optics` must outlive it.
  SpectrumStore(const Plan& plan, const Frame& frame, const OpticsTables& optics, const Kernels& kernels,
                std::size_t capacity, int workers);

  static std::size_t spectrum_bytes(const Plan& plan, const Frame& frame);
  static std::size_t worker_bytes(const Frame& frame);

  const Tiles& tiles() const { return layout_.tiles(); }
  Spectrum spectrum(std::size_t index) const;
  std::size_t size() const { return size_; }
  std::size_t room() const { return capacity_ - size_; }
  void clear() { size_ = 0; }

  /// Appends one spectrum for each of `terms`, whose images are counted from position `first` of the batch.
  /// At most `host_images` are in memory at once. Throws BadImage for the lowest id that is not finite.
  /// Returns the levels of each spectrum's image.
  std::vector<ImageLevels> append(const Batch& batch, std::size_t first, std::span<const SpectrumTerms> terms,
                                  std::size_t host_images);

 private:
  struct Workspace;
  Workspace workspace(int worker);
  PixelTotals transform_image(const std::byte* stored, PixelFormat format, const Workspace& space) const;
  void write_spectrum(const SpectrumTerms& terms, const float* columns, std::size_t index);
  void divided_samples(const SampleSource& source, const float* columns, float* values, float* weights) const;

  const Kernels& kernels_;
  Frame frame_;
  SampleRule rule_;
  const OpticsTables& optics_;
  float axis_share_;
  bool own_weights_;
  TileLayout layout_;
  ImagePlan image_;
  std::vector<float> background_mask_;
  int background_pixels_;  ///< 0 if nothing is subtracted.
  std::size_t spectrum_floats_;
  std::size_t capacity_;
  std::size_t size_ = 0;
  HostArray<float> spectra_;
  int workers_;
  Scratch scratch_;
};

}  // namespace recfourier::cpu

#pragma once

#include <memory>
#include <span>

#include "gpu/insert/sample_kernels.hpp"
#include "gpu/insert/spectra/spectrum_kernels.hpp"
#include "gpu/sizes.hpp"
#include "recfourier/core/slices.hpp"

namespace recfourier::gpu {

/// A batch's spectra on the device.
struct Spectra {
  SpectrumLayout layout;
  const uint2* samples;
};

struct SpectrumInput {
  const Frame* frame;
  StoredImages images;
  int image_count;
  Footprint footprint;
  std::span<const SpectrumTerms> terms;
  const SpectrumTerms* device_terms;
  const std::uint32_t* device_ids;
  std::uint32_t* device_bad_id;
  ImageLevels* device_levels;  ///< Receives one for each image.
};

/// Turns stored images into the samples that are inserted: conversion, background, padding, FFT, shift and CTF.
class SpectrumMaker {
 public:
  SpectrumMaker(const Plan& plan, const BatchSizes& sizes, cudaStream_t stream);
  ~SpectrumMaker();

  /// Queues the work. The result is valid, in the stream's order, until the next call.
  Spectra make(const SpectrumInput& input);

 private:
  struct Transform;

  const Plan& plan_;
  int fft_images_;
  cudaStream_t stream_;
  SampleKind kind_ = SampleKind::weighted;  ///< Of the spectra that are not plain.
  std::unique_ptr<Transform> transform_;
  DeviceArray<OpticsTerms> optics_;
  DeviceArray<float> mtf_gains_;
  DeviceArray<float> backgrounds_;
  DeviceArray<uint2> samples_;
};

}  // namespace recfourier::gpu

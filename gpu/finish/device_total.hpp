#pragma once

#include <span>
#include <vector>

#include "gpu/finish/finish_sizes.hpp"
#include "gpu/runtime/bulk_array.hpp"
#include "recfourier/core/backend.hpp"

namespace recfourier::gpu {

/// The total of a request's pairs of sums, with those steps of VolumeOps that replace it and need no transform.
/// A single pair is read where it lies until something changes it. Pairs that are not kept are emptied.
class DeviceTotal {
 public:
  /// The arguments must outlive it.
  DeviceTotal(const Plan& plan, const FinishSizes& sizes, std::span<DevicePair> pairs, const FinishRequest& request,
              Room& room, cudaStream_t stream);

  float2* num() const { return num_.array().data(); }
  float* den() const { return den_.array().data(); }
  bool num_on_device() const { return num_.array().on_device(); }
  bool den_on_device() const { return den_.array().on_device(); }
  /// num, to be changed.
  float2* own_num() { return own(num_); }
  void drop_num() { num_ = {}; }

  void regrid();
  void average();
  void convolve();

 private:
  template <class T>
  struct Part {
    const BulkArray<T>& array() const { return borrowed != nullptr ? *borrowed : owned; }

    const BulkArray<T>* borrowed = nullptr;
    BulkArray<T> owned{};
  };

  template <class T>
  bool has_room() const;
  template <class T>
  Part<T> add_up(BulkArray<T> DevicePair::*member, std::span<DevicePair> pairs);
  template <class T>
  T* own(Part<T>& part);

  const Plan& plan_;
  const FinishSizes& sizes_;
  const FinishRequest& request_;
  Room& room_;
  cudaStream_t stream_;
  Part<float> den_;
  Part<float2> num_;
};

}  // namespace recfourier::gpu

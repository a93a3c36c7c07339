#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>

#include "recfourier/core/host_array.hpp"
#include "recfourier/io/stack.hpp"

namespace recfourier::io {

/// An HDF5 chunk can hold a tile of hundreds of images, and is unpacked whole. So the images that one layer of chunks
/// holds are read together, and the last layers are kept for all threads and files.
class LayerCache {
 public:
  /// The most that one layer may take. The cache holds two layers, or more if they are small.
  static constexpr std::size_t kMostLayerBytes = std::size_t{1} << 30U;

  using Layer = std::shared_ptr<const HostArray<float>>;
  /// The layer that starts with image `first`. If it is not kept, `read` fills its `pixels`.
  Layer get(ImageRef first, std::size_t pixels, const std::function<void(std::span<float>)>& read);

 private:
  struct Entry {
    ImageRef first;
    Layer layer;
  };
  std::mutex mutex_;
  std::list<Entry> by_last_use_;
  std::size_t bytes_ = 0;
};

}  // namespace recfourier::io

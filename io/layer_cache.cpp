#include "io/layer_cache.hpp"

#include <algorithm>

namespace recfourier::io {

LayerCache::Layer LayerCache::get(ImageRef first, std::size_t pixels,
                                  const std::function<void(std::span<float>)>& read) {
  constexpr std::size_t kSmallLayersBytes = std::size_t{128} << 20U;
  // The lock is kept while a layer is read: the library reads for one thread at a time anyway.
  const std::lock_guard lock(mutex_);
  if (const auto kept = std::ranges::find(by_last_use_, first, &Entry::first); kept != by_last_use_.end()) {
    by_last_use_.splice(by_last_use_.begin(), by_last_use_, kept);
    return kept->layer;
  }
  constexpr std::size_t kMostLayers = 256;
  while (by_last_use_.size() >= kMostLayers ||
         (by_last_use_.size() > 1 && bytes_ + sizeof(float) * pixels > kSmallLayersBytes)) {
    bytes_ -= sizeof(float) * by_last_use_.back().layer->size();
    by_last_use_.pop_back();
  }
  const auto layer = std::make_shared<HostArray<float>>(pixels);
  read({layer->data(), pixels});
  by_last_use_.push_front({first, layer});
  bytes_ += sizeof(float) * pixels;
  return layer;
}

}  // namespace recfourier::io

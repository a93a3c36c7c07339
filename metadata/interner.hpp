#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace recfourier::metadata {

/// Numbers the distinct keys that several threads meet, and keeps one value for each. The numbers depend on timing.
template <class Value>
class Interner {
 public:
  struct Entry {
    std::string key;
    std::uint32_t id;
    Value value;
  };

  /// One thread's memory of the keys it has met, which spares it the lock.
  struct Cache {
    const Entry* last = nullptr;
    std::unordered_map<std::string_view, const Entry*> known;
  };

  /// `make` gives the value of a new key. It runs under the lock.
  template <class Make>
  const Entry& find(Cache& cache, std::string_view key, Make&& make) {
    if (cache.last != nullptr && cache.last->key == key) return *cache.last;
    if (const auto known = cache.known.find(key); known != cache.known.end()) return *(cache.last = known->second);
    const std::lock_guard lock(mutex_);
    auto shared = all_.find(key);
    if (shared == all_.end()) {
      entries_.push_back({std::string(key), static_cast<std::uint32_t>(entries_.size()), make()});
      shared = all_.emplace(entries_.back().key, &entries_.back()).first;
    }
    cache.known.insert(*shared);
    return *(cache.last = shared->second);
  }

  /// By id. For use when no thread calls find().
  std::deque<Entry>& entries() { return entries_; }

 private:
  std::mutex mutex_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string_view, const Entry*> all_;
};

}  // namespace recfourier::metadata

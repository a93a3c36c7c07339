#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

  /// One thread's memory of the keys it has met, which spares it the lock. A shuffled table looks a key up for every
  /// row, so this is one flat array: the chains of std::unordered_map cost a fifth of the whole reading.
  class Cache {
    friend Interner;
    struct Slot {
      std::size_t hash = 0;
      const Entry* entry = nullptr;
    };

    /// The key's slot, or the empty one where it belongs.
    Slot& slot_of(std::size_t hash, std::string_view key) {
      for (std::size_t at = hash;; ++at) {
        Slot& slot = slots_[at & (slots_.size() - 1)];
        if (slot.entry == nullptr || (slot.hash == hash && slot.entry->key == key)) return slot;
      }
    }

    void add(std::size_t hash, const Entry& entry) {
      slot_of(hash, entry.key) = {hash, &entry};
      if (2 * ++count_ < slots_.size()) return;
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (slot.entry != nullptr) slot_of(slot.hash, slot.entry->key) = slot;
      }
    }

    std::vector<Slot> slots_ = std::vector<Slot>(16);
    std::size_t count_ = 0;
  };

  /// `make` gives the value of a new key. It runs under the lock.
  template <class Make>
  const Entry& find(Cache& cache, std::string_view key, Make&& make) {
    const std::size_t hash = std::hash<std::string_view>{}(key);
    if (const Entry* known = cache.slot_of(hash, key).entry) return *known;
    const std::lock_guard lock(mutex_);
    const Entry* entry = all_.slot_of(hash, key).entry;
    if (entry == nullptr) {
      entries_.push_back({std::string(key), static_cast<std::uint32_t>(entries_.size()), make()});
      entry = &entries_.back();
      all_.add(hash, *entry);
    }
    cache.add(hash, *entry);
    return *entry;
  }

  /// By id. For use when no thread calls find().
  std::deque<Entry>& entries() { return entries_; }

 private:
  std::mutex mutex_;
  std::deque<Entry> entries_;
  Cache all_;
};

}  // namespace recfourier::metadata

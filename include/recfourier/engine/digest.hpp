#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace recfourier::engine {

/// A fast 64-bit hash, against mistakes and damage but not forgery. Stored files hold its values, so it cannot change.
class Digest {
 public:
  Digest& add_bytes(std::span<const std::byte> bytes) {
    mix(bytes.size());
    std::uint64_t word = 0;
    for (; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
      std::memcpy(&word, bytes.data(), sizeof word);
      mix(word);
    }
    for (const std::byte byte : bytes) mix(static_cast<std::uint64_t>(byte));
    return *this;
  }

  /// Values without padding or pointers.
  template <class... T>
  Digest& add(const T&... values) {
    (add_bytes(std::as_bytes(std::span(&values, 1))), ...);
    return *this;
  }

  /// A vector, span or string of such values.
  template <class Range>
  Digest& add_all(const Range& values) {
    return add_bytes(std::as_bytes(std::span(values.data(), values.size())));
  }

  std::uint64_t value() const {
    const std::uint64_t spread = (state_ ^ (state_ >> 32U)) * kMultiplier;
    return spread ^ (spread >> 29U);
  }

 private:
  static constexpr std::uint64_t kMultiplier = 0x9E3779B97F4A7C15;  // 2⁶⁴ over the golden ratio.
  void mix(std::uint64_t word) { state_ = std::rotl((state_ ^ word) * kMultiplier, 29); }

  std::uint64_t state_ = kMultiplier;
};

}  // namespace recfourier::engine

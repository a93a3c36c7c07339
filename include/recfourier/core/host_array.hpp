#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

namespace recfourier {

/// Zeroed pages straight from the system, huge ones where it allows. Throws Error with the size if it has none.
void* allocate_pages(std::size_t bytes);
void free_pages(void* pages, std::size_t bytes) noexcept;

/// A large, page-aligned array of zeros. Unlike a vector it costs nothing until a page is first used,
/// so the threads that fill it also share the page faults. It is copied only by clone().
template <class T>
class HostArray {
 public:
  HostArray() = default;
  explicit HostArray(std::size_t size)
      : pages_(static_cast<T*>(allocate_pages(size * sizeof(T))), Free{size * sizeof(T)}) {}

  std::size_t size() const { return pages_ ? pages_.get_deleter().bytes / sizeof(T) : 0; }
  bool empty() const { return size() == 0; }
  T* data() { return pages_.get(); }
  const T* data() const { return pages_.get(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  T& operator[](std::size_t i) { return data()[i]; }
  const T& operator[](std::size_t i) const { return data()[i]; }

  HostArray clone() const {
    HostArray copy(size());
    if (!empty()) std::memcpy(static_cast<void*>(copy.data()), data(), size() * sizeof(T));
    return copy;
  }

 private:
  struct Free {
    std::size_t bytes;
    void operator()(T* pages) const noexcept { free_pages(pages, bytes); }
  };
  std::unique_ptr<T, Free> pages_{nullptr, Free{0}};
};

}  // namespace recfourier

#include "recfourier/core/host_array.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdlib>

#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

[[noreturn]] void out_of_memory(std::size_t bytes) {
  throw Error(Subject::memory, fmt::format("out of host memory: could not allocate {} bytes", bytes));
}

}  // namespace

#ifdef __SANITIZE_ADDRESS__

// AddressSanitizer guards only the heap.
void* allocate_pages(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* pages = nullptr;
  if (posix_memalign(&pages, 4096, bytes) != 0) out_of_memory(bytes);
  return std::memset(pages, 0, bytes);
}

void free_pages(void* pages, std::size_t /*bytes*/) noexcept { std::free(pages); }

#else

void* allocate_pages(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) out_of_memory(bytes);
  madvise(pages, bytes, MADV_HUGEPAGE);  // Only a hint, so a refusal is no fault.
  return pages;
}

void free_pages(void* pages, std::size_t bytes) noexcept { munmap(pages, bytes); }

#endif

}  // namespace recfourier

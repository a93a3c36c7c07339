#include "engine/disk/scratch.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "recfourier/core/error.hpp"

namespace recfourier::engine {
namespace {

[[noreturn]] void fail(int error) {
  throw Error(fmt::format("cannot use a scratch file in {}: {}. TMPDIR names another folder", scratch_folder(),
                          std::strerror(error)));
}

/// Repeats pread or pwrite until it has moved every byte.
template <class Byte, class Call>
void transfer(Call call, int descriptor, std::size_t offset, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = call(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail(count < 0 ? errno : EIO);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

}  // namespace

std::string scratch_folder() {
  const char* folder = std::getenv("TMPDIR");
  if (folder != nullptr && *folder != '\0') return folder;
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

ScratchFile::ScratchFile(std::size_t bytes) {
  std::string path = scratch_folder() + "/recfourier-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) fail(errno);
  const auto size = static_cast<off_t>(std::max<std::size_t>(bytes, 1));
  // Not every file system can claim space ahead.
  if (unlink(path.c_str()) != 0 ||
      (fallocate(descriptor_, 0, 0, size) != 0 && (errno != EOPNOTSUPP || ftruncate(descriptor_, size) != 0))) {
    const int error = errno;
    close(descriptor_);
    fail(error);
  }
}

ScratchFile& ScratchFile::operator=(ScratchFile&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

ScratchFile::~ScratchFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void ScratchFile::read(std::size_t offset, std::span<std::byte> bytes) const {
  transfer(pread, descriptor_, offset, bytes);
}

void ScratchFile::write(std::size_t offset, std::span<const std::byte> bytes) {
  transfer(pwrite, descriptor_, offset, bytes);
}

void ScratchSums::read(const Planes& planes) const {
  num.read(planes.range.first * grid.plane_voxels(), planes.num);
  den.read(planes.range.first * grid.plane_voxels(), planes.den);
}

void ScratchSums::write(const Planes& planes) {
  num.write(planes.range.first * grid.plane_voxels(), planes.num);
  den.write(planes.range.first * grid.plane_voxels(), planes.den);
}

}  // namespace recfourier::engine

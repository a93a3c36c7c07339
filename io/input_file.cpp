#include "recfourier/io/input_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::io {
namespace {

struct stat status_of(int descriptor, const std::string& path) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) throw Error(fmt::format("cannot read {}: {}", path, system_message()));
  return status;
}

}  // namespace

// O_NONBLOCK keeps a named pipe from hanging the open, and means nothing for a regular file.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw Error(fmt::format("cannot open {}: {}", path_, system_message()));
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    throw Error(
        fmt::format("{} is {}", path_, S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file"));
  }
}

InputFile::~InputFile() { ::close(descriptor_); }

std::uint64_t InputFile::size() const { return status_of(descriptor_, path_).st_size; }

std::int64_t InputFile::modified_ns() const {
  const timespec time = status_of(descriptor_, path_).st_mtim;
  // Unsigned, since a file may claim a year that overflows.
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U + time.tv_nsec);
}

std::size_t InputFile::read_some(std::uint64_t offset, std::span<std::byte> out) const {
  std::size_t done = 0;
  while (done < out.size()) {
    const ssize_t got = pread(descriptor_, out.data() + done, out.size() - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got > 0) {
      done += got;
    } else if (errno != EINTR) {
      throw Error(fmt::format("cannot read {}: {}", path_, system_message()));
    }
  }
  return done;
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  if (read_some(offset, out) != out.size()) throw Error(fmt::format("{} was cut short while it was being read", path_));
}

std::size_t InputFile::read_strided(std::uint64_t offset, std::uint64_t stride_bytes, std::size_t piece_bytes,
                                    std::size_t count, std::byte* out) const {
  if (count == 1 || stride_bytes == piece_bytes) return read_some(offset, {out, count * piece_bytes}) / piece_bytes;

  constexpr std::size_t kPiecesPerCall = 256;  // Two vectors each, within IOV_MAX.
  std::vector<std::byte> gap(stride_bytes - piece_bytes);
  std::vector<iovec> vectors;
  std::size_t done = 0;
  while (done < count) {
    vectors.clear();
    for (std::size_t i = done; i < std::min(count, done + kPiecesPerCall); ++i) {
      if (i != done) vectors.push_back({gap.data(), gap.size()});
      vectors.push_back({out + i * piece_bytes, piece_bytes});
    }
    const std::uint64_t start = offset + done * stride_bytes;
    const ssize_t got =
        preadv(descriptor_, vectors.data(), static_cast<int>(vectors.size()), static_cast<off_t>(start));
    std::size_t whole = got > 0 ? (got + gap.size()) / stride_bytes : 0;
    if (whole == 0) {  // A plain read tells the end of the file from an error or a signal.
      if (read_some(start, {out + done * piece_bytes, piece_bytes}) != piece_bytes) break;
      whole = 1;
    }
    done += whole;
  }
  return done;
}

void InputFile::read_ahead(std::uint64_t offset, std::uint64_t bytes) const {
  // Linux cuts a call short at the disk's largest request. It is only a hint, so a refusal is no fault.
  constexpr std::uint64_t kPieceBytes = 1U << 20U;
  for (std::uint64_t done = 0; done < bytes; done += kPieceBytes) {
    posix_fadvise(descriptor_, static_cast<off_t>(offset + done),
                  static_cast<off_t>(std::min(kPieceBytes, bytes - done)), POSIX_FADV_WILLNEED);
  }
}

std::optional<FileIdentity> file_identity(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

std::string system_message() { return std::generic_category().message(errno); }

std::string extension_of(std::string_view path) {
  const std::size_t at = path.find_last_of("./");
  return at == std::string_view::npos || path[at] == '/' ? std::string() : lower_case(path.substr(at + 1));
}

}  // namespace recfourier::io

#include "recfourier/io/staged_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <random>
#include <set>
#include <utility>

#include "recfourier/core/error.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const std::string& path, std::string_view reason) {
  throw Error(fmt::format("cannot write {}: {}", path, reason));
}

/// The absolute name that a write to `path` would reach, also through a link to a file that is not there yet.
fs::path final_target(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  for (int links = 0; fs::is_symlink(target, error); ++links) {
    if (links == kMaxLinks) cannot_write(path, "its symbolic links form a loop");
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  const fs::path folder = fs::weakly_canonical(target.parent_path(), error);
  return error ? target : folder / target.filename();
}

/// Where a file waits for its name. A last folder that is missing is made only then, so a failure leaves none behind.
fs::path staging_folder(const std::string& path, const fs::path& target) {
  std::error_code error;
  const fs::path named = fs::absolute(path, error).parent_path();
  if (!fs::exists(named, error) && !fs::exists(named.parent_path(), error))
    cannot_write(path, "neither its folder nor the one above exists");
  const fs::path folder = target.parent_path();
  return fs::symlink_status(folder, error).type() == fs::file_type::not_found ? folder.parent_path() : folder;
}

void make_folder(const StagedFile& file) {
  std::error_code error;
  fs::create_directory(fs::path(file.target()).parent_path(), error);
  if (error) cannot_write(file.path(), "its folder cannot be made: " + error.message());
}

/// Going past `ulimit -f` would kill the process with a signal, and leave the hidden file behind.
void check_size_limit(const std::string& path, std::uint64_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && bytes > limit.rlim_cur) {
    cannot_write(path, fmt::format("it needs {} bytes, and the file size limit is {}", bytes, limit.rlim_cur));
  }
}

std::string descriptor_path(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// A file that has no name yet and can be given one, or -1.
int open_unnamed(const std::string& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor < 0 || access(descriptor_path(descriptor).c_str(), F_OK) == 0) return descriptor;
  ::close(descriptor);
  return -1;
}

/// A folder that may be written but not read cannot be synced, and neither can those of some file systems.
void sync_folder(const std::string& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  const std::string failure = fsync(descriptor) != 0 && errno != EINVAL ? system_message() : "";
  ::close(descriptor);
  if (!failure.empty()) throw Error(fmt::format("the new files in {} may not be on the disk: {}", folder, failure));
}

}  // namespace

StagedFile::StagedFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) throw Error("an output's name is empty");
  struct stat earlier {};
  const bool replaces = stat(path_.c_str(), &earlier) == 0;
  if (!replaces && errno == ENAMETOOLONG) cannot_write(path_, system_message());
  if (replaces && S_ISDIR(earlier.st_mode)) cannot_write(path_, "it is a folder");
  if (replaces && !S_ISREG(earlier.st_mode)) cannot_write(path_, "it is not a regular file");
  if (replaces && access(path_.c_str(), W_OK) != 0) cannot_write(path_, system_message());

  const fs::path target = final_target(path_);
  target_ = target;
  std::random_device random;
  const std::string name =
      fmt::format(".{}.{:08x}{:08x}.part", target.filename().string().substr(0, 200), random(), random());
  const fs::path folder = staging_folder(path_, target);
  const std::string temporary = folder / name;
  descriptor_ = open_unnamed(folder);
  unnamed_ = descriptor_ >= 0;
  if (!unnamed_) descriptor_ = ::open(temporary.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) cannot_write(path_, errno == ENOENT ? "its folder does not exist" : system_message());
  temporary_ = temporary;
  if (replaces) fchmod(descriptor_, earlier.st_mode & 0777U);  // Some file systems have no modes, which is no fault.
}

StagedFile::StagedFile(StagedFile&& other) noexcept { *this = std::move(other); }

StagedFile& StagedFile::operator=(StagedFile&& other) noexcept {
  if (this == &other) return *this;
  discard();
  path_ = std::move(other.path_);
  target_ = std::move(other.target_);
  temporary_ = std::exchange(other.temporary_, {});
  unnamed_ = other.unnamed_;
  descriptor_ = std::exchange(other.descriptor_, -1);
  appended_bytes_ = other.appended_bytes_;
  return *this;
}

StagedFile::~StagedFile() { discard(); }

void StagedFile::discard() noexcept {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
  if (!temporary_.empty() && !unnamed_) unlink(temporary_.c_str());
  temporary_.clear();
}

void StagedFile::reserve(std::uint64_t bytes, std::size_t files) {
  check_size_limit(path_, bytes);
  // In a file system in memory, reserving takes as long as writing. Ample room is enough there.
  struct statfs disk {};
  if (fstatfs(descriptor_, &disk) == 0 && disk.f_type == TMPFS_MAGIC &&
      bytes < disk.f_bavail / (files + 7) * disk.f_bsize && ftruncate(descriptor_, static_cast<off_t>(bytes)) == 0) {
    return;
  }
  if (bytes == 0 || fallocate(descriptor_, 0, 0, static_cast<off_t>(bytes)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) {
    cannot_write(path_, fmt::format("{} (it needs {} bytes)", system_message(), bytes));
  }
  // This file system cannot reserve, so a full disk shows when writing.
  if (ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) cannot_write(path_, system_message());
}

void StagedFile::write_at(std::uint64_t offset, std::span<const std::byte> bytes) {
  check_size_limit(path_, offset + bytes.size());
  constexpr std::size_t kPieceBytes = std::size_t{8} << 20U;
  while (!bytes.empty()) {
    const std::size_t piece_bytes = std::min(bytes.size(), kPieceBytes);
    const ssize_t written = pwrite(descriptor_, bytes.data(), piece_bytes, static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) cannot_write(path_, system_message());
    // The disk takes one piece of a long write while the next is copied. This is a hint, and sync() tells any failure.
    if (piece_bytes == kPieceBytes)
      sync_file_range(descriptor_, static_cast<off_t>(offset), written, SYNC_FILE_RANGE_WRITE);
    offset += written;
    bytes = bytes.subspan(written);
  }
}

void StagedFile::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) cannot_write(path_, count < 0 ? system_message() : "it was cut short");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void StagedFile::append(std::span<const std::byte> bytes) {
  write_at(appended_bytes_, bytes);
  appended_bytes_ += bytes.size();
}

void StagedFile::sync() {
  if (descriptor_ >= 0 && fsync(descriptor_) != 0 && errno != EINVAL) cannot_write(path_, system_message());
}

void StagedFile::close() {
  if (temporary_.empty()) cannot_write(path_, "it was already committed or given up");
  if (unnamed_ &&
      linkat(AT_FDCWD, descriptor_path(descriptor_).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    cannot_write(path_, system_message());
  }
  unnamed_ = false;
  // A network file system reports a full disk only now.
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) {
    const std::string reason = system_message();
    discard();
    cannot_write(path_, reason);
  }
}

void StagedFile::commit() {
  close();
  make_folder(*this);
  if (rename(temporary_.c_str(), target_.c_str()) != 0) cannot_write(path_, system_message());
  temporary_.clear();
}

void commit_all(std::span<StagedFile> files) {
  for (StagedFile& file : files) {
    file.close();
    std::error_code ignored;
    if (fs::is_directory(file.target(), ignored)) cannot_write(file.path(), "it has become a folder");
  }
  for (const StagedFile& file : files) make_folder(file);
  for (StagedFile& file : files) file.commit();
}

void commit_durably(std::span<StagedFile> files) {
  std::set<fs::path> folders;
  for (StagedFile& file : files) {
    file.sync();
    folders.insert({fs::path(file.target()).parent_path(), staging_folder(file.path(), file.target())});
  }
  commit_all(files);
  for (const fs::path& folder : folders) sync_folder(folder);
}

std::size_t open_output_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? std::min<rlim_t>(limit.rlim_cur / 4, 1024) : 16;
}

void check_writable(const std::string& path, std::uint64_t bytes) { StagedFile(path).reserve(bytes); }

void check_distinct(std::span<const std::string> outputs, std::span<const std::string> inputs) {
  std::map<std::string, std::string> by_target;
  std::map<FileIdentity, std::string> existing;
  for (const std::string& output : outputs) {
    if (const auto [earlier, fresh] = by_target.emplace(final_target(output), output); !fresh) {
      throw Error(fmt::format("the outputs {} and {} are the same file", earlier->second, output));
    }
    if (const std::optional<FileIdentity> identity = file_identity(output)) existing.emplace(*identity, output);
  }
  for (const auto& [target, output] : by_target) {
    const auto holder = by_target.find(fs::path(target).parent_path());
    if (holder != by_target.end())
      throw Error(fmt::format("the output {} would be the folder of {}", holder->second, output));
  }
  if (existing.empty()) return;
  for (const std::string& input : inputs) {
    const std::optional<FileIdentity> identity = file_identity(input);
    if (identity && existing.contains(*identity)) {
      throw Error(fmt::format("the output {} would overwrite the input {}", existing.at(*identity), input));
    }
  }
}

}  // namespace recfourier::io

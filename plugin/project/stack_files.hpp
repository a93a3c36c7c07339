#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/observer.hpp"
#include "recfourier/io/staged_file.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier {

/// New MRC stacks, with an image for some of a set's particles. They appear when they are committed.
class StackFiles {
 public:
  /// Claims their room. `places` says where each Particle::id goes. The set must outlive this.
  StackFiles(const metadata::ProjectionSet& set, std::vector<io::Stack> stacks, std::vector<io::ImageRef> places);

  const std::vector<io::Stack>& stacks() const { return stacks_; }
  io::ImageRef place_of(std::uint32_t id) const { return places_[id]; }

  /// The images of particles of one box, back to back. Throws Error for a pixel that the file cannot hold.
  /// Several threads may call it at once.
  void write(std::span<const Particle> particles, std::span<const float> images);
  /// Tells of what is wrong with the images that were written.
  void remark(Observer& observer) const;
  /// Commits the stacks and then the `others`, and returns the names of all.
  std::vector<std::string> commit(std::vector<io::StagedFile> others);

 private:
  struct Slot {
    std::mutex opening;
    std::optional<io::StagedFile> file;
    std::atomic<std::size_t> written = 0;
  };

  io::StagedFile& open(std::size_t stack);
  void check_pixels(const Particle& particle, std::span<const float> image);

  const metadata::ProjectionSet& set_;
  std::vector<io::Stack> stacks_;
  std::vector<io::ImageRef> places_;
  std::vector<Slot> slots_;
  bool are_many_;                               ///< Then each is open only from its first image to its last.
  std::atomic<bool> has_normal_pixel_ = false;  ///< One that is large enough for float16.
};

}  // namespace recfourier

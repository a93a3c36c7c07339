#pragma once

// The particles that the engine sums, and how it gets their pixels.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/core/allow.hpp"
#include "recfourier/core/backend.hpp"

namespace recfourier::engine {

/// Which sums a run keeps apart.
struct SumLayout {
  std::vector<int> classes{0};  ///< Class numbers, rising. {0} when classes are not kept apart.
  int halves = 1;               ///< 1 or 2. A job that stores no sums may have several pairs for each half, in turn.
};

struct ImageLocation {
  std::string_view file;  ///< A path that can be opened. The text outlives the job.
  std::size_t index = 0;
};

/// What stored sums tell of their making, besides the Plan. A file of format version 1 has these defaults.
struct Provenance {
  std::string symmetry{};               ///< The word after --sym.
  std::optional<bool> weighted{};       ///< Whether --weight took effect.
  bool split_by_filament = false;       ///< The halves are our own, and keep each filament together.
  bool independent_halves = true;       ///< False if their FSC means nothing.
  std::vector<std::string> warnings{};  ///< Those on the input.
};

/// Names images by their ids, for a message.
using ImageNames = std::function<std::string(std::span<const std::uint32_t> ids)>;

struct Job {
  /// Ordered by frame, pixel format, file and index. Particle::sum is (position in `classes`) · halves + half.
  std::span<const Particle> particles;
  SumLayout layout{};
  std::function<PixelFormat(const Particle&)> format_of{};
  /// Copies the stored pixels of particles of one frame and format to `out`, back to back. They are in the job's
  /// order, but may have gaps, and only `id` tells them apart. Called from several threads at once.
  std::function<void(std::span<const Particle>, std::byte* out)> read{};
  /// A checkpoint recognises its input by this.
  std::function<ImageLocation(const Particle&)> locate{};
  std::string input_name{};
  Provenance provenance{};
  /// Further options that change the sums, as {name without dashes, value}. Those at their default are left out.
  /// Stored sums must agree in them, as in the Plan's.
  std::map<std::string, std::string> parameters{};
  /// If some particles are squares of larger images. A batch then ends with such an image where it can.
  CutOuts cut_outs{};
  std::size_t source_bytes = 0;  ///< The largest of those.
  /// For each pair of sums, what the maps and saved sums tell as their particles. If empty, each image is one.
  std::vector<std::size_t> particle_counts{};
  /// If a particle has several images: a number that only they share.
  std::function<std::uint32_t(const Particle&)> particle_of{};
  /// If tables were joined: their names, and the position of a particle's among them.
  std::vector<std::string> tables{};
  std::function<std::size_t(const Particle&)> table_of{};
  ImageNames names{};  ///< For messages. Without it the images are only counted.
  Allowed allowed{};
};

/// Whether two particles can share a Batch.
bool same_kind(const Plan& plan, const Job& job, const Particle& a, const Particle& b);

/// The longest Batch of at most `most` from the front of `particles`. It refers to them and to `job`.
Batch first_batch(const Plan& plan, const Job& job, std::span<const Particle> particles, std::size_t most);

}  // namespace recfourier::engine

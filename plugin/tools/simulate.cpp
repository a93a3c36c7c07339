#include "plugin/tools/simulate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <boost/random/normal_distribution.hpp>
#include <boost/random/uniform_real_distribution.hpp>
#include <cmath>
#include <exception>
#include <filesystem>
#include <numeric>
#include <optional>
#include <ostream>

#include "plugin/tools/realism.hpp"
#include "plugin/tools/simulate_parts.hpp"
#include "recfourier/core/symmetry.hpp"
#include "recfourier/io/stack_writer.hpp"
#include "recfourier/io/volume_file.hpp"
#include "recfourier/metadata/table_writer.hpp"

namespace recfourier::tools {
namespace {

constexpr double kPreferredTiltDeg = 15;
constexpr std::size_t kWriteBytes = 1U << 20U;
constexpr std::uint32_t kOpenStacks = 64;

/// What follows the prefix in a stack's name.
std::string stack_ending(const Simulation& simulation, std::uint32_t stack) {
  return simulation.stacks == 1 ? ".mrcs" : fmt::format("_{:04}.mrcs", stack + 1);
}

/// The particles, in the order of the stacks.
metadata::ProjectionSet random_set(const Simulation& simulation) {
  metadata::ProjectionSet set;
  set.has_ctf = simulation.ctf;
  set.has_halves = true;
  set.has_classes = simulation.classes > 1;
  set.pixel_source = metadata::PixelSource::table;
  set.optics = {simulated_optics(simulation)};
  std::mt19937_64 random = random_stream(simulation.seed, Stream::particles);
  const std::string name = std::filesystem::path(simulation.prefix).filename().string();
  for (std::uint32_t index = 0; index < static_cast<std::uint32_t>(simulation.stacks); ++index) {
    const std::size_t end = (index + std::size_t{1}) * simulation.count / simulation.stacks;
    const auto count = static_cast<std::uint32_t>(end - set.particles.size());
    set.stacks.push_back({.path = name + stack_ending(simulation, index),
                          .box_px = simulation.box_px,
                          .count = count,
                          .format = {simulation.float16 ? PixelType::float16 : PixelType::float32}});
    for (std::uint32_t image = 0; image < count; ++image) {
      // A tube's segments share their half and their class.
      const auto row = static_cast<std::uint32_t>(set.particles.size());
      const std::uint32_t unit = simulation.helix ? row / kSegmentsPerTube : row;
      set.rows.push_back({.class_number = unit / 2 % simulation.classes + 1, .half = unit % 2 + 1});
      set.particles.emplace_back(random_particle(simulation, random)).id = row;
      set.images.push_back({index, image});
    }
  }
  return set;
}

void shuffle_rows(metadata::ProjectionSet& set, std::mt19937_64 random) {
  for (std::size_t row = 1; row < set.particles.size(); ++row) {
    const std::size_t other = random() % (row + 1);
    std::swap(set.particles[row], set.particles[other]);
    std::swap(set.images[row], set.images[other]);
    std::swap(set.rows[row], set.rows[other]);
  }
}

/// Where the particles were picked, under one format's labels. A format may have none for the tube.
std::vector<metadata::ExtraColumn> site_columns(const Simulation& simulation, const metadata::ProjectionSet& set,
                                                const std::array<std::string_view, 4>& labels) {
  if (!simulation.realistic && !simulation.helix) return {};
  const auto site = [&](std::size_t row) { return site_of(simulation, set.particles[row].id); };
  std::vector<metadata::ExtraColumn> columns{
      {labels[0], [site](std::size_t row) { return fmt::format("micrograph{:04}.mrc", site(row).micrograph + 1); }},
      {labels[1], [site](std::size_t row) { return fmt::format("{}", site(row).position_px[0]); }},
      {labels[2], [site](std::size_t row) { return fmt::format("{}", site(row).position_px[1]); }}};
  if (simulation.helix && !labels[3].empty()) {
    columns.push_back({labels[3], [&set](std::size_t row) {
                         return fmt::format("{}", set.particles[row].id / kSegmentsPerTube + 1);
                       }});
  }
  return columns;
}

/// One for each class.
std::vector<Phantom> random_phantoms(const Simulation& simulation) {
  const auto group = point_group(simulation.symmetry);
  if (!group) throw UsageError(fmt::format("--sym: '{}' is not a point group", simulation.symmetry));
  if (simulation.helix &&
      std::ranges::any_of(*group, [](const Matrix3& g) { return std::abs(g[2][2]) < 0.999 || determinant(g) < 0; })) {
    throw UsageError("--helix goes only with --sym cN or dN");
  }
  // Shifted images keep three sigmas of the outermost Gaussians inside the box, unless that leaves no particle.
  const double box = simulation.box_px;
  const double radius_px = std::clamp(box / 2 - 6 - std::sqrt(2) * simulation.shift_px, 0.1 * box, 0.32 * box);
  std::vector<Phantom> phantoms;
  for (int index = 0; index < simulation.classes; ++index) {
    std::mt19937_64 random = random_stream(simulation.seed, Stream::phantom, index);
    const std::optional<Helix>& helix = simulation.helix;
    phantoms.push_back(helix ? random_helix(random, simulation.box_px, helix->twist_deg,
                                            helix->rise_angstrom / simulation.pixel_angstrom, simulation.gaussians,
                                            *group)
                             : random_phantom(random, radius_px, simulation.gaussians, *group));
    if (simulation.realistic) phantoms.back() = in_water(std::move(phantoms.back()));
  }
  return phantoms;
}

/// Makes a set's images and writes its stacks, from all threads at once. Its arguments must outlive it.
class StackMaker {
 public:
  StackMaker(const Simulation& simulation, std::span<const Phantom> phantoms, const metadata::ProjectionSet& set,
             std::span<const Truth> truths)
      : simulation_(simulation),
        phantoms_(phantoms),
        set_(set),
        truths_(truths),
        pixels_(simulation.box_px * simulation.box_px) {
    if (simulation.snr > 0) noise_sigma_ = static_cast<float>(std::sqrt(signal_variance() / simulation.snr));
  }

  std::vector<io::StagedFile> write(const std::function<void()>& poll) const {
    std::vector<io::StagedFile> files;
    std::size_t row = 0;
    while (files.size() < set_.stacks.size()) {
      const std::size_t first = files.size();
      std::vector<Run> runs;
      for (std::size_t index = first; index < std::min(first + kOpenStacks, set_.stacks.size()); ++index) {
        const io::Stack& stack = set_.stacks[index];
        io::StagedFile& file = files.emplace_back(simulation_.prefix + stack_ending(simulation_, index));
        file.reserve(io::kMrcHeaderBytes + stack.count * stack.image_bytes());
        io::write_mrc_stack_header(file, stack.box_px, stack.count, simulation_.pixel_angstrom, stack.format.type);
        const std::size_t step = std::max<std::size_t>(1, kWriteBytes / stack.image_bytes());
        for (const std::size_t end = row + stack.count; row < end; row += runs.back().count) {
          runs.push_back({row, std::min(step, end - row)});
        }
      }
      write_runs(runs, files, poll);
      for (std::size_t index = first; index < files.size(); ++index) files[index].close();
    }
    return files;
  }

 private:
  /// Consecutive images of one stack.
  struct Run {
    std::size_t first_row;
    std::size_t count;
  };

  /// One thread's.
  struct Cameras {
    std::vector<Projector> plain;  ///< For each class.
    std::optional<RealisticCamera> realistic;
  };

  Cameras make_cameras() const {
    Cameras cameras;
    if (simulation_.realistic) {
      cameras.realistic.emplace(simulation_, make_projector(), noise_sigma_);
    } else {
      for (std::size_t index = 0; index < phantoms_.size(); ++index) cameras.plain.push_back(make_projector(index));
    }
    return cameras;
  }

  Projector make_projector(std::size_t class_index = 0) const {
    Optics optics = set_.optics.front();
    if (!simulation_.ctf) optics.voltage_kv = 0;
    return {phantoms_[class_index], optics, simulation_.shift_px, kMostDefocusAngstrom + kHalfAstigmatismAngstrom};
  }

  /// Over the whole box, in the first few images.
  double signal_variance() const {
    const std::size_t count = std::min<std::size_t>(set_.particles.size(), 32);
    Projector projector = make_projector();
    std::vector<float> image(pixels_);
    double sum = 0;
    double squares = 0;
    for (std::size_t row = 0; row < count; ++row) {
      projector.project(set_.particles[row], image);
      sum = std::accumulate(image.begin(), image.end(), sum);
      squares = std::inner_product(image.begin(), image.end(), image.begin(), squares);
    }
    const auto total = static_cast<double>(count * pixels_);
    return std::max(0.0, squares / total - sum * sum / (total * total));
  }

  void make_image(Cameras& cameras, std::size_t row, std::span<float> image) const {
    const std::size_t class_index = set_.rows[row].class_number - 1;
    if (!cameras.realistic) cameras.plain[class_index].project(set_.particles[row], image);
    if (noise_sigma_ == 0) return;
    std::mt19937_64 random = random_stream(simulation_.seed, Stream::noise, row);
    if (cameras.realistic) return cameras.realistic->take(phantoms_[class_index], truths_[row], random, image);
    boost::random::normal_distribution<float> noise(0, noise_sigma_);
    for (float& pixel : image) pixel += noise(random);
  }

  void write_runs(std::span<const Run> runs, std::span<io::StagedFile> files, const std::function<void()>& poll) const {
    std::atomic<std::size_t> next = 0;
    std::exception_ptr failure;
#pragma omp parallel num_threads(simulation_.threads)
    try {
      Cameras cameras = make_cameras();
      std::vector<float> images;
      for (std::size_t index = next++; index < runs.size(); index = next++) {
        if (poll) poll();
        const auto [first_row, count] = runs[index];
        images.resize(count * pixels_);
        for (std::size_t i = 0; i < count; ++i) make_image(cameras, first_row + i, {&images[i * pixels_], pixels_});
        const auto [stack, image] = set_.images[first_row];
        io::write_pixels(files[stack], io::kMrcHeaderBytes + image * set_.stacks[stack].image_bytes(), images,
                         set_.stacks[stack].format.type);
      }
    } catch (...) {
      next = runs.size();
#pragma omp critical
      failure = std::current_exception();
    }
    if (failure) std::rethrow_exception(failure);
  }

  const Simulation& simulation_;
  std::span<const Phantom> phantoms_;
  const metadata::ProjectionSet& set_;
  std::span<const Truth> truths_;  ///< Only with --realistic.
  std::size_t pixels_;
  float noise_sigma_ = 0;
};

}  // namespace

std::mt19937_64 random_stream(std::int64_t seed, Stream stream, std::uint32_t index) {
  std::seed_seq words{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32),
                      static_cast<std::uint32_t>(stream), index};
  return std::mt19937_64(words);
}

Optics simulated_optics(const Simulation& simulation) {
  return {.box_px = simulation.box_px,
          .pixel_angstrom = simulation.pixel_angstrom,
          .voltage_kv = 300,
          .spherical_aberration_mm = 2.7,
          .amplitude_contrast = simulation.stain ? 0.8 : 0.1};
}

Particle random_particle(const Simulation& simulation, std::mt19937_64& random) {
  const auto uniform = [&](double low, double high) {
    return static_cast<float>(low + (high - low) * boost::random::uniform_real_distribution<double>()(random));
  };
  const double least_cosine = uniform(0, 1) < simulation.preferred ? std::cos(radians(kPreferredTiltDeg)) : -1;
  Particle particle;
  particle.angles = {uniform(-180, 180), static_cast<float>(degrees(std::acos(uniform(least_cosine, 1)))),
                     uniform(-180, 180)};
  // Tubes lie in the ice.
  if (simulation.helix) particle.angles.tilt_deg = 90 + (particle.angles.tilt_deg - 90) / 10;
  particle.shift_x_px = uniform(-simulation.shift_px, simulation.shift_px);
  particle.shift_y_px = uniform(-simulation.shift_px, simulation.shift_px);
  const float defocus = uniform(kLeastDefocusAngstrom, kMostDefocusAngstrom);
  const ParticleCtf ctf{static_cast<float>(defocus + kHalfAstigmatismAngstrom),
                        static_cast<float>(defocus - kHalfAstigmatismAngstrom), uniform(0, 180)};
  if (simulation.ctf) particle.ctf = ctf;
  return particle;
}

io::StagedFile write_truth(const Simulation& simulation, const Phantom& phantom, std::uint64_t images_bytes,
                           int class_number) {
  io::StagedFile truth(simulation.prefix +
                       (class_number == 1 ? "_truth.mrc" : fmt::format("_truth_class{:03}.mrc", class_number)));
  const std::uint64_t box = simulation.box_px;
  io::check_writable(truth.path(), images_bytes + sizeof(float) * box * box * box);
  io::write_volume(truth, io::FileFormat::mrc,
                   sample_volume(phantom, simulation.box_px, simulation.pixel_angstrom, simulation.threads), {},
                   simulation.threads);
  return truth;
}

void simulate(const Simulation& simulation, std::ostream& out, const std::function<void()>& poll) {
  const std::vector<Phantom> phantoms = random_phantoms(simulation);
  if (simulation.tilts > 0) return simulate_tilt_series(simulation, phantoms.front(), out, poll);
  metadata::ProjectionSet set = random_set(simulation);
  const std::vector<Truth> truths =
      simulation.realistic ? make_realistic(simulation, set.particles) : std::vector<Truth>{};

  io::StagedFile xmd(simulation.prefix + ".xmd");
  io::StagedFile star(simulation.prefix + ".star");
  std::vector<io::StagedFile> volumes;
  for (const Phantom& phantom : phantoms) {
    const int class_number = static_cast<int>(volumes.size()) + 1;
    volumes.push_back(
        write_truth(simulation, phantom, set.stacks.front().image_bytes() * simulation.count, class_number));
    volumes.back().close();
  }
  std::vector<io::StagedFile> files = StackMaker(simulation, phantoms, set, truths).write(poll);
  if (simulation.shuffle) shuffle_rows(set, random_stream(simulation.seed, Stream::row_order));
  if (simulation.phase_plate) set.optics.front().xmipp.phase_plate_radius_per_angstrom = 0.001;  // A constant shift.
  metadata::write_xmipp_table(xmd, set, site_columns(simulation, set, {"micrograph", "xcoor", "ycoor", ""}));
  set.optics.front().xmipp = {};
  metadata::write_relion_table(
      star, set,
      site_columns(simulation, set, {"rlnMicrographName", "rlnCoordinateX", "rlnCoordinateY", "rlnHelicalTubeID"}));

  const std::string stacks = files.front().path() + (files.size() > 1 ? " to " + files.back().path() : "");
  const std::string summary =
      fmt::format("images: {} ({} of box {}, {} Å pixels)\ntables: {}, {}\ntrue volume: {}\n", stacks, simulation.count,
                  simulation.box_px, simulation.pixel_angstrom, xmd.path(), star.path(),
                  volumes.front().path() + (volumes.size() > 1 ? " to " + volumes.back().path() : ""));
  for (io::StagedFile& volume : volumes) files.push_back(std::move(volume));
  for (io::StagedFile* file : {&xmd, &star}) files.push_back(std::move(*file));
  io::commit_all(files);
  out << summary;
}

}  // namespace recfourier::tools

// A RELION 5 tomography project, by the formulas of docs/tomography.md.

#include <fmt/core.h>

#include <algorithm>
#include <boost/random/normal_distribution.hpp>
#include <cmath>
#include <filesystem>
#include <memory>
#include <numeric>
#include <ostream>

#include "plugin/tools/realism.hpp"
#include "plugin/tools/simulate_parts.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/io/stack_writer.hpp"
#include "recfourier/io/volume_file.hpp"

namespace recfourier::tools {
namespace {

constexpr double kMostTiltDeg = 60;
constexpr double kAxisDeg = 85;
constexpr double kTotalDose = 120;
constexpr double kHand = -1;
/// The particles lie this far from the tomogram's centre, which the images' shifts follow. So the hand matters, and
/// yet the images stay small.
constexpr double kDepthAngstrom = 2000;

struct Tilt {
  double angle_deg;
  Matrix3 matrix;
  std::array<double, 2> shift_px;
  ParticleCtf ctf;
  float dose;
};

struct Placed {
  Particle particle;    ///< Its shift is the origin that the table gives.
  Vector3 position_px;  ///< From the tomogram's centre.
  Truth truth{particle};
};

struct Series {
  std::string name;
  std::vector<Tilt> tilts;
  std::vector<Placed> particles;
};

class Project {
 public:
  explicit Project(const Simulation& simulation)
      : simulation_(simulation),
        spacing_px_(1.25 * simulation.box_px),
        columns_(static_cast<int>(std::ceil(std::sqrt(std::ceil(1.0 * simulation.count / simulation.stacks) / 2)))),
        side_px_(2 * static_cast<int>(1.1 * columns_ * spacing_px_) + 8),
        depth_px_(kDepthAngstrom / simulation.pixel_angstrom) {
    std::mt19937_64 random = random_stream(simulation.seed, Stream::particles);
    for (int index = 0; index < simulation.stacks; ++index) {
      series_.push_back({fmt::format("TS_{:02}", index + 1), random_tilts(random), {}});
    }
    std::mt19937_64 faults = random_stream(simulation.seed, Stream::truth);
    for (int i = 0; i < simulation.count; ++i) {
      std::vector<Placed>& particles = series_[i % simulation.stacks].particles;
      // Columns are twice as far apart as rows, so that no particles overlap at the highest tilt.
      const auto [row, column] = std::div(static_cast<int>(particles.size()), columns_);
      particles.push_back(
          {random_particle(simulation, random),
           {(2 * column + 1 - columns_) * spacing_px_, (row + 0.5 - columns_) * spacing_px_, depth_px_}});
      if (simulation.realistic) particles.back().truth = random_truth(simulation, particles.back().particle, faults);
    }
  }

  const std::vector<Series>& series() const { return series_; }
  int side_px() const { return side_px_; }
  PixelType pixel_type() const { return simulation_.float16 ? PixelType::float16 : PixelType::float32; }
  std::size_t image_bytes() const { return bytes_per_pixel(pixel_type()) * side_px_ * side_px_; }

  /// What follows the prefix in a file's name.
  static std::string ending(const Series& series, std::string_view extension) {
    return fmt::format("_{}.{}", series.name, extension);
  }

  std::string set_text() const {
    return fmt::format("{}_rlnTomoParticlesFile {}\n_rlnTomoTomogramsFile {}\n", head("", {}), named("_particles.star"),
                       named("_tomograms.star"));
  }

  std::string tomograms_text() const {
    std::string text = head(
        "global", {"TomoName", "Voltage", "SphericalAberration", "AmplitudeContrast", "TomoHand", "OpticsGroupName",
                   "TomoTiltSeriesPixelSize", "TomoSizeX", "TomoSizeY", "TomoSizeZ", "TomoTiltSeriesStarFile"});
    const int thickness_px = 2 * (static_cast<int>(depth_px_) + simulation_.box_px);
    for (const Series& series : series_) {
      text += fmt::format("{0} {1} {2:.1f} optics1 {3:#} {4} {4} {5} {6}\n", series.name, microscope(), kHand,
                          simulation_.pixel_angstrom, side_px_, thickness_px, named(ending(series, "star")));
    }
    return text;
  }

  std::string tilts_text(const Series& series) const {
    std::string text =
        head(series.name, {"MicrographName", "TomoYTilt", "TomoZRot", "TomoXShiftAngst", "TomoYShiftAngst", "DefocusU",
                           "DefocusV", "DefocusAngle", "CtfScalefactor", "MicrographPreExposure"});
    const double pixel = simulation_.pixel_angstrom;
    for (std::size_t i = 0; i < series.tilts.size(); ++i) {
      const Tilt& tilt = series.tilts[i];
      text += fmt::format("{} {:f} {:f} {:f} {:f} {:f} {:f} {:f} {:f} {:f}\n",
                          named(ending(series, "mrcs"), fmt::format("{}@", i + 1)), tilt.angle_deg, kAxisDeg,
                          tilt.shift_px[0] * pixel, tilt.shift_px[1] * pixel, tilt.ctf.defocus_u_angstrom,
                          tilt.ctf.defocus_v_angstrom, tilt.ctf.defocus_angle_deg, tilt.ctf.scale, tilt.dose);
    }
    return text;
  }

  std::string particles_text() const {
    const double pixel = simulation_.pixel_angstrom;
    std::vector<std::string> rows;
    for (const Series& series : series_) {
      for (std::size_t i = 0; i < series.particles.size(); ++i) {
        const auto& [particle, at, truth] = series.particles[i];
        rows.push_back(fmt::format("{0} {0}/{1} 1 {2} {3:f} {4:f} {5:f} {6:f} {7:f} 0.0 {8:f} {9:f} {10:f}\n",
                                   series.name, i + 1, rows.size() % 2 + 1, (at[0] + particle.shift_x_px) * pixel,
                                   (at[1] + particle.shift_y_px) * pixel, at[2] * pixel, particle.shift_x_px * pixel,
                                   particle.shift_y_px * pixel, particle.angles.rot_deg, particle.angles.tilt_deg,
                                   particle.angles.psi_deg));
      }
    }
    if (simulation_.shuffle) {
      std::mt19937_64 random = random_stream(simulation_.seed, Stream::row_order);
      for (std::size_t row = 1; row < rows.size(); ++row) std::swap(rows[row], rows[random() % (row + 1)]);
    }
    std::string text = head("optics", {"OpticsGroup", "OpticsGroupName", "Voltage", "SphericalAberration",
                                       "AmplitudeContrast", "TomoTiltSeriesPixelSize", "ImageSize"});
    text += fmt::format("1 optics1 {} {:#} {}\n", microscope(), pixel, simulation_.box_px);
    text += head("particles", {"TomoName", "TomoParticleName", "OpticsGroup", "RandomSubset",
                               "CenteredCoordinateXAngst", "CenteredCoordinateYAngst", "CenteredCoordinateZAngst",
                               "OriginXAngst", "OriginYAngst", "OriginZAngst", "AngleRot", "AngleTilt", "AnglePsi"});
    for (const std::string& row : rows) text += row;
    return text;
  }

 private:
  std::vector<Tilt> random_tilts(std::mt19937_64& random) const {
    Simulation with_ctf = simulation_;
    with_ctf.ctf = true;
    std::vector<Tilt> tilts;
    const int last = simulation_.tilts - 1;
    for (int i = 0; i <= last; ++i) {
      const double angle_deg = last == 0 ? 0 : kMostTiltDeg * (2 * i - last) / last;
      const Matrix3 matrix =
          multiply(rotation_about({0, 0, 1}, radians(kAxisDeg)), rotation_about({0, 1, 0}, radians(angle_deg)));
      ParticleCtf ctf = random_particle(with_ctf, random).ctf;
      ctf.scale = static_cast<float>(std::cos(radians(angle_deg)));
      // The images are taken from the middle outwards, on each side in turn.
      const int earlier = 2 * i > last ? 2 * i - last - 1 : last - 2 * i;
      tilts.push_back({angle_deg,
                       matrix,
                       {-matrix[0][2] * depth_px_, -matrix[1][2] * depth_px_},
                       ctf,
                       static_cast<float>(kTotalDose * earlier / simulation_.tilts)});
    }
    return tilts;
  }

  static std::string head(std::string_view block, std::initializer_list<std::string_view> labels) {
    std::string text = fmt::format("\n# version 50001\n\ndata_{}\n\n{}", block, labels.size() > 0 ? "loop_\n" : "");
    int number = 0;
    for (const std::string_view label : labels) text += fmt::format("_rln{} #{}\n", label, ++number);
    return text;
  }

  std::string microscope() const {
    const Optics optics = simulated_optics(simulation_);
    return fmt::format("{:#} {:#} {:#}", optics.voltage_kv, optics.spherical_aberration_mm, optics.amplitude_contrast);
  }

  /// A file of the project, as a table names it.
  std::string named(std::string_view ending, std::string_view number = {}) const {
    const std::string stem = std::filesystem::path(simulation_.prefix).filename().string();
    if (stem.find_first_of("\r\n\"") != std::string::npos) {
      throw UsageError("the names in a project cannot hold a line break or a double quote");
    }
    const bool plain = stem.find_first_of(" \t#'[") == std::string::npos;
    return fmt::format("{0}{1}{2}{3}{0}", plain ? "" : "\"", number, stem, ending);
  }

  const Simulation& simulation_;
  double spacing_px_;
  int columns_;
  int side_px_;
  double depth_px_;
  std::vector<Series> series_;
};

/// Makes one thread's tilt images.
class Camera {
 public:
  Camera(const Simulation& simulation, const Phantom& phantom, int side_px)
      : simulation_(simulation),
        side_px_(side_px),
        patch_px_(simulation.box_px * 3 / 2),
        projector_(phantom, patch_optics(), 1, kMostDefocusAngstrom + kHalfAstigmatismAngstrom + kDepthAngstrom),
        patch_(std::size_t{1} * patch_px_ * patch_px_),
        image_(std::size_t{1} * side_px * side_px) {}

  /// Protein is dark.
  std::span<float> take(const Series& series, const Tilt& tilt) {
    std::ranges::fill(image_, 0);
    for (const Placed& placed : series.particles) {
      if (placed.truth.kind != Kind::particle) continue;
      const auto [left, top] = draw_patch(placed, tilt);
      for (int y = std::max(top, 0); y < std::min(top + patch_px_, side_px_); ++y) {
        for (int x = std::max(left, 0); x < std::min(left + patch_px_, side_px_); ++x) {
          image_[std::size_t{1} * y * side_px_ + x] -= placed.truth.contrast * patch_[(y - top) * patch_px_ + x - left];
        }
      }
    }
    return image_;
  }

  /// Over a particle's box, in all its tilts.
  double signal_variance(const Series& series) {
    double squares = 0;
    for (const Tilt& tilt : series.tilts) {
      draw_patch(series.particles.front(), tilt);
      squares = std::inner_product(patch_.begin(), patch_.end(), patch_.begin(), squares);
    }
    return squares / simulation_.tilts / simulation_.box_px / simulation_.box_px;
  }

 private:
  Optics patch_optics() const {
    Optics optics = simulated_optics(simulation_);
    optics.box_px = patch_px_;
    return optics;
  }

  /// Returns the patch's first column and row in the image.
  std::array<int, 2> draw_patch(const Placed& placed, const Tilt& tilt) {
    const Vector3 seen = multiply(tilt.matrix, placed.position_px);
    const double x = seen[0] + tilt.shift_px[0];
    const double y = seen[1] + tilt.shift_px[1];
    Particle particle{.angles = euler_angles(multiply(tilt.matrix, euler_matrix(placed.truth.particle.angles))),
                      .shift_x_px = static_cast<float>(std::round(x) - x),
                      .shift_y_px = static_cast<float>(std::round(y) - y),
                      .ctf = tilt.ctf,
                      .dose_per_angstrom2 = tilt.dose};
    const auto defocus_angstrom = static_cast<float>(kHand * simulation_.pixel_angstrom * seen[2]);
    particle.ctf.defocus_u_angstrom += defocus_angstrom;
    particle.ctf.defocus_v_angstrom += defocus_angstrom;
    projector_.project(particle, patch_);
    const int origin = side_px_ / 2 - patch_px_ / 2;
    return {origin + static_cast<int>(std::lround(x)), origin + static_cast<int>(std::lround(y))};
  }

  const Simulation& simulation_;
  int side_px_;
  int patch_px_;
  Projector projector_;
  std::vector<float> patch_;
  std::vector<float> image_;
};

void write_images(const Simulation& simulation, const Phantom& phantom, const Project& project,
                  std::vector<io::StagedFile>& files, const std::function<void()>& poll) {
  std::vector<std::unique_ptr<Camera>> cameras(std::min(simulation.threads, simulation.tilts));
  for (auto& camera : cameras) camera = std::make_unique<Camera>(simulation, phantom, project.side_px());
  const double variance = simulation.snr > 0 ? cameras[0]->signal_variance(project.series()[0]) / simulation.snr : 0;
  std::uint32_t images_before = 0;
  for (const Series& series : project.series()) {
    io::StagedFile& file = files.emplace_back(simulation.prefix + Project::ending(series, "mrcs"));
    file.reserve(io::kMrcHeaderBytes + simulation.tilts * project.image_bytes());
    io::write_mrc_stack_header(file, project.side_px(), simulation.tilts, simulation.pixel_angstrom,
                               project.pixel_type());
    parallel_for(simulation.tilts, static_cast<int>(cameras.size()), [&](int tilt, int worker) {
      if (poll) poll();
      const std::span<float> image = cameras[worker]->take(series, series.tilts[tilt]);
      if (variance > 0) {
        std::mt19937_64 random = random_stream(simulation.seed, Stream::noise, images_before + tilt);
        boost::random::normal_distribution<float> noise(0, static_cast<float>(std::sqrt(variance)));
        if (simulation.realistic) {
          add_coloured_noise(image, project.side_px(), noise.sigma(), random);
        } else {
          for (float& pixel : image) pixel += noise(random);
        }
      }
      io::write_pixels(file, io::kMrcHeaderBytes + tilt * project.image_bytes(), image, project.pixel_type());
    });
    file.close();
    images_before += simulation.tilts;
  }
}

}  // namespace

void simulate_tilt_series(const Simulation& simulation, const Phantom& phantom, std::ostream& out,
                          const std::function<void()>& poll) {
  const Project project(simulation);
  constexpr int kMostSidePx = 16384;
  if (project.side_px() > kMostSidePx) {
    throw UsageError(fmt::format("the tilt images would be {} pixels wide, and the limit is {}: raise --stacks",
                                 project.side_px(), kMostSidePx));
  }
  std::vector<io::StagedFile> files;
  const auto write_text = [&](const std::string& ending, const std::string& text) {
    files.emplace_back(simulation.prefix + ending).append(text);
    files.back().close();
  };
  write_text("_optimisation_set.star", project.set_text());
  write_text("_particles.star", project.particles_text());
  write_text("_tomograms.star", project.tomograms_text());
  for (const Series& series : project.series()) write_text(Project::ending(series, "star"), project.tilts_text(series));
  files.push_back(write_truth(simulation, phantom, project.image_bytes() * simulation.tilts * simulation.stacks));
  const std::string truth = files.back().path();
  write_images(simulation, phantom, project, files, poll);
  io::commit_all(files);
  out << fmt::format(
      "project: {0}_optimisation_set.star ({1} particles of box {2}, {3} Å pixels)\n"
      "images: {0}_TS_*.mrcs ({4} series of {5} tilts, {6} x {6} pixels)\ntrue volume: {7}\n",
      simulation.prefix, simulation.count, simulation.box_px, simulation.pixel_angstrom, simulation.stacks,
      simulation.tilts, project.side_px(), truth);
}

}  // namespace recfourier::tools

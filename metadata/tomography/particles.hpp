#pragma once

// A project's table of particles.

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "metadata/reading/readers.hpp"
#include "metadata/tomography/tomograms.hpp"

namespace recfourier::metadata::tomography {

/// A particle in its tomogram.
struct Site {
  const Series* series = nullptr;  ///< Null for a row that was not read.
  Vector3 position_px{};           ///< Of the map's centre, from the tomogram's corner.
  Matrix3 pose{};                  ///< From the map's axes to the tomogram's.
  double largest_angle_deg = 0;    ///< Of its row, as the table states them.
  // With 2-D stacks:
  Vector3 origin_px{};  ///< From the map's centre to the stack's, in the stack's pixels and the tomogram's axes.
  std::vector<bool> visible{};  ///< By tilt.
  // With tilt images:
  std::vector<std::array<float, 3>> trajectory_px{};  ///< By tilt, or empty.

  /// The image of a visible tilt in a stack of `count`. Warp up to 2.0.0dev39 keeps the invisible tilts too.
  std::uint32_t slice(std::uint32_t tilt, std::uint32_t count) const {
    if (count == visible.size()) return tilt;
    return static_cast<std::uint32_t>(std::count(visible.begin(), visible.begin() + tilt, true));
  }
};

/// The squares that are cut out of tilt images.
struct CutSize {
  int map_box = 0;
  double bin = 1;
};

class ParticleTable {
 public:
  /// Reads the general and optics blocks, and chooses the images. The arguments must outlive it.
  ParticleTable(SetBuilder& builder, const StarFile& file, const Tomograms& tomograms);

  const Block& block() const { return block_; }
  /// Nothing if the images are the particles' own 2-D stacks.
  const std::optional<CutSize>& cut_size() const { return cut_size_; }
  bool has_subtomograms() const { return has_subtomograms_; }
  /// The map's, as far as the table or the options say, or 0.
  int map_box() const;
  /// Rows whose flags call no tilt visible. They are not among the set's.
  std::size_t invisible_count() const { return invisible_count_; }

  /// Gives the builder a row for each particle, which looks like the particle in its first tilt. Returns the sites, by
  /// row. Groups of cut-out particles have no box yet.
  std::vector<Site> read_rows();

 private:
  struct OpticsRow {
    Optics optics;  ///< The pixel size and the box are those of the extracted particles, or 0.
    double tilt_pixel_angstrom = 0;
    double bin = 0;
    std::size_t row = 0;
  };
  struct Columns;

  void read_optics();
  bool has_stacks() const;
  void choose_images();
  void check_stacks() const;
  std::string missing_size(const Columns& columns, const Series& series) const;
  Group make_group(const Columns& columns, Record& record, const Series& series) const;
  void read_site(const Columns& columns, Record& record, const Group& group, Site& site);
  bool read_row(const Columns& columns, int worker, Record& record, Row& row, Site& site);

  SetBuilder& builder_;
  const StarFile& file_;
  const Tomograms& tomograms_;
  const Block& block_;
  const Block* optics_block_ = nullptr;
  std::map<double, OpticsRow> optics_;
  bool has_subtomograms_ = false;
  bool from_relion4_ = false;
  std::string reprojected_row_;  ///< The place of an optics row whose images are reprojected tomograms.
  std::optional<CutSize> cut_size_;
  std::atomic<std::size_t> invisible_count_ = 0;
  std::atomic<bool> moved_by_one_pixel_ = false;
  std::atomic<bool> moved_by_half_a_pixel_ = false;
  std::atomic<bool> has_pixel_origins_ = false;
};

/// Sets the sites' trajectories, or gives the builder problems.
void read_trajectories(SetBuilder& builder, const std::string& path, const StarFile& particle_file,
                       const Block& particles, std::vector<Site>& sites);

/// Replaces each of the set's rows by one for every tilt that shows it, in the order in which they are best read.
void expand_tilts(SetBuilder& builder, Tomograms& tomograms, const ParticleTable& table,
                  const std::vector<Site>& sites);

}  // namespace recfourier::metadata::tomography

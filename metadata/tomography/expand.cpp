#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "metadata/tomography/checks/geometry.hpp"
#include "metadata/tomography/particles.hpp"
#include "metadata/tomography/tilt_limits.hpp"
#include "metadata/tomography/warp/hand.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::metadata::tomography {
namespace {

/// One particle in one tilt.
struct View {
  std::uint32_t particle;  ///< Its position among the set's rows before they are replaced.
  std::uint32_t tilt;
};

Vector2 centre_px(const Site& site, std::size_t tilt) {
  Vector3 position = site.position_px;
  for (std::size_t axis = 0; axis < 3 && !site.trajectory_px.empty(); ++axis) {
    position[axis] += site.trajectory_px[tilt][axis];
  }
  return site.series->project_px(site.series->tilts[tilt], position);
}

class Expansion {
 public:
  Expansion(SetBuilder& builder, const std::vector<Site>& sites, bool cuts_out)
      : builder_(builder), set_(builder.set), sites_(sites), cuts_out_(cuts_out), shown_(set_.rows.size()) {}

  /// Finds the tilts of each particle, and counts those that it leaves.
  void survey(TiltCounts& counts) {
    in_parallel(shown_.size(), [&](std::size_t particle) { shown_[particle] = tilts_that_show(particle); });
    for (std::uint32_t particle = 0; particle < shown_.size(); ++particle) {
      std::vector<bool>& shown = shown_[particle];
      if (!cuts_out_) check_depth(particle);
      const auto count = static_cast<std::size_t>(std::ranges::count(shown, true));
      if (count > 0 && count < shown.size()) ++counts.leaving_particles;
      std::size_t left_out = 0;
      for (std::size_t i = 0; i < shown.size(); ++i) {
        const Tilt& tilt = site(particle).series->tilts[i];
        if (!shown[i] || within_limits(builder_.options.tilts, tilt.angle_deg(), tilt.dose_per_angstrom2)) continue;
        shown[i] = false;
        ++left_out;
      }
      counts.limited_images += left_out;
      if (left_out == count) unseen_.push_back(particle);
    }
  }

  const std::vector<std::uint32_t>& unseen() const { return unseen_; }

  void replace_rows() {
    const std::vector<View> views = cuts_out_ ? views_by_tilt() : views_by_stack();
    if (views.size() > kMaxRows) {
      throw Error(fmt::format("{} has {} images, and the limit is {}", set_.table, views.size(), kMaxRows));
    }
    std::vector<Particle> particles(views.size());
    std::vector<io::ImageRef> images(views.size());
    std::vector<RowInfo> rows(views.size());
    in_parallel(views.size(), [&](std::size_t id) {
      const View view = views[id];
      const Site& own = site(view.particle);
      Particle& particle = particles[id] = set_.particles[view.particle];
      particle.id = static_cast<std::uint32_t>(id);
      own.series->view(own.series->tilts[view.tilt], own.position_px, own.pose, particle);
      rows[id] = set_.rows[view.particle];
      images[id] = cuts_out_ ? place_in_tilt(view, particle, rows[id]) : place_in_stack(view, particle);
    });
    set_.particles = std::move(particles);
    set_.images = std::move(images);
    set_.rows = std::move(rows);
  }

 private:
  const Site& site(std::size_t particle) const { return sites_[set_.rows[particle].row - 1]; }
  const io::Stack& stack(std::size_t particle) const { return set_.stacks[set_.images[particle].stack]; }

  template <class Task>
  void in_parallel(std::size_t count, const Task& task) const {
    constexpr std::size_t kRun = 256;
    parallel_for(static_cast<int>((count + kRun - 1) / kRun), builder_.threads(), [&](int run, int /*worker*/) {
      for (std::size_t i = run * kRun; i < std::min(count, (run + 1) * kRun); ++i) task(i);
    });
  }

  /// A tilt image shows a particle if the whole square lies inside it.
  std::vector<bool> tilts_that_show(std::size_t particle) const {
    const Site& own = site(particle);
    if (!cuts_out_) return own.visible;
    const double half_px = set_.optics[set_.particles[particle].optics].box_px / 2.0;
    std::vector<bool> shown(own.series->tilts.size());
    for (std::size_t tilt = 0; tilt < shown.size(); ++tilt) {
      const auto [x, y] = centre_px(own, tilt);
      const auto [width, height] = own.series->tilts[tilt].image_px;
      shown[tilt] = x > half_px && x < width - half_px && y > half_px && y < height - half_px;
    }
    return shown;
  }

  void check_depth(std::size_t particle) {
    const Site& own = site(particle);
    const auto visible = static_cast<std::size_t>(std::ranges::count(own.visible, true));
    const std::size_t depth = stack(particle).count;
    if (depth == visible || depth == own.visible.size()) return;
    builder_.row_problem(
        set_.rows[particle],
        fmt::format("{} holds {} images, and the particle is visible in {} of the {} tilts of {}", stack(particle).path,
                    depth, visible, own.visible.size(), quote(own.series->name)));
  }

  std::size_t view_count() const {
    std::size_t count = 0;
    for (const std::vector<bool>& shown : shown_) count += std::ranges::count(shown, true);
    return count;
  }

  std::vector<View> views_by_stack() const {
    std::vector<std::uint32_t> order(shown_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::uint32_t particle) { return set_.images[particle].stack; });
    std::vector<View> views;
    views.reserve(view_count());
    for (const std::uint32_t particle : order) {
      for (std::uint32_t tilt = 0; tilt < shown_[particle].size(); ++tilt) {
        if (shown_[particle][tilt]) views.push_back({particle, tilt});
      }
    }
    return views;
  }

  std::vector<View> views_by_tilt() const {
    std::map<const Series*, std::vector<std::uint32_t>> particles_of;
    for (std::uint32_t particle = 0; particle < shown_.size(); ++particle) {
      particles_of[site(particle).series].push_back(particle);
    }
    std::multimap<io::ImageRef, std::pair<const std::vector<std::uint32_t>*, std::uint32_t>> tilts;
    for (const auto& [series, particles] : particles_of) {
      for (std::uint32_t tilt = 0; tilt < series->tilts.size(); ++tilt) {
        tilts.emplace(series->tilts[tilt].image, std::pair(&particles, tilt));
      }
    }
    std::vector<View> views;
    views.reserve(view_count());
    for (const auto& [image, tilt] : tilts) {
      for (const std::uint32_t particle : *tilt.first) {
        if (shown_[particle][tilt.second]) views.push_back({particle, tilt.second});
      }
    }
    return views;
  }

  io::ImageRef place_in_tilt(View view, Particle& particle, RowInfo& row) const {
    const Site& own = site(view.particle);
    const auto [x, y] = centre_px(own, view.tilt);
    const int half_px = set_.optics[particle.optics].box_px / 2;
    row.corner_px = {static_cast<std::uint16_t>(std::lround(x) - half_px),
                     static_cast<std::uint16_t>(std::lround(y) - half_px)};
    particle.shift_x_px = static_cast<float>(std::round(x) - x);
    particle.shift_y_px = static_cast<float>(std::round(y) - y);
    particle.ctf.scale = -particle.ctf.scale;  // Protein is dark.
    return own.series->tilts[view.tilt].image;
  }

  io::ImageRef place_in_stack(View view, Particle& particle) const {
    const Site& own = site(view.particle);
    const Matrix3& matrix = own.series->tilts[view.tilt].matrix;
    particle.shift_x_px = static_cast<float>(dot(matrix[0], own.origin_px));
    particle.shift_y_px = static_cast<float>(dot(matrix[1], own.origin_px));
    return {set_.images[view.particle].stack, own.slice(view.tilt, stack(view.particle).count)};
  }

  SetBuilder& builder_;
  ProjectionSet& set_;
  const std::vector<Site>& sites_;
  bool cuts_out_;
  std::vector<std::vector<bool>> shown_;  ///< By particle and tilt.
  std::vector<std::uint32_t> unseen_;
};

}  // namespace

void expand_tilts(SetBuilder& builder, Tomograms& tomograms, const ParticleTable& table,
                  const std::vector<Site>& sites) {
  const bool cuts_out = table.cut_size().has_value();
  const std::size_t invisible_count = table.invisible_count();
  ProjectionSet& set = builder.set;
  Expansion expansion(builder, sites, cuts_out);
  expansion.survey(set.tilts);
  const std::vector<std::uint32_t>& unseen = expansion.unseen();
  check_positions(builder, sites, unseen);
  if (set.problem_count > 0) return;
  if (unseen.size() == set.rows.size()) {
    return builder.table_problem(set.tilts.limited_images > 0
                                     ? "--max_tilt or --max_dose leaves no tilt"
                                     : "no particle is in any tilt: check the coordinates, --particle_box and --bin");
  }
  if (const std::size_t count = unseen.size() + invisible_count; count > 0) {
    builder.warning(fmt::format("{} in no tilt, and left out{}",
                                count == 1 ? "1 particle is" : fmt::format("{} particles are", count),
                                invisible_count == 0 ? ": " + set.list_rows(unseen) : ""));
  }
  set.tilts.particles = set.rows.size() - unseen.size();
  if (builder.options.tilts.hand == 0) measure_warp_hands(builder, tomograms, sites);
  expansion.replace_rows();
}

}  // namespace recfourier::metadata::tomography

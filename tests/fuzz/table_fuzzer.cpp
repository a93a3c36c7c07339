// Any bytes as a table in any format: the reader must list problems, or give a set that is safe to reconstruct.

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "metadata/reading/readers.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {

// Linked in place of path_search.cpp, so that a made-up path reaches only the files that make_seeds.py wrote.
PathSearch::PathSearch(const std::string& /*table_path*/, std::string datadir) : datadir_(std::move(datadir)) {}

std::optional<PathSearch::Found> PathSearch::find(const std::string& name) const {
  for (const char* known : {"a.mrcs", "b.mrcs", "a.ctfparam", "a.mtf", "b.mtf"}) {
    if (name == known) return Found{datadir_ + "/" + name};
  }
  return std::nullopt;
}

std::string PathSearch::not_found(const std::string& what, const std::string& name) const { return what + name; }

namespace {

bool is_sound(const ProjectionSet& set) {
  bool sound = !set.particles.empty() && set.images.size() == set.particles.size();
  for (const Particle& p : set.particles) {
    const Optics& optics = set.optics.at(p.optics);
    const io::ImageRef image = set.images.at(p.id);
    const io::Stack& stack = set.stacks.at(image.stack);
    sound = sound && image.image < stack.count && optics.box_px == stack.box_px && optics.pixel_angstrom > 0 &&
            p.weight >= 0 && p.scale > 0;
    for (const float value : {p.angles.rot_deg, p.angles.tilt_deg, p.angles.psi_deg, p.shift_x_px, p.shift_y_px,
                              p.weight, p.ctf.defocus_u_angstrom, p.ctf.defocus_v_angstrom, p.ctf.defocus_angle_deg,
                              p.ctf.phase_shift_rad, p.ctf.bfactor_angstrom2, p.ctf.scale}) {
      sound = sound && std::isfinite(value);
    }
  }
  return sound;
}

}  // namespace
}  // namespace recfourier::metadata

/// The input is a byte of options, then the table.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace recfourier;
  using namespace recfourier::metadata;
  if (size == 0) return 0;
  const auto bit = [data](unsigned index) { return (data[0] >> index & 1U) != 0; };
  ReadOptions options{.datadir = "files", .use_weights = bit(2), .need_halves = bit(3), .need_classes = bit(3)};
  if (bit(0)) options.ctf = bit(1) ? CtfMode::divided : CtfMode::weighted;
  if (bit(4)) options.sampling_angstrom = 1.5;
  if (bit(5)) options.passthroughs = {"files/passthrough.cs"};

  ProjectionSet set;
  try {
    Source source(bit(6) ? "t.sel" : "t.star", std::string(data + 1, data + size));
    read_table(set, std::move(source), bit(7) ? "p.*" : "", options);
  } catch (const UsageError&) {
    return 0;
  }
  if (set.problem_count == 0 ? !is_sound(set) : problem_summary(set).empty()) std::abort();
  return 0;
}

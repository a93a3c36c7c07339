#include "engine/stored/fingerprint.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <map>

#include "recfourier/core/error.hpp"
#include "recfourier/engine/digest.hpp"

namespace recfourier::engine {
namespace {

constexpr std::size_t kMarksPerPair = 32;

// Stored files hold digests of these lists, so they cannot change. A new member of a struct joins the digest on its
// own, and only where it differs from its default.
std::array<float, 3> frozen(const EulerAngles& a) { return {a.rot_deg, a.tilt_deg, a.psi_deg}; }

std::array<float, 6> frozen(const ParticleCtf& c) {
  return {c.defocus_u_angstrom, c.defocus_v_angstrom, c.defocus_angle_deg,
          c.phase_shift_rad,    c.bfactor_angstrom2,  c.scale};
}

std::array<double, 11> frozen(const XmippCtfTerms& x) {
  return {x.gain,
          x.chromatic_aberration_mm,
          x.energy_loss_ev,
          x.lens_stability,
          x.convergence_cone_rad,
          x.longitudinal_displacement_angstrom,
          x.transversal_displacement_angstrom,
          x.envelope_r0,
          x.envelope_r1_angstrom,
          x.envelope_r2_angstrom2,
          x.phase_plate_radius_per_angstrom};
}
static_assert(sizeof(MtfPoint) == 2 * sizeof(double), "an MTF curve enters digests as it lies in memory");

Digest pose_digest(const Particle& particle) {
  return Digest().add(frozen(particle.angles), particle.shift_x_px, particle.shift_y_px);
}

}  // namespace

std::uint64_t table_digest(const Plan& plan, const Job& job) {
  Digest digest;
  for (const Optics& group : plan.optics()) {
    digest.add(group.box_px, group.pixel_angstrom, group.voltage_kv, group.spherical_aberration_mm,
               group.amplitude_contrast, group.premultiplied, group.magnification, group.beam_tilt_mrad,
               frozen(group.xmipp));
    digest.add_all(group.odd_zernike_rad).add_all(group.even_zernike_rad).add_all(group.mtf);
  }
  for (const Particle& p : job.particles) {
    digest.add(frozen(p.angles), p.shift_x_px, p.shift_y_px, p.scale, p.weight, frozen(p.ctf), p.optics, p.sum);
    if (p.dose_per_angstrom2 != Particle{}.dose_per_angstrom2) digest.add(p.dose_per_angstrom2);
    if (const auto place = job.cut_outs.place ? job.cut_outs.place(p) : std::nullopt)
      digest.add(place->x_px, place->y_px);
  }
  return digest.add_all(job.layout.classes).add(job.layout.halves).value();
}

std::uint64_t stacks_digest(const Job& job) {
  Digest digest;
  std::string file;
  for (const Particle& particle : job.particles) {
    const ImageLocation image = job.locate(particle);
    if (image.file != file) {
      file = image.file;
      struct stat status {};
      if (stat(file.c_str(), &status) != 0) throw Error(fmt::format("{}: {}", file, std::strerror(errno)));
      digest.add(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    }
    digest.add(image.index);
  }
  return digest.value();
}

std::vector<std::vector<std::int64_t>> particle_marks(const Plan& plan, const Job& job) {
  std::vector<std::map<std::uint64_t, const Particle*>> chosen(job.layout.classes.size() * job.layout.halves);
  for (const Particle& particle : job.particles) {
    auto& lowest = chosen.at(particle.sum);
    const std::uint64_t key = pose_digest(particle).value();
    if (lowest.size() == kMarksPerPair && key >= lowest.rbegin()->first) continue;
    lowest.emplace(key, &particle);
    if (lowest.size() > kMarksPerPair) lowest.erase(std::prev(lowest.end()));
  }

  std::vector<std::vector<std::int64_t>> marks;
  std::vector<std::byte> pixels;
  for (const auto& lowest : chosen) {
    marks.emplace_back();
    for (const auto& [key, particle] : lowest) {
      const int box = plan.optics().at(particle->optics).box_px;
      pixels.resize(bytes_per_pixel(job.format_of(*particle).type) * box * box);
      job.read({particle, 1}, pixels.data());
      marks.back().push_back(static_cast<std::int64_t>(pose_digest(*particle).add_all(pixels).value()));
    }
  }
  return marks;
}

}  // namespace recfourier::engine

#include "plugin/python/audit.hpp"

#include <nanobind/stl/optional.h>

#include "plugin/python/relay.hpp"
#include "recfourier/plugin/audit.hpp"

namespace recfourier::python {

namespace nb = nanobind;

nb::object audit_members(const Result& result) {
  if (!result.audit) return nb::none();
  nb::list micrographs;
  for (const analysis::MicrographFit& fit : result.audit->micrographs) {
    micrographs.append(nb::make_tuple(to_text(fit.name), to_text(fit.verdict), fit.particles, fit.scale,
                                      fit.coarse_scale, fit.fine_scale, fit.noise, fit.ice_ring,
                                      fit.ice_ring_angstrom));
  }
  const std::vector<analysis::ParticleFit>& particles = result.audit->particles;
  static_assert(sizeof(analysis::ParticleFit) == 16, "_audit.py has its layout");
  return nb::make_tuple(nb::bytes(particles.data(), particles.size() * sizeof(analysis::ParticleFit)), micrographs);
}

}  // namespace recfourier::python

#include "plugin/python/comparing.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <new>

#include "plugin/compare/comparison.hpp"
#include "plugin/python/arrays.hpp"
#include "plugin/python/relay.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

std::string to_name(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// `given` is a file's name, a Cube, or None.
GivenMap to_map(nb::handle given, const char* name_of_array, double voxel_angstrom) {
  if (given.is_none()) return {};
  if (nb::isinstance<nb::bytes>(given)) return {to_name(nb::borrow<nb::bytes>(given))};
  return {name_of_array, to_volume(nb::cast<Cube>(given), voxel_angstrom)};
}

void construct(Comparison* self, const Options& options, nb::handle map, nb::handle reference, nb::handle mask,
               bool makes_difference, const nb::bytes& difference_file, nb::handle listener) {
  const double voxel_angstrom = options.sampling_angstrom.value_or(0);
  MapsToCompare given{to_map(map, "<map>", voxel_angstrom),
                      to_map(reference, "<reference>", voxel_angstrom),
                      to_map(mask, "<mask>", 0),
                      makes_difference,
                      to_name(difference_file),
                      thread_count(options)};
  Comparison made;
  run_apart(listener, [&](Observer& observer) {
    made = compare_maps(std::move(given));
    for (const std::string& remark : made.remarks) observer.notice(remark);
  });
  new (self) Comparison(std::move(made));
}

/// Those of the package's Comparison.
nb::dict members_of(Comparison& comparison) {
  const auto angstrom = [](const std::optional<Resolution>& found) {
    return found && std::isfinite(found->angstrom) ? std::optional(found->angstrom) : std::nullopt;
  };
  nb::dict members;
  members["error"] = comparison.error.relative;
  members["fitted_error"] = comparison.error.fitted;
  members["scale"] = comparison.error.scale;
  members["offset"] = comparison.error.offset;
  members["resolution_05"] = angstrom(resolution_at(comparison.curve, 0.5));
  members["resolution_0143"] = angstrom(resolution_at(comparison.curve));
  members["corrected_resolution"] = angstrom(comparison.corrected);
  members["fsc"] = comparison.curve.correlation;
  members["frequency_step"] = comparison.curve.frequency_per_angstrom(1);
  members["difference"] =
      comparison.difference ? nb::cast(view_of(comparison.difference->volume, nb::find(comparison))) : nb::none();
  return members;
}

}  // namespace

void bind_comparison(nb::module_& module) {
  nb::class_<Comparison>(module, "Comparison")
      .def("__init__", construct, "options"_a, "map"_a, "reference"_a, "mask"_a.none(), "makes_difference"_a,
           "difference_file"_a, "listener"_a)
      .def("members", members_of);
}

}  // namespace recfourier::python

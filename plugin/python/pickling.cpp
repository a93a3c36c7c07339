#include "plugin/python/pickling.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <optional>

#include "recfourier/plugin/audit.hpp"
#include "recfourier/plugin/option_table.hpp"

namespace {

using Json = nlohmann::json;
constexpr int kFormatVersion = 4;

/// For std::optional and std::shared_ptr.
template <class Holder, class Value>
struct NullableSerializer {
  static void to_json(Json& json, const Holder& holder) { json = holder ? Json(*holder) : Json(); }
  static void from_json(const Json& json, Holder& holder) {
    if (json.is_null()) return holder.reset();
    if constexpr (std::is_same_v<Holder, std::optional<Value>>) {
      json.get_to(holder.emplace());
    } else {
      json.get_to(*(holder = std::make_shared<Value>()));
    }
  }
};

}  // namespace

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> : NullableSerializer<std::optional<Value>, Value> {};
template <class Value>
struct nlohmann::adl_serializer<std::shared_ptr<Value>> : NullableSerializer<std::shared_ptr<Value>, Value> {};

template <>
struct nlohmann::adl_serializer<recfourier::Volume> {
  static void to_json(Json& json, const recfourier::Volume& volume) { json = {volume.box, volume.voxel_angstrom}; }
  static void from_json(const Json& json, recfourier::Volume& volume) {
    if (json.at(0) != 0) volume = recfourier::Volume(json.at(0).get<int>(), json.at(1).get<double>());
  }
};

namespace recfourier {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resolution, angstrom, crossed, cut_short)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShellRange, first, last)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MapPlacement, origin_angstrom, start_voxels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Convergence, steps, residual)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageTime, name, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Argument, name, values)

namespace analysis {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FscCurves, unmasked, masked, randomized, corrected, randomized_from_shell, uses_mask,
                                   shells)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Line, slope, intercept, correlation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Guinier, original, without_mtf, weighted, sharpened, fit, first_fitted_shell,
                                   last_fitted_shell)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cone, axis, crossing_shell)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LocalSpread, finest, median, coarsest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResLogPoint, particles, resolution_angstrom)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResLog, points, fit, b_factor_angstrom_sq)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Findings, box, voxel_angstrom, fsc, resolution, unmasked_resolution, mask_share,
                                   guinier, b_factor_angstrom_sq, cones, cfar, scf, local_resolution, reslog, warnings,
                                   notices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Validation, findings, mask, sharpened, local_resolution, locally_filtered)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ParticleFit, row, scale, scale_error, noise)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MicrographFit, name, particles, scale, coarse_scale, fine_scale, noise, ice_ring,
                                   ice_ring_angstrom, verdict)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AuditFindings, particles, micrographs, of_tilt_series, first_fine_angstrom,
                                   finest_angstrom)
}  // namespace analysis

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reconstruction, class_number, images, half_images, map, halves, fsc,
                                   resolution_angstrom, independent_halves, convergence, half_convergence, validation,
                                   faces, last_shell, mask_is_moved, placement)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Result, table_rows, input_files, classes, notices, timings, backend_timings,
                                   warnings)

namespace python {
namespace {

/// Gives a class of an earlier version the members that came later.
void add_later_members(Json& maps, int version) {
  Json& validation = maps.at("validation");
  if (version < 4 && !validation.is_null()) validation["locally_filtered"] = Volume();
  if (version >= 3) return;
  maps.update({{"last_shell", kEveryShell}, {"mask_is_moved", false}, {"placement", MapPlacement{}}});
  if (validation.is_null()) return;
  Json& findings = validation.at("findings");
  findings.at("fsc")["shells"] = ShellRange{};
  for (const char* key : {"resolution", "unmasked_resolution"}) {
    if (!findings.at(key).is_null()) findings[key]["cut_short"] = false;
  }
}

}  // namespace

// CBOR keeps infinities, and file names that are not UTF-8.
std::vector<std::uint8_t> describe_result(const Result& result) {
  return Json::to_cbor(
      {{"format_version", kFormatVersion},
       {"result", result},
       {"audit", result.audit ? Json(static_cast<const analysis::AuditFindings&>(*result.audit)) : Json()},
       {"arguments", to_arguments(result.options)},
       {"input", std::vector<std::string>(result.options.input)},
       {"given_halves", result.options.given_halves}});
}

Result described_result(std::span<const std::uint8_t> description) {
  try {
    Json json = Json::from_cbor(description.begin(), description.end());
    const int version = json.at("format_version");
    if (version > kFormatVersion) throw Error("this Result was pickled by a later release");
    for (Json& maps : json.at("result").at("classes")) add_later_members(maps, version);
    Result result;
    json.at("result").get_to(result);
    if (const Json& audit = json["audit"]; !audit.is_null()) {
      result.audit = std::make_shared<const Audit>(Audit{audit.get<analysis::AuditFindings>()});
    }
    result.options = make_options(json.at("arguments").get<std::vector<Argument>>());
    if (const Json& input = json.at("input"); input.is_array()) {
      result.options.input = input.get<std::vector<std::string>>();
    } else if (result.options.input.empty()) {  // Version 1 has one name.
      result.options.input = input.get<std::string>();
    }
    if (result.options.ctf == CtfMode::from_table) result.options.ctf = CtfMode::none;
    json.at("given_halves").get_to(result.options.given_halves);
    if (!result.options.given_halves.empty()) result.options.refine_steps = 0;  // No solver made their mean.
    return result;
  } catch (const Json::exception& error) {
    throw Error(fmt::format("a pickled Result is damaged: {}", error.what()));
  }
}

std::vector<Volume*> volumes_of(Result& result) {
  std::vector<Volume*> volumes;
  for (Reconstruction& maps : result.classes) {
    volumes.push_back(&maps.map);
    for (Volume& half : maps.halves) volumes.push_back(&half);
    if (!maps.validation) continue;
    volumes.insert(volumes.end(), {&maps.validation->mask, &maps.validation->sharpened,
                                   &maps.validation->local_resolution, &maps.validation->locally_filtered});
  }
  std::erase_if(volumes, [](const Volume* volume) { return volume->box == 0; });
  return volumes;
}

}  // namespace python
}  // namespace recfourier

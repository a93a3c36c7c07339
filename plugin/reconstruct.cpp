#include "recfourier/plugin/reconstruct.hpp"

#include <fmt/core.h>

#include "plugin/audit/tables.hpp"
#include "plugin/pipeline/input/half_map_source.hpp"
#include "plugin/pipeline/output/outputs.hpp"
#include "plugin/pipeline/pipeline.hpp"
#include "recfourier/engine/memory_plan.hpp"
#include "recfourier/gpu/gpu_backend.hpp"
#include "recfourier/plugin/audit.hpp"

namespace recfourier {
namespace {

/// A login node has no driver, but it can show whether a job would find cuFFT.
std::string cufft_outlook() {
  try {
    return fmt::format("cuFFT: {}\n", gpu::cufft_file());
  } catch (const Error& error) {
    return fmt::format("With a driver there would be another obstacle: {}\n", error.what());
  }
}

}  // namespace

Result reconstruct(const Options& options, Observer& observer) {
  engine::Ranks alone;
  return run_pipeline({.options = options, .write_files = false, .keep_maps = true}, observer, alone).result;
}

Result reconstruct(const Options& options) {
  Observer silent;
  return reconstruct(options, silent);
}

Result validate_half_maps(const std::string& half1, const std::string& half2, const Options& options,
                          Observer& observer) {
  Request request{.options = options, .write_files = false, .keep_maps = true};
  request.options.given_halves = {half1, half2};
  return validate_given_halves(request, observer).result;
}

Result validate_half_maps(const std::string& half1, const std::string& half2, const Options& options) {
  Observer silent;
  return validate_half_maps(half1, half2, options, silent);
}

Result validate_half_maps(Volume half1, Volume half2, const Options& options, Observer& observer) {
  return validate_halves_in_memory({.options = options, .write_files = false, .keep_maps = true}, std::move(half1),
                                   std::move(half2), observer)
      .result;
}

std::vector<std::string> save(const Result& result, const std::string& path) {
  if (result.classes.empty()) throw Error("the result holds no map to save");
  Result header;
  header.table_rows = result.table_rows;
  header.warnings = result.warnings;
  header.options = normalized(result.options);
  header.options.output = path;
  header.options.save_table.clear();
  header.options.save_sums.clear();
  header.options.checkpoint.clear();

  std::vector<int> classes;
  classes.reserve(result.classes.size());
  for (const Reconstruction& maps : result.classes) classes.push_back(maps.class_number);
  const std::string_view extension = result.audit && result.audit->table ? result.audit->table->extension() : "star";
  check_outputs(planned_outputs(header.options, classes, extension), result.input_files, result.map().box);

  Outputs outputs(header);
  for (const Reconstruction& maps : result.classes) {
    outputs.write_halves(maps);
    outputs.write_map(maps);
    outputs.wait();
  }
  if (result.audit) outputs.write_audit(*result.audit);
  return outputs.commit(outputs.stale(result.input_files).own);
}

std::vector<std::string> run(const Options& options, Observer& observer) {
  engine::Ranks alone;
  Product product = run_pipeline({.options = options}, observer, alone);
  tell_ending(product, observer);
  return std::move(product.files);
}

std::string describe_devices() {
  const gpu::Diagnosis diagnosis = gpu::diagnose();
  std::string text;
  if (diagnosis.cause != gpu::Cause::none) {
    text = fmt::format("No usable GPU: {}. {}\n", diagnosis.problem, gpu::kWhereToLook);
  }
  if (diagnosis.cause == gpu::Cause::no_driver) text += cufft_outlook();
  for (const gpu::DeviceInfo& device : diagnosis.devices) {
    text += fmt::format("GPU {}: {}, compute capability {}.{}, {}\n", device.index, device.name,
                        device.compute_capability / 10, device.compute_capability % 10,
                        engine::format_bytes(device.total_bytes));
  }
  return diagnosis.versions.empty() ? text : text + diagnosis.versions + "\n";
}

std::string_view version() { return RECFOURIER_VERSION; }

}  // namespace recfourier

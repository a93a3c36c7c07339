#include "recfourier/analysis/deposition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "recfourier/io/volume_file.hpp"

namespace recfourier::analysis {
namespace {

using Json = nlohmann::ordered_json;

// By these, later runs know the files for ours. RELION's own begin with its name.
constexpr std::string_view kXmlMark = " FSC, by reconstruct-fourier\"";
constexpr std::string_view kStarStart = "\n# version 30001\n\ndata_general\n\n";

struct Column {
  std::string_view label;
  std::function<double(int shell)> value;
};

std::string star_loop(std::string_view block, const std::vector<Column>& columns, int shells) {
  std::string text = fmt::format("\n# version 30001\n\ndata_{}\n\nloop_\n", block);
  for (std::size_t i = 0; i < columns.size(); ++i) text += fmt::format("_rln{} #{}\n", columns[i].label, i + 1);
  for (int shell = 0; shell < shells; ++shell) {
    for (const Column& column : columns) text += fmt::format(" {:14.8g}", column.value(shell));
    text += '\n';
  }
  return text;
}

/// RELION tells a map's format by its extension, or by a suffix.
std::string star_name(std::string name) {
  const std::optional<io::VolumeName> parsed = io::parse_volume_name(name);
  if (parsed && parsed->format == io::FileFormat::mrc && !name.ends_with(".mrc") && !name.ends_with(":mrc")) {
    name += ":mrc";
  }
  return star_value(std::move(name));
}

std::string fsc_loop(const Findings& findings, double solvent_factor) {
  const FscCurves& fsc = findings.fsc;
  const auto of = [](const std::vector<double>& curve) {
    return [&curve](int shell) { return curve.empty() ? 0 : curve[shell]; };
  };
  return star_loop(
      "fsc",
      {{"SpectralIndex", [](int shell) { return shell; }},
       {"Resolution", [&](int shell) { return findings.frequency_per_angstrom(shell); }},
       {"AngstromResolution", [&](int shell) { return shell == 0 ? 999 : 1 / findings.frequency_per_angstrom(shell); }},
       {"FourierShellCorrelationCorrected", of(fsc.corrected)},
       {"FourierShellCorrelationParticleMaskFraction",
        [&](int shell) {
          return solvent_factor * fsc.unmasked[shell] / (1 + (solvent_factor - 1) * fsc.unmasked[shell]);
        }},
       {"FourierShellCorrelationUnmaskedMaps", of(fsc.unmasked)},
       {"FourierShellCorrelationMaskedMaps", of(fsc.masked)},
       {"CorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps", of(fsc.randomized)}},
      static_cast<int>(fsc.corrected.size()));
}

std::string guinier_loop(const Findings& findings) {
  const Guinier& guinier = findings.guinier;
  const auto log_of = [](const std::vector<double>& amplitudes) {
    return [&amplitudes](int shell) { return amplitudes[shell] > 0 ? std::log(amplitudes[shell]) : -99; };
  };
  std::vector<Column> columns{
      {"ResolutionSquared", [&](int shell) { return std::pow(findings.frequency_per_angstrom(shell), 2); }},
      {"LogAmplitudesOriginal", log_of(guinier.original)}};
  if (!guinier.without_mtf.empty()) columns.push_back({"LogAmplitudesMTFCorrected", log_of(guinier.without_mtf)});
  columns.push_back({"LogAmplitudesWeighted", log_of(guinier.weighted)});
  columns.push_back({"LogAmplitudesSharpened", log_of(guinier.sharpened)});
  if (guinier.fit) columns.push_back({"LogAmplitudesIntercept", [&](int /*shell*/) { return guinier.fit->intercept; }});
  return star_loop("guinier", columns, static_cast<int>(guinier.original.size()));
}

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }
Json or_null(const std::optional<Resolution>& resolution) { return resolution ? Json(resolution->angstrom) : Json(); }
Json or_null(const std::string& name) { return name.empty() ? Json() : Json(name); }

Json reslog_json(const ResLog& reslog) {
  Json points = Json::array();
  for (const ResLogPoint& point : reslog.points) {
    points.push_back({{"particles", point.particles}, {"resolution_angstrom", or_null(point.resolution_angstrom)}});
  }
  return {{"b_factor", or_null(reslog.b_factor_angstrom_sq)}, {"poses_reused", true}, {"points", points}};
}

}  // namespace

std::string star_value(std::string text) {
  // STAR has no escapes. A quote ends a value only before white space, and a value must not end its line.
  std::ranges::replace_if(
      text, [](char c) { return c == '\n' || c == '\r'; }, '?');
  const bool is_reserved = std::ranges::any_of(std::array{"_", ";", "$", "data_", "loop_"},
                                               [&](const char* start) { return text.starts_with(start); });
  if (!is_reserved && text.find_first_of(" \t\"'#") == std::string::npos) return text;
  const auto holds = [&](const std::string& part) { return text.find(part) != std::string::npos; };
  const std::string quote = !holds("\"") || holds("' ") || holds("'\t") ? "\"" : "'";
  for (const char* space : {" ", "\t"}) {
    while (holds(quote + space)) text[text.find(quote + space)] = '?';
  }
  return quote + text + quote;
}

std::string fsc_xml(const Findings& findings) {
  std::string text = fmt::format("<fsc title=\"{}{} xaxis=\"Resolution (A-1)\" yaxis=\"Correlation Coefficient\">\n",
                                 findings.fsc.uses_mask ? "Mask-corrected" : "Unmasked", kXmlMark);
  for (int shell = 0; shell < std::ssize(findings.fsc.corrected); ++shell) {
    text += fmt::format("  <coordinate>\n    <x>{:.8f}</x>\n    <y>{:.6f}</y>\n  </coordinate>\n",
                        findings.frequency_per_angstrom(shell), findings.fsc.corrected[shell]);
  }
  return text + "</fsc>\n";
}

std::string postprocess_star(const Findings& findings, const DepositionNames& names) {
  std::string text(kStarStart);
  const auto add = [&text](std::string_view label, const auto& value) {
    text += fmt::format("_rln{:<34} {}\n", label, value);
  };
  const auto add_number = [&](std::string_view label, double value) { add(label, fmt::format("{:.6f}", value)); };
  add_number("FinalResolution", 1 / findings.frequency_per_angstrom(findings.fsc.resolved_shell()));
  add_number("BfactorUsedForSharpening", findings.b_factor_angstrom_sq.value_or(0));
  add("UnfilteredMapHalf1", star_name(names.half1));
  add("UnfilteredMapHalf2", star_name(names.half2));
  add("MaskName", star_name(names.mask));
  // The volume of the sphere that RELION takes for a particle, over the mask's.
  const double solvent_factor = findings.mask_share > 0 ? 0.476 / findings.mask_share : 1;
  add_number("ParticleBoxFractionSolventMask", solvent_factor);
  if (findings.fsc.randomized_from_shell > 0) {
    add_number("RandomiseFrom", 1 / findings.frequency_per_angstrom(findings.fsc.randomized_from_shell));
  }
  if (const std::optional<Line>& fit = findings.guinier.fit) {
    add_number("FittedSlopeGuinierPlot", fit->slope);
    add_number("FittedInterceptGuinierPlot", fit->intercept);
    add_number("CorrelationFitGuinierPlot", fit->correlation * fit->correlation);
  }
  return text + "\n" + fsc_loop(findings, solvent_factor) + "\n" + guinier_loop(findings) + "\n";
}

std::string validation_json(const Findings& findings, const DepositionNames& names) {
  const std::optional<LocalSpread>& local = findings.local_resolution;
  const Json json{
      {"format_version", kValidationFormatVersion},
      {"resolution_angstrom", or_null(findings.resolution)},
      {"unmasked_resolution_angstrom", or_null(findings.unmasked_resolution)},
      {"b_factor", or_null(findings.b_factor_angstrom_sq)},
      {"cfar", or_null(findings.cfar)},
      {"scf", or_null(findings.scf)},
      {"masked", findings.fsc.uses_mask},
      {"at_sampling_limit", findings.resolution && !findings.resolution->crossed},
      {"box", findings.box},
      {"voxel_angstrom", findings.voxel_angstrom},
      {"local_resolution_angstrom",
       local ? Json{{"percentile_5", local->finest}, {"median", local->median}, {"percentile_95", local->coarsest}}
             : Json()},
      {"reslog", findings.reslog ? reslog_json(*findings.reslog) : Json()},
      {"warnings", findings.warnings},
      {"notices", findings.notices},
      {"files",
       {{"map", or_null(names.map)},
        {"half1", or_null(names.half1)},
        {"half2", or_null(names.half2)},
        {"mask", or_null(names.mask)},
        {"sharpened", or_null(names.sharpened)},
        {"local_resolution", or_null(names.local_resolution)},
        {"locally_filtered", or_null(names.locally_filtered)},
        {"fsc_xml", or_null(names.fsc_xml)},
        {"postprocess_star", or_null(names.postprocess_star)}}}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

bool is_own_fsc_xml(std::string_view text) {
  return text.substr(0, text.find('\n')).find(kXmlMark) != std::string_view::npos;
}

bool is_own_postprocess_star(std::string_view text) {
  return text.starts_with(kStarStart) && text.substr(kStarStart.size()).starts_with("_rlnFinalResolution");
}

std::optional<std::string> output_named_in_json(std::string_view text) {
  const Json json = Json::parse(text, nullptr, false);
  if (!json.contains("format_version") || !json.contains("cfar") || !json.contains("files")) return std::nullopt;
  const Json& files = json["files"];
  for (const char* key : {"map", "sharpened"}) {
    if (files.contains(key) && files[key].is_string()) return files[key].get<std::string>();
  }
  return "";
}

}  // namespace recfourier::analysis

#include "recfourier/analysis/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "analysis/report/audit_section.hpp"
#include "analysis/report/charts.hpp"
#include "analysis/report/colours.hpp"
#include "analysis/report/markup.hpp"
#include "analysis/report/pictures.hpp"

namespace recfourier::report {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --ink: #1b2430; --soft: #5a6675; --rule: #dfe4ea; --card: #fff; --page: #f3f5f8;
  --accent: #1f63a8; --mark: #b8430f; --second: #1d8a68; --third: #b0589f }
@media screen and (prefers-color-scheme: dark) {
  :root { --ink: #e4e9ef; --soft: #9aa7b6; --rule: #323c49; --card: #1a212b; --page: #10151c; --accent: #6fb2f2;
    --mark: #ffa36b; --second: #5fd0aa; --third: #e394d4 } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 24px; max-width: 1140px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; print-color-adjust: exact }
h1 { margin: 0; font-size: 26px }
h2 { margin: 0 0 10px; font-size: 18px }
h3 { margin: 14px 0 6px; font-size: 14px }
a { color: var(--accent) }
header p, figcaption, .note { margin: 3px 0 0; color: var(--soft); font-size: 13px }
section { margin-top: 16px; padding: 18px 20px; background: var(--card); border: 1px solid var(--rule);
  border-radius: 8px; break-inside: avoid }
.warnings { border-left: 4px solid var(--mark) }
.warnings h2 { color: var(--mark) }
.notices { border-left: 4px solid var(--soft) }
ul { margin: 0; padding-left: 20px }
.figures { display: flex; flex-wrap: wrap; gap: 8px 44px; margin: 0 }
.figures dt { color: var(--soft); font-size: 13px }
.figures dd { margin: 0; font-size: 21px; font-weight: 600 }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(340px, 100%), 1fr)); gap: 0 24px }
.pictures { display: grid; grid-template-columns: repeat(3, 1fr); gap: 6px }
.classes { display: grid; grid-template-columns: repeat(auto-fill, minmax(100px, 1fr)); gap: 10px 6px }
.classes img { margin-top: 3px }
figure { margin: 0; position: relative }
img { display: block; width: 100%; border-radius: 4px }
.scale { position: absolute; top: 3px; left: 5%; border-bottom: 3px solid #fff; color: #fff; font-size: 11px;
  white-space: nowrap; text-shadow: 0 0 3px #000 }
svg { display: block; width: 100%; max-width: 560px; font-size: 12px }
text { fill: var(--soft) }
.middle { text-anchor: middle }
.end { text-anchor: end }
.axis { stroke: var(--soft) }
.grid { stroke: var(--rule) }
.threshold { fill: none; stroke-width: 1.4; stroke: var(--mark); stroke-dasharray: 4 4 }
.curve { --line: var(--accent); fill: none; stroke: var(--line); stroke-width: 2.2; stroke-linejoin: round }
.faint { --line: var(--soft); stroke-width: 1.3 }
.second { --line: var(--second); stroke-width: 1.3 }
.third { --line: var(--third); stroke-width: 1.3 }
.point { fill: var(--accent) }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px; margin: 2px 0 0; font-size: 13px }
.legend i { display: inline-block; width: 16px; height: 3px; margin: 0 5px 3px 0; background: var(--line) }
.legend .ramp { width: 160px; height: 9px; margin: 0 8px }
.outline { position: absolute; top: 0; fill: none; stroke: #ffd23f; stroke-width: 1.3; stroke-linecap: round }
.outline path { vector-effect: non-scaling-stroke }
.mark { fill: var(--mark); font-weight: 600; font-size: 13px }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 4px 12px 4px 0; border-top: 1px solid var(--rule); text-align: left; vertical-align: top }
th { color: var(--soft); font-weight: 400; overflow-wrap: normal }
.poor td { color: var(--mark) }
.wide { overflow-x: auto }
.wide td { white-space: nowrap }
.examples { display: grid; grid-template-columns: repeat(6, 1fr); gap: 4px }
.examples img { margin-top: 4px }
.low { fill: var(--mark) }
.seconds { text-align: right; white-space: nowrap }
.bar { width: 40% }
.bar div { height: 10px; margin-top: 5px; border-radius: 2px; background: var(--accent) }
)";

/// The longest of 1, 2 or 5 times a power of ten within a third of the picture.
std::string scale_bar(double width_angstrom) {
  const double decade = std::pow(10, std::floor(std::log10(width_angstrom / 3)));
  double length = decade;
  for (const double factor : {2, 5}) {
    if (factor * decade <= width_angstrom / 3) length = factor * decade;
  }
  return fmt::format(R"(<span class="scale" style="width:{:.2f}%">{:g} Å</span>)", 100 * length / width_angstrom,
                     length);
}

constexpr std::array kPlanes{"x right, y up", "x right, z up", "y right, z up"};

std::string picture_row(std::string_view title, const std::array<std::string, 3>& pngs, const MapPictures& map,
                        const std::array<std::string, 3>& outlines = {}) {
  std::string figures;
  for (std::size_t i = 0; i < pngs.size(); ++i) {
    std::string overlay = i == 0 ? scale_bar(map.box * map.voxel_angstrom) : "";
    if (!outlines.at(i).empty()) {
      overlay += fmt::format(R"(<svg class="outline" viewBox="0 0 {0} {0}" aria-hidden="true"><path d="{1}"/></svg>)",
                             map.box, escaped(outlines.at(i)));
    }
    figures += fmt::format(
        R"(<figure><img alt="{0}: {1}" src="data:image/png;base64,{2}">{3}<figcaption>{1}</figcaption></figure>)",
        title, kPlanes.at(i), base64(pngs.at(i)), overlay);
  }
  return fmt::format(R"(<div class="pictures">{}</div>)", figures);
}

std::string resolution_text(const MapSection& map) {
  if (map.validation) {
    const analysis::Findings& findings = map.validation->findings;
    if (!findings.resolution) return "no resolution";
    return to_string(*findings.resolution) + (findings.fsc.uses_mask ? "" : " (unmasked)");
  }
  if (!map.fsc) return "–";
  return shares_signal(*map.fsc) ? to_string(half_map_resolution(*map.fsc)) + " (unmasked)" : "no resolution";
}

std::string b_factor_text(const MapSection& map) {
  if (!map.validation) return "–";
  const std::optional<double>& b_factor = map.validation->findings.b_factor_angstrom_sq;
  return b_factor ? fmt::format("{:.0f} Å²", *b_factor) : "none";
}

std::string headlines(const MapSection& map) {
  std::string html;
  if (map.fsc || map.validation) html += headline("Resolution at FSC 0.143", resolution_text(map));
  if (map.validation) {
    const analysis::Findings& findings = map.validation->findings;
    html += headline("B factor", b_factor_text(map));
    if (findings.fsc.uses_mask) html += headline("Unmasked", to_string(findings.unmasked_resolution.value()));
    if (findings.cfar) html += headline("cFAR", fmt::format("{:.2f}", *findings.cfar));
    if (findings.scf) html += headline("SCF*", fmt::format("{:.2f}", *findings.scf));
  }
  if (map.views.total() > 0) html += headline("Particles", with_commas(map.views.total()));
  html += headline("Box", fmt::format("{}³", map.pictures.box));
  html += headline("Voxel", fmt::format("{:.5g} Å", map.pictures.voxel_angstrom));
  return R"(<dl class="figures">)" + html + "</dl>";
}

std::string views_panel(const ViewHistogram& views) {
  if (views.total() == 0) return {};
  return panel("Distribution of views", view_chart(views), "Particles in cells of equal area, before symmetry.");
}

std::string local_resolution_panel(const MapSection& map, const analysis::LocalSpread& spread) {
  const ResolutionScale scale(spread.finest, spread.coarsest);
  std::string stops;
  for (const double level : {0.0, 0.25, 0.5, 0.75, 1.0})
    stops.append(",").append(to_css(scale.colour(scale.angstrom_at(level))));
  const std::string key = fmt::format(
      R"html(<p class="legend"><span>{:.1f} Å<i class="ramp" style="background:linear-gradient(90deg{})"></i>{:.1f} Å</span></p>)html",
      scale.finest_angstrom, stops, scale.coarsest_angstrom);
  return panel("Local resolution",
               picture_row("Local resolution", map.validation->local_resolution_png, map.pictures) + key,
               fmt::format("The median is {:.1f} Å.", spread.median));
}

std::string validation_panels(const MapSection& map) {
  const ValidationPictures& pictures = *map.validation;
  const analysis::Findings& findings = pictures.findings;
  std::string html = panel("Fourier shell correlation", fsc_chart(findings));
  if (!findings.resolution) return html + views_panel(map.views);
  html += panel("Guinier plot", guinier_chart(findings), findings.guinier.fit ? "The dashed line is the fit." : "");
  html += panel(
      "Resolution by direction", direction_chart(findings),
      "Where the FSC within 20° of each direction falls to 0.143 for good. A view informs the directions at right "
      "angles to it.");
  html += views_panel(map.views);
  html +=
      panel("Sharpened map", picture_row("Sharpened map", pictures.sharpened_png, map.pictures, pictures.mask_outline),
            findings.fsc.masked.empty() ? "" : "The line is where the mask is one half.");
  if (findings.local_resolution) html += local_resolution_panel(map, *findings.local_resolution);
  if (findings.reslog) {
    const std::optional<double>& b_factor = findings.reslog->b_factor_angstrom_sq;
    html += panel(
        "Resolution against the number of particles", reslog_chart(*findings.reslog),
        (b_factor ? fmt::format("Its B factor is {:.0f} Å². ", *b_factor) : "") + std::string(analysis::kResLogCaveat));
  }
  return html;
}

std::string map_section(const MapSection& map, std::size_t index) {
  const MapPictures& pictures = map.pictures;
  const Statistics& values = pictures.statistics;
  std::string html = fmt::format(R"(<section id="map{}">)", index);
  if (!map.title.empty()) html += fmt::format("<h2>{}</h2>", escaped(map.title));
  html += headlines(map);
  html +=
      fmt::format(R"(<p class="note">{}{}Density from {:.4g} to {:.4g}, mean {:.4g}, standard deviation {:.4g}</p>)",
                  escaped(map.file), map.file.empty() ? "" : " · ", values.minimum, values.maximum, values.mean,
                  values.standard_deviation);

  const std::string plain = panel("Central slices", picture_row("Central slices", pictures.slice_png, pictures)) +
                            panel("Projections", picture_row("Projections", pictures.projection_png, pictures));
  html += R"(<div class="pair">)";
  if (map.validation) {
    html += validation_panels(map) + R"(</div><div class="pair">)" + plain;
  } else {
    html += plain +
            panel("Fourier shell correlation", map.fsc ? fsc_chart(*map.fsc) : "",
                  map.fsc ? "Between the two half maps, with no mask. Add --validate for the figure to publish."
                          : "Not measured. Add --half_maps for the curve and the resolution.") +
            views_panel(map.views);
  }
  return html + "</div></section>\n";
}

/// A column for each class.
std::string side_by_side(std::string_view title, const std::vector<MapSection>& maps,
                         std::array<Picture, 3> MapPictures::*kind) {
  std::vector<Picture> pictures;
  for (const MapSection& map : maps) {
    pictures.insert(pictures.end(), (map.pictures.*kind).begin(), (map.pictures.*kind).end());
  }
  const std::vector<std::string> pngs = to_grey_pngs(pictures);
  std::string columns;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    columns += fmt::format("<figure><figcaption>{}</figcaption>", escaped(maps[i].title));
    for (std::size_t axis = 0; axis < kPlanes.size(); ++axis) {
      columns += fmt::format(R"(<img alt="{}, {}: {}" src="data:image/png;base64,{}">)", escaped(maps[i].title), title,
                             kPlanes.at(axis), base64(pngs[i * kPlanes.size() + axis]));
    }
    columns += "</figure>";
  }
  return panel(fmt::format("All {}", title), fmt::format(R"(<div class="classes">{}</div>)", columns),
               "Across z, y and x, on one grey scale.");
}

std::string overview(const std::vector<MapSection>& maps) {
  if (maps.size() < 2) return {};
  std::string rows;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    const MapSection& map = maps[i];
    rows += fmt::format(R"(<tr><td><a href="#map{}">{}</a></td><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>)", i,
                        escaped(map.title), map.views.total() > 0 ? with_commas(map.views.total()) : "–",
                        resolution_text(map), b_factor_text(map), escaped(map.file));
  }
  return "<section><h2>Maps</h2><table><tr><th>Map</th><th>Particles</th><th>Resolution</th><th>B "
         "factor</th><th>File</th></tr>" +
         rows + "</table>" + side_by_side("central slices", maps, &MapPictures::small_slices) +
         side_by_side("projections", maps, &MapPictures::small_projections) + "</section>\n";
}

std::string remarks_section(std::string_view style, std::string_view title, const std::vector<std::string>& remarks) {
  if (remarks.empty()) return {};
  std::string items;
  for (const std::string& remark : remarks) items += fmt::format("<li>{}</li>", escaped(remark));
  return fmt::format("<section class=\"{}\"><h2>{}</h2><ul>{}</ul></section>\n", style, title, items);
}

std::string facts_section(std::string_view title, const Facts& facts) {
  if (facts.empty()) return {};
  std::string rows;
  for (const auto& [name, value] : facts) {
    rows += fmt::format("<tr><th>{}</th><td>{}</td></tr>", escaped(name), value.empty() ? "on" : escaped(value));
  }
  return fmt::format("<section><h2>{}</h2><table>{}</table></section>\n", title, rows);
}

std::string timings_section(std::vector<StageTime> timings, double total_seconds) {
  if (total_seconds > 0) timings.push_back({"total", total_seconds});
  if (timings.empty()) return {};
  double longest = 1e-3;
  for (const StageTime& stage : timings) longest = std::max(longest, stage.seconds);
  std::string rows;
  for (const auto& [name, seconds] : timings) {
    rows += fmt::format(R"(<tr><th>{}</th><td class="seconds">{:.3f} s</td>)"
                        R"(<td class="bar"><div style="width:{:.1f}%"></div></td></tr>)",
                        escaped(name), seconds, 100 * seconds / longest);
  }
  return "<section><h2>Timings</h2><table>" + rows + "</table></section>\n";
}

}  // namespace

std::string to_html(const Report& report) {
  std::string html = fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Reconstruction of {0}</title>
<style>{1}</style>
</head>
<body>
<header><h1>Reconstruction report</h1><p>{0} · reconstruct-fourier {2}</p></header>
)",
                                 escaped(report.input), kStyle, escaped(report.version));
  html += remarks_section("warnings", "Warnings", report.warnings) + overview(report.maps);
  for (std::size_t i = 0; i < report.maps.size(); ++i) html += map_section(report.maps[i], i);
  if (report.audit) html += audit_section(*report.audit);
  html += remarks_section("notices", "Notices", report.notices);
  return html + R"(<div class="pair"><div>)" + facts_section("What was read and applied", report.summary) +
         timings_section(report.timings, report.total_seconds) + "</div><div>" +
         facts_section("Options in effect", report.options) + "</div></div>\n</body>\n</html>\n";
}

}  // namespace recfourier::report

#include "recfourier/analysis/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <boost/locale/utf.hpp>
#include <cmath>
#include <string_view>

#include "analysis/report/charts.hpp"

namespace recfourier::report {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --ink: #1b2430; --soft: #5a6675; --rule: #dfe4ea; --card: #fff; --page: #f3f5f8;
  --accent: #1f63a8; --mark: #b8430f }
@media screen and (prefers-color-scheme: dark) {
  :root { --ink: #e4e9ef; --soft: #9aa7b6; --rule: #323c49; --card: #1a212b; --page: #10151c; --accent: #6fb2f2;
    --mark: #ffa36b } }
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
.threshold { stroke: var(--mark); stroke-dasharray: 4 4 }
.curve { fill: none; stroke: var(--accent); stroke-width: 2.2; stroke-linejoin: round }
.mark { fill: var(--mark); font-weight: 600; font-size: 13px }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 4px 12px 4px 0; border-top: 1px solid var(--rule); text-align: left; vertical-align: top }
th { color: var(--soft); font-weight: 400; overflow-wrap: normal }
.seconds { text-align: right; white-space: nowrap }
.bar { width: 40% }
.bar div { height: 10px; margin-top: 5px; border-radius: 2px; background: var(--accent) }
)";

/// Safe between tags and in a quoted attribute. Control characters, and bytes that are not UTF-8, become U+FFFD.
std::string escaped(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string result;
  while (!text.empty()) {
    const char* next = text.data();
    const utf::code_point letter = utf::utf_traits<char>::decode(next, text.data() + text.size());
    const bool valid = utf::is_valid_codepoint(letter);
    const std::size_t length = valid ? next - text.data() : 1;
    if (!valid || (letter < ' ' && letter != '\n' && letter != '\t') || (letter >= 0x7f && letter < 0xa0)) {
      result += "\uFFFD";
    } else if (std::string_view("&<>\"'").find(text[0]) != std::string_view::npos) {
      result += fmt::format("&#{};", letter);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return result;
}

std::string base64(const std::string& bytes) {
  namespace iterators = boost::archive::iterators;
  using Encoder = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  std::string text(Encoder(bytes.data()), Encoder(bytes.data() + bytes.size()));
  return text.append((4 - text.size() % 4) % 4, '=');
}

std::string with_commas(std::size_t number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", with_commas(number / 1000), number % 1000);
}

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

std::string picture_row(std::string_view title, const std::array<std::string, 3>& pngs, double width_angstrom) {
  constexpr std::array kPlanes{"x right, y up", "x right, z up", "y right, z up"};
  std::string figures;
  for (std::size_t i = 0; i < pngs.size(); ++i) {
    figures += fmt::format(
        R"(<figure><img alt="{0}: {1}" src="data:image/png;base64,{2}">{3}<figcaption>{1}</figcaption></figure>)",
        title, kPlanes.at(i), base64(pngs.at(i)), i == 0 ? scale_bar(width_angstrom) : "");
  }
  return fmt::format(R"(<div><h3>{}</h3><div class="pictures">{}</div></div>)", title, figures);
}

std::string headline(std::string_view name, std::string_view value) {
  return fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
}

std::string map_section(const MapSection& map, std::size_t index) {
  const MapPictures& pictures = map.pictures;
  const Statistics& values = pictures.statistics;
  std::string html = fmt::format(R"(<section id="map{}">)", index);
  if (!map.title.empty()) html += fmt::format("<h2>{}</h2>", escaped(map.title));
  html += R"(<dl class="figures">)";
  if (map.fsc) html += headline("Resolution at FSC 0.143", to_string(resolution_at(*map.fsc)));
  if (map.views.total() > 0) html += headline("Particles", with_commas(map.views.total()));
  html += headline("Box", fmt::format("{}³", pictures.box));
  html += headline("Voxel", fmt::format("{:.5g} Å", pictures.voxel_angstrom));
  html += fmt::format(
      R"(</dl><p class="note">{}{}Density from {:.4g} to {:.4g}, mean {:.4g}, standard deviation {:.4g}</p>)",
      escaped(map.file), map.file.empty() ? "" : " · ", values.minimum, values.maximum, values.mean,
      values.standard_deviation);

  const double width_angstrom = pictures.box * pictures.voxel_angstrom;
  html += R"(<div class="pair">)" + picture_row("Central slices", pictures.slice_png, width_angstrom) +
          picture_row("Projections", pictures.projection_png, width_angstrom);
  html += "<div><h3>Fourier shell correlation</h3>";
  html += map.fsc ? fsc_chart(*map.fsc) + R"(<p class="note">Between the two half maps, with no mask.</p>)"
                  : R"(<p class="note">Not measured. Add --half_maps for the curve and the resolution.</p>)";
  html += "</div>";
  if (map.views.total() > 0) {
    html += "<div><h3>Distribution of views</h3>" + view_chart(map.views) +
            R"(<p class="note">Particles in cells of equal area, before symmetry.</p></div>)";
  }
  return html + "</div></section>\n";
}

std::string overview(const std::vector<MapSection>& maps) {
  if (maps.size() < 2) return {};
  std::string rows;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    const MapSection& map = maps[i];
    rows += fmt::format(R"(<tr><td><a href="#map{}">{}</a></td><td>{}</td><td>{}</td><td>{}</td></tr>)", i,
                        escaped(map.title), map.views.total() > 0 ? with_commas(map.views.total()) : "–",
                        map.fsc ? to_string(resolution_at(*map.fsc)) : "–", escaped(map.file));
  }
  return "<section><h2>Maps</h2><table><tr><th>Map</th><th>Particles</th><th>Resolution</th><th>File</th></tr>" + rows +
         "</table></section>\n";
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
  html += remarks_section("warnings", "Warnings", report.warnings) +
          remarks_section("notices", "Notices", report.notices) + overview(report.maps);
  for (std::size_t i = 0; i < report.maps.size(); ++i) html += map_section(report.maps[i], i);
  return html + R"(<div class="pair"><div>)" + facts_section("What was read and applied", report.summary) +
         timings_section(report.timings, report.total_seconds) + "</div><div>" +
         facts_section("Options in effect", report.options) + "</div></div>\n</body>\n</html>\n";
}

}  // namespace recfourier::report

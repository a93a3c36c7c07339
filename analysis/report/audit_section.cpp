#include "analysis/report/audit_section.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "analysis/report/charts.hpp"
#include "analysis/report/markup.hpp"
#include "analysis/report/pictures.hpp"

namespace recfourier::report {
namespace {

constexpr std::size_t kLeastRows = 12;
constexpr std::size_t kMostRows = 100;

std::string png_of(const Picture& picture) { return base64(to_grey_pngs({&picture, 1}).front()); }

std::string examples_panel(std::string_view title, const std::vector<analysis::FitExample>& examples) {
  if (examples.empty()) return {};
  std::string figures;
  for (const analysis::FitExample& example : examples) {
    figures += fmt::format(R"(<figure title="{0}"><img alt="Image of scale {1:.2f}" src="data:image/png;base64,{2}">)"
                           R"(<img alt="Its projection" src="data:image/png;base64,{3}">)"
                           "<figcaption>{1:.2f}</figcaption></figure>",
                           escaped(example.name), example.scale, png_of(example.image), png_of(example.projection));
  }
  return panel(title, fmt::format(R"(<div class="examples">{}</div>)", figures),
               "Each image is smoothed, and stands above its projection and its scale. Point at one for its name.");
}

std::string ring_text(const analysis::MicrographFit& fit) {
  constexpr double kLeastShownRing = 1.1;
  if (!fit.ice_ring || !fit.ice_ring_angstrom) return "–";
  return *fit.ice_ring < kLeastShownRing ? "none"
                                         : fmt::format("{:.2f} at {:.1f} Å", *fit.ice_ring, *fit.ice_ring_angstrom);
}

std::string ranking_panel(const analysis::AuditFindings& findings, std::size_t poor) {
  const std::vector<analysis::MicrographFit>& all = findings.micrographs;
  const std::size_t shown = std::min(std::clamp(poor + 3, kLeastRows, kMostRows), all.size());
  std::string rows;
  for (const analysis::MicrographFit& fit : std::span(all).first(shown)) {
    rows += fmt::format(
        "<tr{}><td>{}</td><td>{}</td><td>{}</td><td>{:.2f}</td><td>{:.2f}</td><td>{:.2f}</td><td>{}</td></tr>",
        fit.is_sound() ? "" : R"( class="poor")", escaped(fit.name), fit.verdict, with_commas(fit.particles),
        fit.coarse_scale, fit.fine_scale, fit.noise, ring_text(fit));
  }
  return panel(findings.of_tilt_series ? "Tilt series, the worst first" : "Micrographs, the worst first",
               R"(<div class="wide"><table><tr><th>Name</th><th>Verdict</th><th>Particles</th><th>Coarse scale</th>)"
               "<th>Fine scale</th><th>Noise</th><th>Ice ring</th></tr>" +
                   rows + "</table></div>",
               fmt::format("These are {} of {}. The fine scale is from {:.1f} to {:.1f} Å. The usual scale and "
                           "noise are 1.",
                           shown, with_commas(all.size()), findings.first_fine_angstrom, findings.finest_angstrom));
}

}  // namespace

std::string audit_section(const analysis::AuditFindings& findings) {
  const analysis::ScaleSummary scales = analysis::summarize_scales(findings.particles);
  if (scales.measured == 0) return {};
  const std::size_t poor = std::ranges::count(findings.micrographs, false, &analysis::MicrographFit::is_sound);
  const std::string figures =
      headline(fmt::format("Particles with a scale below {}", analysis::kLowScale),
               fmt::format("{} ({:.1f} %)", with_commas(scales.low), 100 * scales.low_share())) +
      headline("Usual error of a scale", fmt::format("{:.2f}", scales.usual_error)) +
      headline(findings.of_tilt_series ? "Poor tilt series" : "Poor micrographs",
               fmt::format("{} of {}", with_commas(poor), with_commas(findings.micrographs.size())));
  return fmt::format(
      R"(<section id="audit"><h2>Audit</h2><dl class="figures">{}</dl><div class="pair">{}<div>{}{}</div></div>{})"
      "</section>\n",
      figures,
      panel("Scales of the particles", scale_chart(findings.particles),
            "A scale is how much of its half map's projection an image holds. Junk lies about 0."),
      examples_panel("The worst particles", findings.worst), examples_panel("The best particles", findings.best),
      ranking_panel(findings, poor));
}

}  // namespace recfourier::report

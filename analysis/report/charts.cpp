#include "analysis/report/charts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "analysis/report/colours.hpp"

namespace recfourier::report {
namespace {

constexpr double kWidth = 500;
constexpr double kHeight = 290;
constexpr double kLeft = 54;
constexpr double kTop = 12;
constexpr double kBottom = 244;

using Point = std::array<double, 2>;

/// The values along an axis.
struct Range {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;

  void include(double value) { *this = {std::min(low, value), std::max(high, value)}; }
  Range widened(double share) const {
    const double margin = share * (high > low ? high - low : std::max(std::abs(low), 1e-3));
    return {low - margin, high + margin};
  }
  double fraction(double value) const { return (value - low) / (high - low); }
};

/// A plot area with axes. Positions in it are fractions, from its bottom left corner.
class Chart {
 public:
  explicit Chart(double right) : right_(right) {}

  double x(double fraction) const { return kLeft + fraction * (right_ - kLeft); }
  static double y(double fraction) { return kBottom - fraction * (kBottom - kTop); }

  void add(const std::string& element) { body_ += element; }
  void line(std::string_view style, double x1, double y1, double x2, double y2) {
    add(fmt::format(R"(<path class="{}" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", style, x1, y1, x2, y2));
  }
  void label(std::string_view style, double at_x, double at_y, std::string_view text) {
    add(fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", style, at_x, at_y, text));
  }
  /// A cell with this top left corner. It overlaps its neighbours a little, so that no seam shows.
  void cell(double left, double top, double width, double height, const std::string& colour) {
    add(fmt::format(R"(<path d="M{:.1f} {:.1f}h{:.1f}v{:.1f}H{:.1f}z" fill="{}"/>)", left, top, width + 0.5,
                    height + 0.5, left, colour));
  }
  void curve(std::string_view style, const std::vector<Point>& fractions) {
    std::string points;
    for (const auto& [along, up] : fractions)
      points += fmt::format("{:.1f},{:.1f} ", x(along), y(std::clamp(up, 0.0, 1.0)));
    add(fmt::format(R"(<polyline class="{}" points="{}"/>)", style, points));
  }
  void dot(std::string_view style, const Point& fraction) {
    add(fmt::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="4"/>)", style, x(fraction[0]), y(fraction[1])));
  }
  void y_grid(double fraction, std::string_view text) {
    line("grid", x(0), y(fraction), x(1), y(fraction));
    y_tick(fraction, text);
  }
  void x_tick(double fraction, std::string_view text) {
    line("axis", x(fraction), kBottom, x(fraction), kBottom + 4);
    label("middle", x(fraction), kBottom + 18, text);
  }
  void y_tick(double fraction, std::string_view text) {
    line("axis", kLeft - 4, y(fraction), kLeft, y(fraction));
    label("end", kLeft - 8, y(fraction) + 4, text);
  }

  std::string finish(std::string_view description, std::string_view x_title, std::string_view y_title) {
    line("axis", kLeft, kTop, kLeft, kBottom);
    line("axis", kLeft, kBottom, right_, kBottom);
    label("middle", x(0.5), kHeight - 8, x_title);
    add(fmt::format(R"svg(<text class="middle" transform="translate(14 {}) rotate(-90)">{}</text>)svg", y(0.5),
                    y_title));
    return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", kWidth, kHeight, description,
                       body_);
  }

 private:
  double right_;
  std::string body_;
};

/// A curve over shells, and its class in the style sheet.
struct Series {
  std::string_view style;
  std::string_view name;
  const std::vector<double>& values;
};

std::string legend(const std::vector<Series>& all) {
  std::string items;
  for (const Series& series : all) {
    if (!series.values.empty()) items += fmt::format(R"(<span><i class="{}"></i>{}</span>)", series.style, series.name);
  }
  return R"(<p class="legend">)" + items + "</p>";
}

std::string curves_chart(const std::vector<Series>& all, double width_angstrom, const Resolution& resolution) {
  const auto last = static_cast<double>(all.front().values.size()) - 1;
  if (last < 1) return {};
  const double limit_per_angstrom = last / width_angstrom;
  Range range{-0.1, 1.02};
  for (const Series& series : all) {
    for (std::size_t shell = 1; shell < series.values.size(); ++shell)
      range.include(std::max(series.values[shell], -0.4));
  }

  Chart chart(kWidth - 18);
  for (int tenth = static_cast<int>(range.low * 5) * 2; tenth <= 10; tenth += 2) {
    chart.y_grid(range.fraction(tenth / 10.0), fmt::format("{:.1f}", tenth / 10.0));
  }
  constexpr int kTicks = 6;
  chart.x_tick(0, "∞");
  for (int tick = 1; tick <= kTicks; ++tick) {
    chart.x_tick(1.0 * tick / kTicks, fmt::format("{:.1f}", kTicks / (tick * limit_per_angstrom)));
  }
  const double threshold_y = Chart::y(range.fraction(kHalfMapThreshold));
  chart.line("threshold", chart.x(0), threshold_y, chart.x(1), threshold_y);
  chart.label("start", chart.x(0) + 6, threshold_y + 14, fmt::format("{}", kHalfMapThreshold));

  for (const Series& series : all) {
    std::vector<Point> points;
    for (int shell = 1; shell < std::ssize(series.values); ++shell) {
      points.push_back({shell / last, range.fraction(series.values[shell])});
    }
    if (!points.empty()) chart.curve(series.style, points);
  }
  if (resolution.crossed && std::isfinite(resolution.angstrom)) {
    const double fraction = 1 / (resolution.angstrom * limit_per_angstrom);
    chart.line("threshold", chart.x(fraction), threshold_y, chart.x(fraction), kTop + 4);
    chart.dot("mark", {fraction, range.fraction(kHalfMapThreshold)});
    // Above 1, where no curve can be.
    chart.label("mark middle", std::min(chart.x(fraction), kWidth - 30), kTop, to_string(resolution));
  }
  return chart.finish("Fourier shell correlation", "Resolution (Å)", "FSC");
}

/// The sphere in the cells of ViewHistogram, each in colour_of(column, row), with a key in key_colour(0 to 1).
template <class CellColour, class KeyColour>
std::string sphere_chart(std::string_view description, CellColour colour_of, KeyColour key_colour,
                         const std::vector<std::pair<double, std::string>>& key_labels) {
  constexpr int kColumns = ViewHistogram::kRotBins;
  constexpr int kRows = ViewHistogram::kTiltBins;
  Chart chart(kWidth - 72);
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < kColumns; ++column) {
      chart.cell(chart.x(1.0 * column / kColumns), Chart::y(1 - 1.0 * row / kRows), chart.x(1.0 / kColumns) - kLeft,
                 (kBottom - kTop) / kRows, to_css(colour_of(column, row)));
    }
  }
  for (int rot = -180; rot <= 180; rot += 90) chart.x_tick((rot + 180) / 360.0, fmt::format("{}°", rot));
  for (int tilt = 0; tilt <= 180; tilt += 30) chart.y_tick((1 + std::cos(radians(tilt))) / 2, fmt::format("{}°", tilt));

  constexpr int kKeySteps = 32;
  const double key_x = chart.x(1) + 12;
  for (int step = 0; step < kKeySteps; ++step) {
    chart.cell(key_x, Chart::y((step + 1.0) / kKeySteps), 10, (kBottom - kTop) / kKeySteps,
               to_css(key_colour((step + 0.5) / kKeySteps)));
  }
  for (const auto& [level, text] : key_labels) chart.label("start", key_x + 15, Chart::y(level) + 4, text);
  return chart.finish(description, "Rot", "Tilt");
}

}  // namespace

std::string fsc_chart(const FscCurve& curve) {
  return curves_chart({{"curve", "", curve.correlation}}, curve.box * curve.voxel_angstrom, half_map_resolution(curve));
}

std::string fsc_chart(const analysis::Findings& findings) {
  const analysis::FscCurves& fsc = findings.fsc;
  const std::vector<double> none;
  const std::vector<Series> all{{fsc.uses_mask ? "curve faint" : "curve", "Unmasked", fsc.unmasked},
                                {"curve second", "Masked", fsc.masked},
                                {"curve third", "Masked, with random phases", fsc.randomized},
                                {"curve", "Corrected", fsc.uses_mask ? fsc.corrected : none}};
  return curves_chart(all, findings.box * findings.voxel_angstrom, findings.resolution.value_or(Resolution{})) +
         legend(all);
}

std::string guinier_chart(const analysis::Findings& findings) {
  const analysis::Guinier& guinier = findings.guinier;
  const int resolved = findings.fsc.resolved_shell();
  const int last = std::min(resolved + resolved / 8 + 1, findings.box / 2);
  const std::vector<Series> all{{"curve faint", "As reconstructed", guinier.original},
                                {"curve third", "Without the MTF", guinier.without_mtf},
                                {"curve second", "Weighted by the FSC", guinier.weighted},
                                {"curve", "Sharpened", guinier.sharpened}};
  Range range;
  for (const Series& series : all) {
    for (int shell = 1; shell <= resolved && shell < std::ssize(series.values); ++shell) {
      if (series.values[shell] > 0) range.include(std::log(series.values[shell]));
    }
  }
  if (range.low > range.high) return {};
  range = range.widened(0.12);

  Chart chart(kWidth - 18);
  const int step = static_cast<int>((range.high - range.low) / 8) + 1;
  for (int level = static_cast<int>(std::ceil(range.low)); level <= range.high; level += step) {
    chart.y_grid(range.fraction(level), std::to_string(level));
  }
  constexpr int kTicks = 6;
  chart.x_tick(0, "∞");
  for (int tick = 1; tick <= kTicks; ++tick) {
    const double fraction = 1.0 * tick / kTicks;
    chart.x_tick(fraction, fmt::format("{:.1f}", 1 / findings.frequency_per_angstrom(last * std::sqrt(fraction))));
  }
  const auto point = [&](int shell, double logarithm) {
    return Point{std::pow(1.0 * shell / last, 2), range.fraction(logarithm)};
  };
  for (const Series& series : all) {
    std::vector<Point> points;
    // Beyond the resolution the sharpened map is cut off.
    const int end = &series.values == &guinier.sharpened ? resolved : last;
    for (int shell = 1; shell <= end && shell < std::ssize(series.values) && series.values[shell] > 0; ++shell) {
      points.push_back(point(shell, std::log(series.values[shell])));
      if (points.back()[1] < 0) break;
    }
    if (!points.empty()) chart.curve(series.style, points);
  }
  if (const std::optional<analysis::Line>& fit = guinier.fit) {
    const auto fitted = [&](int shell) {
      return point(shell, fit->intercept + fit->slope * std::pow(findings.frequency_per_angstrom(shell), 2));
    };
    chart.curve("threshold", {fitted(guinier.first_fitted_shell), fitted(guinier.last_fitted_shell)});
  }
  return chart.finish("Guinier plot", "Resolution (Å), even in its inverse square", "ln amplitude") + legend(all);
}

std::string view_chart(const ViewHistogram& views) {
  constexpr int kColumns = ViewHistogram::kRotBins;
  std::size_t most = 1;
  for (int i = 0; i < kColumns * ViewHistogram::kTiltBins; ++i)
    most = std::max(most, views.count(i % kColumns, i / kColumns));
  // The root keeps rare views visible beside a preferred one.
  const auto level = [most](std::size_t count) {
    return std::sqrt(static_cast<double>(count) / static_cast<double>(most));
  };
  std::vector<std::pair<double, std::string>> labels;
  for (const std::size_t count : {std::size_t{0}, most / 4, most})
    labels.emplace_back(level(count), std::to_string(count));
  return sphere_chart(
      "Distribution of views", [&](int column, int row) { return count_colour(level(views.count(column, row))); },
      count_colour, labels);
}

std::string scale_chart(std::span<const analysis::ParticleFit> particles) {
  constexpr Range kScales{-1, 3};
  constexpr int kBins = 40;
  std::array<std::size_t, kBins> counts{};
  for (const analysis::ParticleFit& particle : particles) {
    if (particle.scale_error == analysis::kUnknownScaleError) continue;
    ++counts.at(static_cast<std::size_t>(std::clamp(kScales.fraction(particle.scale) * kBins, 0.0, kBins - 1.0)));
  }
  const std::size_t step = std::ranges::max(counts) / 4 + 1;
  Chart chart(kWidth - 18);
  for (int line = 0; line <= 4; ++line) chart.y_grid(line / 4.0, std::to_string(line * step));
  for (int scale = -1; scale <= 3; ++scale) chart.x_tick(kScales.fraction(scale), std::to_string(scale));
  for (int bin = 0; bin < kBins; ++bin) {
    const double top = Chart::y(static_cast<double>(counts.at(bin)) / static_cast<double>(4 * step));
    chart.add(fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)",
                          bin + 0.5 < kScales.fraction(analysis::kLowScale) * kBins ? "low" : "point",
                          chart.x(1.0 * bin / kBins) + 0.5, top, chart.x(1.0 / kBins) - kLeft - 1, kBottom - top));
  }
  return chart.finish("Scales of the particles", "Scale", "Particles");
}

std::string direction_chart(const analysis::Findings& findings) {
  const auto angstrom = [&](const analysis::Cone& cone) {
    return 1 / findings.frequency_per_angstrom(std::max(cone.crossing_shell, 1.0));
  };
  std::vector<double> all(findings.cones.size());
  std::ranges::transform(findings.cones, all.begin(), angstrom);
  std::ranges::sort(all);
  // A few cones that dip by chance must not flatten the scale.
  const ResolutionScale scale(all.front(), all[all.size() * 49 / 50]);
  const auto colour_of = [&](int column, int row) {
    const double z = 1 - (2.0 * row + 1) / ViewHistogram::kTiltBins;
    const double rot_rad = radians((column + 0.5) * 360 / ViewHistogram::kRotBins - 180);
    const Vector3 direction{std::sqrt(1 - z * z) * std::cos(rot_rad), std::sqrt(1 - z * z) * std::sin(rot_rad), z};
    return scale.colour(angstrom(*std::ranges::max_element(
        findings.cones, {}, [&](const analysis::Cone& cone) { return std::abs(dot(cone.axis, direction)); })));
  };
  std::vector<std::pair<double, std::string>> labels;
  for (const double level : {0.0, 0.5, 1.0})
    labels.emplace_back(level, fmt::format("{:.1f} Å", scale.angstrom_at(1 - level)));
  return sphere_chart(
      "Resolution by direction", colour_of, [&](double level) { return scale.colour(scale.angstrom_at(1 - level)); },
      labels);
}

std::string reslog_chart(const analysis::ResLog& reslog) {
  Range across;
  Range up;
  for (const auto& [particles, angstrom] : reslog.points) {
    across.include(std::log(particles));
    if (angstrom) up.include(std::pow(*angstrom, -2));
  }
  if (up.low > up.high) return {};
  const Range data = across;
  across = across.widened(0.08);
  up = up.widened(0.1);
  up.low = std::max(up.low, 0.0);

  Chart chart(kWidth - 18);
  for (const double fraction : {0.1, 0.3, 0.5, 0.7, 0.9}) {
    chart.y_grid(fraction, fmt::format("{:.1f}", 1 / std::sqrt(std::lerp(up.low, up.high, fraction))));
  }
  if (const std::optional<analysis::Line>& fit = reslog.fit) {
    const auto fitted = [&](double at) {
      return Point{across.fraction(at), up.fraction(fit->intercept + fit->slope * at)};
    };
    chart.curve("threshold", {fitted(data.low), fitted(data.high)});
  }
  for (const auto& [particles, angstrom] : reslog.points) {
    chart.x_tick(across.fraction(std::log(particles)), std::to_string(particles));
    if (angstrom) chart.dot("point", {across.fraction(std::log(particles)), up.fraction(std::pow(*angstrom, -2))});
  }
  return chart.finish("Resolution against the number of particles", "Particles", "Resolution (Å)");
}

}  // namespace recfourier::report

#include "analysis/report/charts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string_view>

namespace recfourier::report {
namespace {

constexpr double kWidth = 500;
constexpr double kHeight = 290;
constexpr double kLeft = 54;
constexpr double kTop = 12;
constexpr double kBottom = 244;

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

/// From pale for 0 to dark blue for 1, falling evenly in lightness.
std::string shade(double level) {
  constexpr std::array<Vector3, 5> kStops{
      {{247, 250, 240}, {178, 224, 196}, {78, 179, 196}, {34, 108, 172}, {12, 36, 96}}};
  const double position = level * (kStops.size() - 1);
  const std::size_t low = std::min(static_cast<std::size_t>(position), kStops.size() - 2);
  const auto channel = [&](int i) {
    return std::lround(std::lerp(kStops.at(low).at(i), kStops.at(low + 1).at(i), position - static_cast<double>(low)));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(0), channel(1), channel(2));
}

}  // namespace

std::string fsc_chart(const FscCurve& curve) {
  const std::vector<double>& values = curve.correlation;
  if (values.size() < 2) return {};
  const auto last = static_cast<double>(values.size() - 1);
  const double limit_per_angstrom = curve.frequency_per_angstrom(last);
  const double lowest = std::min(-0.1, *std::min_element(values.begin() + 1, values.end()));
  const auto height = [&](double correlation) { return (correlation - lowest) / (1.02 - lowest); };

  Chart chart(kWidth - 18);
  for (int tenth = static_cast<int>(lowest * 5) * 2; tenth <= 10; tenth += 2) {
    const double level = height(tenth / 10.0);
    chart.line("grid", chart.x(0), Chart::y(level), chart.x(1), Chart::y(level));
    chart.y_tick(level, fmt::format("{:.1f}", tenth / 10.0));
  }
  constexpr int kTicks = 6;
  chart.x_tick(0, "∞");
  for (int tick = 1; tick <= kTicks; ++tick) {
    chart.x_tick(1.0 * tick / kTicks, fmt::format("{:.1f}", kTicks / (tick * limit_per_angstrom)));
  }
  const double threshold_y = Chart::y(height(kHalfMapThreshold));
  chart.line("threshold", chart.x(0), threshold_y, chart.x(1), threshold_y);
  chart.label("start", chart.x(0) + 6, threshold_y + 14, fmt::format("{}", kHalfMapThreshold));

  std::string points;
  for (std::size_t shell = 1; shell < values.size(); ++shell) {
    points +=
        fmt::format("{:.1f},{:.1f} ", chart.x(static_cast<double>(shell) / last), Chart::y(height(values[shell])));
  }
  chart.add(fmt::format(R"(<polyline class="curve" points="{}"/>)", points));

  const Resolution resolution = resolution_at(curve);
  if (resolution.crossed && std::isfinite(resolution.angstrom)) {
    const double fraction = 1 / (resolution.angstrom * limit_per_angstrom);
    const bool room_on_right = fraction < 0.85;
    chart.add(fmt::format(R"(<circle class="mark" cx="{:.1f}" cy="{:.1f}" r="4"/>)", chart.x(fraction), threshold_y));
    chart.label(room_on_right ? "mark start" : "mark end", chart.x(fraction) + (room_on_right ? 8 : -8),
                threshold_y + (room_on_right ? -8 : 17), to_string(resolution));
  }
  return chart.finish("Fourier shell correlation", "Resolution (Å)", "FSC");
}

std::string view_chart(const ViewHistogram& views) {
  constexpr int kColumns = ViewHistogram::kRotBins;
  constexpr int kRows = ViewHistogram::kTiltBins;
  std::size_t most = 1;
  for (int i = 0; i < kColumns * kRows; ++i) most = std::max(most, views.count(i % kColumns, i / kColumns));

  Chart chart(kWidth - 72);
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < kColumns; ++column) {
      // The root keeps rare views visible beside a preferred one.
      const double level = std::sqrt(static_cast<double>(views.count(column, row)) / static_cast<double>(most));
      chart.cell(chart.x(1.0 * column / kColumns), Chart::y(1 - 1.0 * row / kRows), chart.x(1.0 / kColumns) - kLeft,
                 (kBottom - kTop) / kRows, shade(level));
    }
  }
  for (int rot = -180; rot <= 180; rot += 90) chart.x_tick((rot + 180) / 360.0, fmt::format("{}°", rot));
  for (int tilt = 0; tilt <= 180; tilt += 30) chart.y_tick((1 + std::cos(radians(tilt))) / 2, fmt::format("{}°", tilt));

  constexpr int kKeySteps = 32;
  const double key_x = chart.x(1) + 12;
  for (int step = 0; step < kKeySteps; ++step) {
    chart.cell(key_x, Chart::y((step + 1.0) / kKeySteps), 10, (kBottom - kTop) / kKeySteps,
               shade((step + 0.5) / kKeySteps));
  }
  for (const std::size_t count : {std::size_t{0}, most / 4, most}) {
    const double level = std::sqrt(static_cast<double>(count) / static_cast<double>(most));
    chart.label("start", key_x + 15, Chart::y(level) + 4, std::to_string(count));
  }
  return chart.finish("Distribution of views", "Rot", "Tilt");
}

}  // namespace recfourier::report

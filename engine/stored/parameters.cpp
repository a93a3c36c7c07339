#include "engine/stored/parameters.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>
#include <string_view>

#include "recfourier/core/error.hpp"
#include "recfourier/engine/digest.hpp"

namespace recfourier::engine {
namespace {

// In the order of their enumerations.
constexpr std::array<std::string_view, 2> kMethods{"least_squares", "xmipp"};
constexpr std::array<std::string_view, 3> kCtfModes{"off", "--ctf", "--useCTF"};
constexpr std::array<std::string_view, 3> kEwaldSigns{"off", "positive", "negative"};
constexpr std::array<std::string_view, 3> kCopies{"pending", "inserted", "imposed"};
constexpr std::array<std::string_view, 2> kSwitch{"off", "on"};

/// A value read from a float32 header has to match the same value from a table.
constexpr double kRelativeTolerance = 1e-6;

/// The blank-separated numbers of `text`, or none if it holds anything else.
std::vector<double> numbers_in(std::string_view text) {
  std::vector<double> numbers;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const auto [next, error] = std::from_chars(at, end, numbers.emplace_back());
    if (error != std::errc{} || !(std::abs(numbers.back()) < 1e9)) return {};
    at = next != end && *next == ' ' ? next + 1 : next;
  }
  return numbers;
}

bool same_value(const std::string& a, const std::string& b) {
  const auto close = [](double x, double y) { return std::abs(x - y) <= kRelativeTolerance * std::abs(x); };
  const std::vector<double> numbers = numbers_in(a);
  return a == b || (!numbers.empty() && std::ranges::equal(numbers, numbers_in(b), close));
}

bool same_group(const std::vector<Matrix3>& a, const std::vector<Matrix3>& b) {
  const auto is_in_b = [&](const Matrix3& x) {
    return std::ranges::any_of(b, [&](const Matrix3& y) {
      double difference = 0;
      for (int i = 0; i < 9; ++i) difference += std::abs(x[i / 3][i % 3] - y[i / 3][i % 3]);
      return difference < 1e-5;
    });
  };
  return a.size() == b.size() && std::ranges::all_of(a, is_in_b);
}

/// Images are scaled to the mean MTF of their run's optics groups, so that mean has to agree.
std::string mtf_summary(const Plan& plan) {
  std::uint64_t total = 0;
  for (const Optics& group : plan.optics()) total += group.mtf.empty() ? 0 : Digest().add_all(group.mtf).value();
  return total == 0 ? "off" : fmt::format("the curves #{:016x}", total);
}

std::string label(const std::string& name) {
  if (name == "image_box") return "the images' box";
  if (name == "sampling") return "the pixel size (--sampling)";
  if (name == "copies") return "the state of the symmetry's copies";
  if (name == "ctf") return "the CTF correction";
  return name == "mtf" ? "the MTF correction" : "--" + name;
}

/// A stored parameter's text.
struct Stored {
  std::string_view name;
  const std::string& text;

  template <std::size_t count>
  std::array<double, count> numbers() const {
    const std::vector<double> found = numbers_in(text);
    if (found.size() != count) malformed();
    std::array<double, count> result{};
    std::ranges::copy(found, result.begin());
    return result;
  }
  std::size_t choice(std::span<const std::string_view> words) const {
    const auto found = std::ranges::find(words, text);
    if (found == words.end()) malformed();
    return found - words.begin();
  }
  [[noreturn]] void malformed() const { throw Error(fmt::format("the parameter {} cannot be \"{}\"", name, text)); }
};

/// A setting that the sums depend on, as text and back.
struct Row {
  std::string_view name;
  std::string (*write)(const Settings&);
  void (*read)(Settings&, const Stored&);
  /// For one that format version 1 lacks: its value there, at which it is left out.
  std::string_view implied{};
};

template <auto member, const auto& words = kSwitch>
constexpr Row word(std::string_view name, std::string_view implied = {}) {
  return {name, [](const Settings& s) { return std::string(words.at(static_cast<std::size_t>(s.*member))); },
          [](Settings& s, const Stored& stored) {
            s.*member = static_cast<std::remove_reference_t<decltype(s.*member)>>(stored.choice(words));
          },
          implied};
}

constexpr bool always(const Settings& /*settings*/) { return true; }
constexpr bool divides(const Settings& settings) { return settings.ctf == CtfMode::divided; }
constexpr bool is_curved(const Settings& settings) { return settings.ewald != Ewald::off; }

template <auto member, bool (*applies)(const Settings&) = always>
constexpr Row number(std::string_view name) {
  return {name, [](const Settings& s) { return applies(s) ? fmt::format("{}", s.*member) : "off"; },
          [](Settings& s, const Stored& stored) {
            if (applies(s))
              s.*member = static_cast<std::remove_reference_t<decltype(s.*member)>>(stored.numbers<1>()[0]);
          }};
}

constexpr auto kRows = std::to_array<Row>({
    word<&Settings::method, kMethods>("method"),
    number<&Settings::box>("box"),
    {"padding", [](const Settings& s) { return fmt::format("{} {}", s.image_padding, s.grid_padding); },
     [](Settings& s, const Stored& stored) {
       const auto [image, grid] = stored.numbers<2>();
       s.image_padding = image;
       s.grid_padding = grid;
     }},
    number<&Settings::max_resolution_per_px>("max_resolution"),
    {"blob",
     [](const Settings& s) {
       const BlobShape& blob = s.blob.value();
       return fmt::format("{} {} {}", blob.radius_voxels, blob.order, blob.alpha);
     },
     [](Settings& s, const Stored& stored) {
       const auto [radius, order, alpha] = stored.numbers<3>();
       s.blob = BlobShape{radius, static_cast<int>(order), alpha};
     }},
    word<&Settings::fast>("fast"),
    word<&Settings::ctf, kCtfModes>("ctf"),
    word<&Settings::phase_flipped>("phaseFlipped"),
    number<&Settings::min_ctf, divides>("minCTF"),
    word<&Settings::invert_contrast>("invert_contrast"),
    {"helix",
     [](const Settings& s) {
       return s.helix ? fmt::format("{} {} {}", s.helix->twist_deg, s.helix->rise_angstrom, s.helix->count) : "off";
     },
     [](Settings& s, const Stored& stored) {
       if (stored.text == "off") return;
       const auto [twist, rise, count] = stored.numbers<3>();
       s.helix = Helix{twist, rise, static_cast<int>(count)};
     }},
    word<&Settings::ewald, kEwaldSigns>("ewald"),
    number<&Settings::mask_diameter_angstrom, is_curved>("mask_diameter"),
    word<&Settings::copies, kCopies>("copies", "inserted"),
    word<&Settings::only_flip_phases>("only_flip_phases", "off"),
    word<&Settings::intact_first_peak>("ctf_intact_first_peak", "off"),
});

}  // namespace

Parameters parameters_of(const Plan& plan, const std::map<std::string, std::string>& further) {
  const Optics& first = plan.optics().front();
  Parameters parameters{{{"image_box", fmt::format("{}", first.box_px)},
                         {"sampling", fmt::format("{}", first.pixel_angstrom)},
                         {"mtf", mtf_summary(plan)}},
                        plan.settings().operators};
  for (const Row& row : kRows) {
    if (std::string text = row.write(plan.settings()); text != row.implied) {
      parameters.values.emplace(row.name, std::move(text));
    }
  }
  parameters.values.insert(further.begin(), further.end());
  return parameters;
}

std::string group_name(const std::vector<Matrix3>& group) {
  std::vector<std::string> names{"ci", "cs", "t",  "t1", "td",  "th",  "o",   "oh",
                                 "i1", "i2", "i3", "i4", "i1h", "i2h", "i3h", "i4h"};
  // The axial groups, with their number of operators for each fold.
  using Family = std::pair<std::string_view, std::size_t>;
  for (const auto& [pattern, factor] :
       {Family{"c{}", 1}, {"d{}", 2}, {"c{}v", 2}, {"c{}h", 2}, {"d{}v", 4}, {"d{}h", 4}}) {
    if (group.size() % factor == 0) names.push_back(fmt::format(fmt::runtime(pattern), group.size() / factor));
  }
  if (group.size() % 2 == 0) names.push_back(fmt::format("s{}", group.size()));
  for (const DihedralAxis axis : {DihedralAxis::x, DihedralAxis::y}) {
    for (const std::string& name : names) {
      if (const auto named = point_group(name, axis); named && same_group(*named, group)) return name;
    }
  }
  return "";
}

Plan finishing_plan(const Parameters& parameters) {
  const auto text = [&](std::string_view name, std::string_view implied = {}) {
    const auto found = parameters.values.find(std::string(name));
    if (found != parameters.values.end()) return found->second;
    if (implied.empty()) throw Error(fmt::format("the parameter {} is missing", name));
    return std::string(implied);
  };
  Settings settings{.operators = parameters.symmetry};
  for (const Row& row : kRows) row.read(settings, {row.name, text(row.name, row.implied)});
  const auto value = [&](std::string_view name) { return Stored{name, text(name)}.numbers<1>()[0]; };
  // A plan with a CTF has to have a voltage, though the finish does not read it.
  return {settings,
          {{.box_px = static_cast<int>(value("image_box")), .pixel_angstrom = value("sampling"), .voltage_kv = 300}}};
}

Parameters convertible_form(Parameters parameters, const Parameters& other) {
  const Settings own = finishing_plan(parameters).settings();
  const Settings theirs = finishing_plan(other).settings();
  if (own.method == Method::least_squares && own.blob == kFirstDefaultBlob && theirs.blob == kDefaultBlob) {
    parameters.values["blob"] = other.values.at("blob");
  }
  if (own.copies != theirs.copies && own.method == theirs.method && own.fast == theirs.fast &&
      same_group(own.operators, theirs.operators) && own.helix.has_value() == theirs.helix.has_value()) {
    parameters.values["copies"] = kCopies.at(static_cast<int>(Copies::imposed));
  }
  return parameters;
}

bool lacks_ctf_of(const Parameters& parameters, const Parameters& other) {
  return finishing_plan(parameters).settings().ctf == CtfMode::none &&
         finishing_plan(other).settings().ctf == CtfMode::weighted;
}

std::string describe_differences(const Parameters& a, const std::string& a_name, const Parameters& b,
                                 const std::string& b_name) {
  std::string text;
  const auto report = [&](const std::string& what, const std::string& in_a, const std::string& in_b) {
    text += fmt::format("{}{} is {} in {} but {} in {}", text.empty() ? "" : "; ", what, in_a, a_name, in_b, b_name);
  };
  const auto value = [](const Parameters& parameters, const std::string& name) -> std::string {
    if (!parameters.values.contains(name)) return name == "odd_aberrations" ? "on" : "at its default";
    const std::string& stored = parameters.values.at(name);
    return name == "ctf" && stored == kCtfModes.front() ? "off (--no_ctf)" : stored;
  };
  std::set<std::string> names;
  for (const Parameters* parameters : {&a, &b}) {
    for (const auto& entry : parameters->values) names.insert(entry.first);
  }
  for (const std::string& name : names) {
    if (!same_value(value(a, name), value(b, name))) report(label(name), value(a, name), value(b, name));
  }
  if (!same_group(a.symmetry, b.symmetry)) {
    report(
        "the symmetry (--sym)", fmt::format("a group of order {}", a.symmetry.size()),
        fmt::format("{} of order {}", a.symmetry.size() == b.symmetry.size() ? "another" : "one", b.symmetry.size()));
  }
  return text;
}

}  // namespace recfourier::engine

#include "engine/parameters.hpp"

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

class Reader {
 public:
  explicit Reader(const Parameters& parameters) : values_(parameters.values) {}

  const std::string& text(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) throw Error(fmt::format("the parameter {} is missing", name));
    return found->second;
  }

  std::vector<double> numbers(const std::string& name, std::size_t count) const {
    std::vector<double> result = numbers_in(text(name));
    if (result.size() != count) malformed(name);
    return result;
  }

  double number(const std::string& name) const { return numbers(name, 1).front(); }

  template <class Enum>
  Enum choice(const std::string& name, std::span<const std::string_view> names) const {
    const auto found = std::ranges::find(names, text(name));
    if (found == names.end()) malformed(name);
    return static_cast<Enum>(found - names.begin());
  }

 private:
  [[noreturn]] void malformed(const std::string& name) const {
    throw Error(fmt::format("the parameter {} cannot be \"{}\"", name, text(name)));
  }

  const std::map<std::string, std::string>& values_;
};

}  // namespace

Parameters parameters_of(const Plan& plan, const std::map<std::string, std::string>& further) {
  const Settings& s = plan.settings();
  const BlobShape& blob = plan.blob().shape();
  const auto word = [](const auto& names, auto value) { return std::string(names.at(static_cast<int>(value))); };
  const auto number = [](auto value, bool applies = true) { return applies ? fmt::format("{}", value) : "off"; };
  Parameters parameters{
      {{"method", word(kMethods, s.method)},
       {"image_box", number(plan.optics().front().box_px)},
       {"sampling", number(plan.optics().front().pixel_angstrom)},
       {"box", number(plan.map_box())},
       {"padding", fmt::format("{} {}", s.image_padding, s.grid_padding)},
       {"max_resolution", number(s.max_resolution_per_px)},
       {"blob", fmt::format("{} {} {}", blob.radius_voxels, blob.order, blob.alpha)},
       {"fast", word(kSwitch, s.fast)},
       {"ctf", word(kCtfModes, s.ctf)},
       {"phaseFlipped", word(kSwitch, s.phase_flipped && s.ctf != CtfMode::none)},
       {"minCTF", number(s.min_ctf, s.ctf == CtfMode::divided)},
       {"invert_contrast", word(kSwitch, s.invert_contrast)},
       {"helix", s.helix ? fmt::format("{} {} {}", s.helix->twist_deg, s.helix->rise_angstrom, s.helix->count) : "off"},
       {"ewald", word(kEwaldSigns, s.ewald)},
       {"mask_diameter", number(s.mask_diameter_angstrom, s.ewald != Ewald::off)},
       {"mtf", mtf_summary(plan)}},
      s.symmetry};
  if (s.copies != Copies::inserted) parameters.values["copies"] = word(kCopies, s.copies);
  if (s.only_flip_phases) parameters.values["only_flip_phases"] = "on";
  if (s.intact_first_peak) parameters.values["ctf_intact_first_peak"] = "on";
  parameters.values.insert(further.begin(), further.end());
  return parameters;
}

std::string group_name(const std::vector<Matrix3>& group) {
  std::vector<std::string> names{"ci", "cs", "t",  "td",  "th",  "o",   "oh", "i1",
                                 "i2", "i3", "i4", "i1h", "i2h", "i3h", "i4h"};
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
  const Reader read(parameters);
  const std::vector<double> padding = read.numbers("padding", 2);
  const std::vector<double> blob = read.numbers("blob", 3);
  Settings s{.method = read.choice<Method>("method", kMethods),
             .image_padding = padding[0],
             .grid_padding = padding[1],
             .max_resolution_per_px = read.number("max_resolution"),
             .blob = BlobShape{blob[0], static_cast<int>(blob[1]), blob[2]},
             .fast = read.choice<bool>("fast", kSwitch),
             .ctf = read.choice<CtfMode>("ctf", kCtfModes),
             .phase_flipped = read.choice<bool>("phaseFlipped", kSwitch),
             .invert_contrast = read.choice<bool>("invert_contrast", kSwitch),
             .symmetry = parameters.symmetry,
             .ewald = read.choice<Ewald>("ewald", kEwaldSigns),
             .map_box = static_cast<int>(read.number("box"))};
  s.copies = parameters.values.contains("copies") ? read.choice<Copies>("copies", kCopies) : Copies::inserted;
  s.only_flip_phases = parameters.values.contains("only_flip_phases");
  s.intact_first_peak = parameters.values.contains("ctf_intact_first_peak");
  if (s.ctf == CtfMode::divided) s.min_ctf = read.number("minCTF");
  if (s.ewald != Ewald::off) s.mask_diameter_angstrom = read.number("mask_diameter");
  if (read.text("helix") != "off") {
    const std::vector<double> helix = read.numbers("helix", 3);
    s.helix = Helix{helix[0], helix[1], static_cast<int>(helix[2])};
  }
  // A plan with a CTF has to have a voltage, though the finish does not read it.
  return {s,
          {{.box_px = static_cast<int>(read.number("image_box")),
            .pixel_angstrom = read.number("sampling"),
            .voltage_kv = 300}}};
}

Parameters convertible_form(Parameters parameters, const Parameters& other) {
  const Settings own = finishing_plan(parameters).settings();
  const Settings theirs = finishing_plan(other).settings();
  if (own.method == Method::least_squares && own.blob == kFirstDefaultBlob && theirs.blob == kDefaultBlob) {
    parameters.values["blob"] = other.values.at("blob");
  }
  if (own.copies != theirs.copies && own.method == theirs.method && own.fast == theirs.fast &&
      same_group(own.symmetry, theirs.symmetry) && own.helix.has_value() == theirs.helix.has_value()) {
    parameters.values["copies"] = kCopies.at(static_cast<int>(Copies::imposed));
  }
  return parameters;
}

std::string describe_differences(const Parameters& a, const std::string& a_name, const Parameters& b,
                                 const std::string& b_name) {
  std::string text;
  const auto report = [&](const std::string& what, const std::string& in_a, const std::string& in_b) {
    text += fmt::format("{}{} is {} in {} but {} in {}", text.empty() ? "" : "; ", what, in_a, a_name, in_b, b_name);
  };
  const auto value = [](const Parameters& parameters, const std::string& name) {
    return parameters.values.contains(name) ? parameters.values.at(name) : "at its default";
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

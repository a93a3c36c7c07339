#include "recfourier/core/symmetry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier {
namespace {

using Generators = std::vector<Matrix3>;

constexpr Vector3 kX{1, 0, 0};
constexpr Vector3 kY{0, 1, 0};
constexpr Vector3 kZ{0, 0, 1};
constexpr Matrix3 kInversion{{{-1, 0, 0}, {0, -1, 0}, {0, 0, -1}}};

/// Operators nearer than this are one. Files give axes to about six digits, and the error grows in products;
/// the closest distinct operators of an allowed group are 2π / kMaxSymmetryOrder = 3e-3 apart.
constexpr double kSameOperator = 1e-3;

Matrix3 fold(int order, const Vector3& axis) { return rotation_about(axis, radians(360.0 / order)); }
Matrix3 mirror(const Vector3& normal) { return multiply(kInversion, fold(2, normal)); }

bool same(const Matrix3& a, const Matrix3& b, double tolerance = kSameOperator) {
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      if (std::abs(a[i][j] - b[i][j]) > tolerance) return false;
    }
  }
  return true;
}

bool contains(const std::vector<Matrix3>& operators, const Matrix3& g) {
  return std::ranges::any_of(operators, [&](const Matrix3& known) { return same(known, g); });
}

/// Nothing if the generators give no group within the limit.
std::optional<std::vector<Matrix3>> closure(const Generators& generators) {
  std::vector<Matrix3> group{kIdentity3};
  for (std::size_t i = 0; i < group.size(); ++i) {
    for (const Matrix3& generator : generators) {
      const Matrix3 product = multiply(generator, group[i]);
      if (contains(group, product)) continue;
      if (group.size() == limits::kMaxSymmetryOrder) return std::nullopt;
      group.push_back(product);
    }
  }
  return group;
}

Generators with(Generators generators, const Matrix3& extra) {
  generators.push_back(extra);
  return generators;
}

std::optional<Generators> fixed_group(const std::string& name) {
  const double tau = std::numbers::phi;
  const double sigma = std::sqrt(1 + tau * tau);
  Generators t{fold(3, kZ), fold(2, {0, std::sqrt(2.0), 1})};
  Generators o{fold(3, {1, 1, 1}), fold(4, kZ)};
  Generators i1{fold(2, kX), fold(5, {tau, 0, -1}), fold(3, {tau * tau, 1, 0})};
  Generators i2{fold(2, kZ), fold(5, {1, 0, tau}), fold(3, {0, 1, tau * tau})};
  Generators i3{fold(2, {-1, 0, tau}), fold(5, kZ), fold(3, {-tau * tau, sigma, tau * tau * tau})};
  Generators i4{fold(2, {1, 0, tau}), fold(5, {2, 0, 1}), fold(3, {tau * tau, sigma, tau * tau * tau})};
  if (name == "ci") return Generators{kInversion};
  if (name == "cs") return Generators{mirror(kZ)};
  if (name == "t" || name == "t2") return t;
  if (name == "t1") return Generators{fold(3, {1, 1, 1}), fold(2, kZ)};
  if (name == "td") return with(t, mirror({1, std::sqrt(3.0), 0}));
  if (name == "th") return with(t, kInversion);
  if (name == "o") return o;
  if (name == "oh") return with(o, mirror({0, 1, 1}));
  if (name == "i" || name == "i2") return i2;
  if (name == "i1") return i1;
  if (name == "i3") return i3;
  if (name == "i4") return i4;
  if (name == "ih" || name == "i2h") return with(i2, mirror(kX));
  if (name == "i1h") return with(i1, mirror(kZ));
  if (name == "i3h") return with(i3, mirror({tau, 0, 1}));
  if (name == "i4h") return with(i4, mirror({tau, 0, -1}));
  if (name == "i5" || name == "i5h") {
    throw UsageError(fmt::format("--sym {}: neither Xmipp nor RELION defines its axes; use i1 to i4 or a file", name));
  }
  return std::nullopt;
}

/// cN, cNv, cNh, sN, dN, dNv and dNh.
std::optional<Generators> axial_group(const std::string& name, DihedralAxis dihedral) {
  if (name.size() < 2 || std::isdigit(static_cast<unsigned char>(name[1])) == 0) return std::nullopt;
  int order = 0;
  const char* end = std::from_chars(name.data() + 1, name.data() + name.size(), order).ptr;
  const std::string kind = name[0] + std::string(end);
  constexpr std::array kKinds{"c", "cv", "ch", "s", "d", "dv", "dh"};
  if (std::ranges::find(kKinds, kind) == kKinds.end()) return std::nullopt;
  if (order < 1 || order > limits::kMaxSymmetryOrder) {
    throw UsageError(fmt::format("--sym {}: the order must be from 1 to {}", name, limits::kMaxSymmetryOrder));
  }
  if (kind == "s") {
    if (order % 2 != 0) throw UsageError(fmt::format("--sym {}: sN needs an even N", name));
    return Generators{fold(order / 2, kZ), kInversion};
  }
  const Vector3 two_fold = dihedral == DihedralAxis::x ? kX : kY;
  Generators generators{fold(order, kZ)};
  if (kind[0] == 'd') generators.push_back(fold(2, two_fold));
  if (kind == "cv") generators.push_back(mirror(kY));
  if (kind == "dv") generators.push_back(mirror(two_fold));
  if (kind.ends_with('h')) generators.push_back(mirror(kZ));
  return generators;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

/// The generators that one line of a symmetry file names.
Generators parse_line(std::string_view line) {
  std::vector<std::string_view> words = split(line.substr(0, line.find_first_of("#;")), " \t");
  std::erase(words, std::string_view{});
  if (words.empty()) return {};
  const std::string keyword = lower_case(words[0]);
  const auto numbers = [&](std::size_t count) {
    if (words.size() != count + 1) throw Error(fmt::format("{} takes {} numbers", keyword, count));
    std::vector<double> values(count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::string_view word = words[i + 1].substr(words[i + 1].starts_with('+') ? 1 : 0);
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), values[i]);
      if (error != std::errc{} || end != word.data() + word.size() || !(std::abs(values[i]) < 1e100)) {
        throw Error(fmt::format("'{}' is not a number", words[i + 1]));
      }
    }
    return values;
  };
  const auto direction = [](double x, double y, double z) {
    if (x * x + y * y + z * z < 1e-100) throw Error("the direction is zero");
    return Vector3{x, y, z};
  };
  if (keyword == "rot_axis") {
    const std::vector<double> v = numbers(4);
    if (v[0] < 1 || v[0] > limits::kMaxSymmetryOrder || v[0] != std::floor(v[0])) {
      throw Error(fmt::format("the fold must be a whole number from 1 to {}", limits::kMaxSymmetryOrder));
    }
    return {fold(static_cast<int>(v[0]), direction(v[1], v[2], v[3]))};
  }
  if (keyword == "mirror_plane") {
    const std::vector<double> v = numbers(3);
    return {mirror(direction(v[0], v[1], v[2]))};
  }
  if (keyword == "inversion") return {kInversion};
  // A reconstruction ignores the translations of Xmipp's plane groups.
  if (keyword == "p4212") return {fold(4, kZ), fold(2, kX)};
  if (keyword == "p2_122" || keyword == "p22_12") return {fold(2, kZ), fold(2, kX)};
  // Xmipp skips such a line, and a slip of the pen then gives a map with too little symmetry.
  throw Error("expected rot_axis, mirror_plane or inversion");
}

std::optional<SignedPermutation> as_signed_permutation(const Matrix3& g) {
  SignedPermutation permutation{};
  Matrix3 exact{};
  for (int i = 0; i < 3; ++i) {
    const auto largest = std::ranges::max_element(g[i], {}, [](double x) { return std::abs(x); });
    permutation.axis[i] = static_cast<int>(largest - g[i].begin());
    permutation.sign[i] = *largest < 0 ? -1 : 1;
    exact[i][permutation.axis[i]] = permutation.sign[i];
  }
  // Tighter than kSameOperator: an axis that is really a little off must not be snapped to the grid.
  if (!same(g, exact, 1e-7)) return std::nullopt;
  return permutation;
}

}  // namespace

std::optional<std::vector<Matrix3>> point_group(std::string_view name, DihedralAxis dihedral) {
  const std::string lower = lower_case(name);
  std::optional<Generators> generators = fixed_group(lower);
  if (!generators) generators = axial_group(lower, dihedral);
  if (!generators) return std::nullopt;
  auto group = closure(*generators);
  if (!group) throw UsageError(fmt::format("--sym {} has more than {} operators", name, limits::kMaxSymmetryOrder));
  return group;
}

std::vector<Matrix3> parse_symmetry(std::string_view text, std::string_view file) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Generators generators;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    try {
      for (const Matrix3& g : parse_line(line)) {
        if (!contains(generators, g)) generators.push_back(g);
      }
      if (generators.size() > limits::kMaxSymmetryOrder) throw Error("too many operators");
    } catch (const Error& error) {
      throw Error(fmt::format("{}, line {}: {}", file, number, error.what()));
    }
  }
  if (generators.empty()) throw Error(fmt::format("{}: no rot_axis, mirror_plane or inversion line", file));
  auto group = closure(generators);
  if (!group) {
    throw Error(
        fmt::format("{}: these axes do not close into a point group of at most {} operators; check their "
                    "directions, and give six digits or more",
                    file, limits::kMaxSymmetryOrder));
  }
  return *group;
}

SymmetrySplit split_symmetry(const std::vector<Matrix3>& group, bool about_z_only) {
  SymmetrySplit result;
  std::vector<Matrix3> subgroup;
  for (const Matrix3& g : group) {
    const auto permutation = as_signed_permutation(g);
    if (!permutation || (about_z_only && (g[2][2] < 0.5 || determinant(g) < 0))) continue;
    result.grid_operators.push_back(*permutation);
    subgroup.push_back(g);
  }
  // With axes of few digits, only part of a subgroup may pass the test above. Then there is no shortcut.
  const auto closed = [&](const Matrix3& a) {
    return std::ranges::all_of(subgroup, [&](const Matrix3& b) { return contains(subgroup, multiply(a, b)); });
  };
  std::vector<Matrix3> covered;
  for (const Matrix3& g : group) {
    if (contains(covered, g)) continue;
    result.coset_operators.push_back(g);
    for (const Matrix3& h : subgroup) covered.push_back(multiply(h, g));
  }
  if (covered.size() != group.size() || !std::ranges::all_of(subgroup, closed)) {
    return {{SignedPermutation{{0, 1, 2}, {1, 1, 1}}}, group};
  }
  return result;
}

}  // namespace recfourier

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "recfourier/core/error.hpp"
#include "recfourier/core/symmetry.hpp"

namespace recfourier {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

double distance(const Matrix3& a, const Matrix3& b) {
  double largest = 0;
  for (int i = 0; i < 9; ++i) largest = std::max(largest, std::abs(a[i / 3][i % 3] - b[i / 3][i % 3]));
  return largest;
}

std::vector<Matrix3> group(std::string_view name, DihedralAxis axis = DihedralAxis::x) {
  return point_group(name, axis).value_or(std::vector<Matrix3>{});
}

bool holds(const std::vector<Matrix3>& operators, const Matrix3& g) {
  return std::ranges::any_of(operators, [&](const Matrix3& known) { return distance(known, g) < 1e-4; });
}

TEST(Pose, EulerMatrixIsXmipps) {
  const Matrix3 from_xmipp{{{-0.279453821, 0.923720837, -0.262002630},
                            {-0.694109138, -0.005813254, 0.719846310},
                            {0.663413948, 0.383022222, 0.642787610}}};
  EXPECT_LT(distance(euler_matrix({30, 50, 70}), from_xmipp), 1e-9);
}

TEST(Pose, AnglesSurviveARoundTripAtThePolesToo) {
  for (const float tilt_deg : {0.0F, 1e-6F, 50.0F, 90.0F, 180.0F, 230.0F}) {
    const Matrix3 a = euler_matrix({-130, tilt_deg, 70});
    EXPECT_LT(distance(euler_matrix(euler_angles(a)), a), 1e-6) << tilt_deg;
  }
}

TEST(Symmetry, GroupsHaveTheirOrdersAndCosets) {
  struct Expected {
    const char* name;
    std::size_t order, insertions;
  };
  for (const auto& [name, order, insertions] : std::initializer_list<Expected>{
           {"c1", 1, 1},    {"C4", 4, 1},     {"c99", 99, 99},  {"ci", 2, 1},        {"cs", 2, 1},   {"c3v", 6, 3},
           {"c5h", 10, 5},  {"s6", 6, 3},     {"d2", 4, 1},     {"d7", 14, 7},       {"d3v", 12, 3}, {"d5h", 20, 5},
           {"t", 12, 12},   {"td", 24, 12},   {"th", 24, 12},   {"o", 24, 1},        {"oh", 48, 1},  {"i", 60, 5},
           {"i1", 60, 5},   {"i2", 60, 5},    {"i3", 60, 30},   {"i4", 60, 30},      {"ih", 120, 5}, {"i1h", 120, 5},
           {"i2h", 120, 5}, {"i3h", 120, 30}, {"i4h", 120, 30}, {"d1000", 2000, 250}}) {
    const std::vector<Matrix3> operators = group(name);
    EXPECT_EQ(operators.size(), order) << name;
    const SymmetrySplit split = split_symmetry(operators);
    EXPECT_EQ(split.coset_operators.size(), insertions) << name;
    EXPECT_EQ(split.grid_operators.size() * insertions, order) << name;
  }
}

TEST(Symmetry, TheDihedralAxisIsOnXOrOnY) {
  const Matrix3 about_y = rotation_about({0, 1, 0}, radians(180));
  EXPECT_FALSE(holds(group("d7"), about_y));
  EXPECT_TRUE(holds(group("d7", DihedralAxis::y), about_y));
}

TEST(Symmetry, OtherNamesAreUnknownOrRefused) {
  for (const char* name : {"", "c", "x3", "c3x", "c-3", "i6", "sym.txt"}) EXPECT_FALSE(point_group(name)) << name;
  for (const char* name : {"i5", "I5h", "s3", "c0", "d1001", "c99999999999"}) {
    EXPECT_THROW(point_group(name), UsageError) << name;
  }
}

TEST(Symmetry, AFileAsPeopleSaveItGivesTheGroup) {
  const auto operators = parse_symmetry(
      "\xEF\xBB\xBF# icosahedral\r\n\r\nrot_axis 2 0 0 +1\r\n ROT_AXIS\t5 0.525731 0 0.850651 ; five-fold\r\n"
      "rot_axis 3 0 1 2.618034",
      "i2.sym");
  ASSERT_EQ(operators.size(), 60U);
  for (const Matrix3& g : group("i2")) EXPECT_TRUE(holds(operators, g));
  const SymmetrySplit split = split_symmetry(operators);
  EXPECT_EQ(split.coset_operators.size() * split.grid_operators.size(), 60U);
  EXPECT_EQ(parse_symmetry("mirror_plane 0 0 2\ninversion\n", "f").size(), 4U);
}

TEST(Symmetry, ABadFileIsRefusedWithItsLine) {
  const auto refuses = [](const char* text, const std::string& message) {
    EXPECT_THAT([&] { parse_symmetry(text, "f.sym"); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  refuses("inversion\nrot_axis 3 0 0", "f.sym, line 2: rot_axis takes 4 numbers");
  refuses("rot_axis 3 0 0 1,5", "line 1: '1,5' is not a number");
  refuses("rot_axis 2.5 0 0 1", "whole number");
  refuses("mirror_plane 0 0 0", "direction is zero");
  refuses("rot_axes 3 0 0 1", "expected rot_axis");
  refuses("# nothing", "no rot_axis");
  refuses("rot_axis 5 0 0 1\nrot_axis 3 1 0 0", "do not close");
}

}  // namespace
}  // namespace recfourier

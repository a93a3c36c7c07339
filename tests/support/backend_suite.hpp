#pragma once

// The tests that every fast backend must pass. Link the target backend_suite, and write in namespace recfourier::test:
//   RECFOURIER_BACKEND_SUITE(Cpu, std::vector<Candidate>{{"avx2", make_it}});

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <tuple>
#include <vector>

#include "support/gaussian_set.hpp"

namespace recfourier::test {

struct Candidate {
  std::string name;
  std::function<std::unique_ptr<Backend>(const Plan&, const BackendOptions&)> make;
  /// Returns the reason to skip, or nothing if the backend can run here.
  std::function<std::string()> unavailable = [] { return std::string(); };
};

/// One comparison with the reference backend.
struct Scenario {
  std::string name;
  std::function<void(Settings&, ImageSet&)> prepare;
  int box = 16;
  int count = 120;
  bool covers_grid = true;  ///< Then the maps are compared, as well as the sums.
};

std::vector<Scenario> scenarios();

inline std::ostream& operator<<(std::ostream& out, const Candidate& candidate) { return out << candidate.name; }
inline std::ostream& operator<<(std::ostream& out, const Scenario& scenario) { return out << scenario.name; }

class AgainstReference : public testing::TestWithParam<std::tuple<Candidate, Scenario>> {
  void SetUp() override;
};

class BackendContract : public testing::TestWithParam<Candidate> {
  void SetUp() override;
};

}  // namespace recfourier::test

#define RECFOURIER_BACKEND_SUITE(prefix, ...)                                                                     \
  INSTANTIATE_TEST_SUITE_P(                                                                                       \
      prefix, AgainstReference, testing::Combine(testing::ValuesIn(__VA_ARGS__), testing::ValuesIn(scenarios())), \
      [](const auto& test) { return std::get<0>(test.param).name + "_" + std::get<1>(test.param).name; });        \
  INSTANTIATE_TEST_SUITE_P(prefix, BackendContract, testing::ValuesIn(__VA_ARGS__),                               \
                           [](const auto& test) { return test.param.name; })

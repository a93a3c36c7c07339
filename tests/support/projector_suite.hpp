#pragma once

// The tests that every fast projector must pass. Link the target projector_suite, and write in recfourier::test:
//   RECFOURIER_PROJECTOR_SUITE(Cpu, std::vector<ProjectorCandidate>{{"avx2", make_it}});

#include "recfourier/core/projector.hpp"
#include "support/backend_suite.hpp"

namespace recfourier::test {

struct ProjectorCandidate {
  std::string name;
  std::function<std::unique_ptr<Projector>(const Plan&, const ProjectorOptions&)> make;
  /// Returns the reason to skip, or nothing if the projector can run here.
  std::function<std::string()> unavailable = [] { return std::string(); };
};

inline std::ostream& operator<<(std::ostream& out, const ProjectorCandidate& candidate) {
  return out << candidate.name;
}

class Projection : public testing::TestWithParam<ProjectorCandidate> {
  void SetUp() override;
};

/// Voxels of white noise.
std::vector<float> noise_map(int box, std::uint32_t seed = 1);

}  // namespace recfourier::test

#define RECFOURIER_PROJECTOR_SUITE(prefix, ...) \
  INSTANTIATE_TEST_SUITE_P(prefix, Projection, testing::ValuesIn(__VA_ARGS__), testing::PrintToStringParamName())

#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "cpu/instruction_set.hpp"
#include "support/backend_suite.hpp"

namespace recfourier::test {

/// The cpu backend with each instruction set.
inline std::vector<Candidate> cpu_candidates() {
  std::vector<Candidate> candidates;
  for (const auto set : {cpu::InstructionSet::portable, cpu::InstructionSet::avx2, cpu::InstructionSet::avx512}) {
    candidates.push_back(
        {std::string(cpu::name(set)),
         [set](const Plan& plan, const BackendOptions& options) { return cpu::make_backend(plan, options, set); },
         [set] {
           const bool usable = std::ranges::count(cpu::usable_instruction_sets(), set) > 0;
           return usable ? std::string() : "this processor has no " + std::string(cpu::name(set));
         }});
  }
  return candidates;
}

}  // namespace recfourier::test

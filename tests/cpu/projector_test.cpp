#include <algorithm>

#include "cpu/instruction_set.hpp"
#include "recfourier/cpu_reference/reference_projector.hpp"
#include "support/projector_suite.hpp"

namespace recfourier::test {
namespace {

std::vector<ProjectorCandidate> host_projectors() {
  std::vector<ProjectorCandidate> candidates{{"reference", reference::make_projector}};
  for (const auto set : {cpu::InstructionSet::portable, cpu::InstructionSet::avx2, cpu::InstructionSet::avx512}) {
    candidates.push_back(
        {std::string(cpu::name(set)),
         [set](const Plan& plan, const ProjectorOptions& options) { return cpu::make_projector(plan, options, set); },
         [set] {
           const bool usable = std::ranges::count(cpu::usable_instruction_sets(), set) > 0;
           return usable ? std::string() : "this processor has no " + std::string(cpu::name(set));
         }});
  }
  return candidates;
}

}  // namespace

RECFOURIER_PROJECTOR_SUITE(Cpu, host_projectors());

}  // namespace recfourier::test

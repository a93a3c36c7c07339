#include "cpu/instruction_set.hpp"

#include <algorithm>
#include <string>

#include "cpu/kernels.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::cpu {

std::string_view name(InstructionSet set) {
  if (set == InstructionSet::avx512) return "avx512";
  return set == InstructionSet::avx2 ? "avx2" : "portable";
}

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets{InstructionSet::portable};
#ifdef RECFOURIER_X86_KERNELS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back(InstructionSet::avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back(InstructionSet::avx512);
  }
#endif
  return sets;
}

const Kernels& kernels_for(InstructionSet set) {
  const std::vector<InstructionSet> usable = usable_instruction_sets();
  if (std::find(usable.begin(), usable.end(), set) == usable.end()) {
    throw Error("this processor cannot run the " + std::string(name(set)) + " code");
  }
#ifdef RECFOURIER_X86_KERNELS
  if (set == InstructionSet::avx512) return avx512::kernels();
  if (set == InstructionSet::avx2) return avx2::kernels();
#endif
  return portable::kernels();
}

}  // namespace recfourier::cpu

#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "recfourier/core/projector.hpp"

namespace recfourier::cpu {

struct Kernels;

/// The versions of the inner loops. They agree to rounding, but not in every bit.
enum class InstructionSet { portable, avx2, avx512 };

std::string_view name(InstructionSet set);
/// Those that this build has and this processor runs, the fastest last.
std::vector<InstructionSet> usable_instruction_sets();
/// Throws Error if `set` is not usable.
const Kernels& kernels_for(InstructionSet set);

/// cpu::make_backend() with the choice made by the caller.
std::unique_ptr<Backend> make_backend(const Plan& plan, const BackendOptions& options, InstructionSet set);
/// The same for cpu::make_projector().
std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& options, InstructionSet set);

}  // namespace recfourier::cpu

#include <algorithm>
#include <functional>

#include "cpu/finish/host_volumes.hpp"
#include "cpu/instruction_set.hpp"
#include "recfourier/cpu/cpu_backend.hpp"

namespace recfourier::cpu {

void convert_sums(Sums& sums, const Plan& from, const Plan& to, int threads) {
  const Kernels& kernels = kernels_for(usable_instruction_sets().back());
  const FinishRequest in_place{.keep_sums = false};
  const auto change = [&](const std::function<void(HostVolumes&)>& step) {
    HostVolumes volumes(from, kernels, {&sums}, in_place, threads);
    step(volumes);
    sums = volumes.take_sums();
  };
  if (from.settings().copies == Copies::pending && to.settings().copies != Copies::pending) {
    change([&](HostVolumes& volumes) { complete_sums(from, in_place, volumes); });
  }
  // Sums whose copies stay pending have the blob's apodisation alone, but B₂ cancels in the ratio.
  const SpaceFactor wanted = apodisation(to, to.grid().size);
  const SpaceFactor present = apodisation(from, to.grid().size);
  if (wanted == present) return;
  const SpaceFactor ratio = wanted.divided_by(present);

  change([&](HostVolumes& volumes) { volumes.apodise(ratio); });
  HostArray<std::complex<float>> values = std::exchange(sums.num, HostArray<std::complex<float>>(sums.den.size()));
  std::ranges::copy(sums.den, sums.num.begin());
  change([&](HostVolumes& volumes) { volumes.apodise(ratio); });
  std::ranges::transform(sums.num, sums.den.begin(), [](std::complex<float> weight) { return weight.real(); });
  sums.num = std::move(values);
}

bool needs_conversion(const Plan& from, const Plan& to) {
  // With --fast the blob comes in only at the finish.
  return (from.blob().shape() != to.blob().shape() && !to.settings().fast) || from.regrids() != to.regrids() ||
         from.imposes() != to.imposes();
}

std::size_t conversion_bytes(Grid grid) { return 3 * sizeof(std::complex<float>) * grid.voxels(); }

}  // namespace recfourier::cpu

#include "recfourier/cpu/map_transforms.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/fft_plan.hpp"
#include "cpu/instruction_set.hpp"
#include "cpu/maps/map_kernels.hpp"

namespace recfourier::cpu {
namespace {

const MapKernels& map_kernels_for([[maybe_unused]] InstructionSet set) {
#ifdef RECFOURIER_X86_KERNELS
  if (set == InstructionSet::avx512) return avx512::map_kernels();
  if (set == InstructionSet::avx2) return avx2::map_kernels();
#endif
  return portable::map_kernels();
}

/// One vector more than a row needs, which keeps the rows out of each other's cache sets.
int strip_stride(int box) { return ((box + kMaxLanes - 1) / kMaxLanes + 1) * kMaxLanes; }

}  // namespace

InstructionSet fastest_instruction_set() { return usable_instruction_sets().back(); }

class MapWorkspace {
 public:
  MapWorkspace(int size, std::size_t bytes, InstructionSet set)
      : kernels_(&map_kernels_for(set)), plan_(size), scratch_(bytes / sizeof(float)) {}

  /// Calls a kernel, whose first two arguments are always these.
  template <class Kernel, class... Arguments>
  void run(Kernel MapKernels::*kernel, const Arguments&... arguments) {
    (kernels_->*kernel)(plan_.tables(), scratch_.data(), arguments...);
  }
  /// A sheet's, at the end of its scratch.
  Strip strip(int first) {
    const int box = plan_.tables().size;
    return {scratch_.end() - Sheet::kStripRows * strip_stride(box), strip_stride(box), first,
            std::min(Sheet::kStripRows, box - first)};
  }

 private:
  const MapKernels* kernels_;
  FftPlan plan_;
  HostArray<float> scratch_;
};

Sheet::Sheet(int box, InstructionSet set) : work_(std::make_unique<MapWorkspace>(box, bytes(box), set)) {}
Sheet::Sheet(Sheet&&) noexcept = default;
Sheet& Sheet::operator=(Sheet&&) noexcept = default;
Sheet::~Sheet() = default;

std::size_t Sheet::bytes(int box) {
  return sizeof(float) * (transform_scratch_floats(box) + kStripRows * strip_stride(box));
}

void Sheet::set_row(int row, const std::complex<float>* values, int columns) {
  work_->run(&MapKernels::set_row, row, reinterpret_cast<const float*>(values), columns);
}

void Sheet::transform(int columns) { work_->run(&MapKernels::transform, columns); }

void Sheet::get_row(int row, Direction direction, std::complex<float>* values, int columns) const {
  work_->run(&MapKernels::get_row, static_cast<int>(direction) * row, reinterpret_cast<float*>(values), columns);
}

float* Sheet::strip_row(int row) {
  const Strip strip = work_->strip(0);
  return strip.data + row * strip.stride;
}

void Sheet::set_from_strip(int first) { work_->run(&MapKernels::set_from_strip, work_->strip(first)); }

void Sheet::get_into_strip(int first, int columns) {
  work_->run(&MapKernels::get_into_strip, work_->strip(first), columns);
}

WindowedSpectra::WindowedSpectra(int small_box, std::span<const float> profile, InstructionSet set)
    : work_(std::make_unique<MapWorkspace>(small_box, bytes(small_box), set)), profile_(profile) {}
WindowedSpectra::WindowedSpectra(WindowedSpectra&&) noexcept = default;
WindowedSpectra& WindowedSpectra::operator=(WindowedSpectra&&) noexcept = default;
WindowedSpectra::~WindowedSpectra() = default;

std::size_t WindowedSpectra::bytes(int small_box) {
  const std::size_t planes = 1 + 2 * (small_box / 2 + 1);
  return sizeof(float) * (column_scratch_floats(small_box) + column_floats(small_box, 3 * kMaxLanes) +
                          planes * column_floats(small_box, small_box));
}

void WindowedSpectra::cross_power(Map a, Map b, const std::array<int, 3>& centre,
                                  std::span<std::array<double, 3>> sums) {
  const WindowedMaps maps{.voxels = {a.volume->voxels.data(), b.volume->voxels.data()},
                          .scales = {a.scale, b.scale},
                          .box = a.volume->box,
                          .centre = {centre[0], centre[1], centre[2]},
                          .radius = static_cast<int>(std::sqrt(profile_.size())),
                          .profile = profile_.data()};
  std::ranges::fill(sums, std::array<double, 3>{});
  work_->run(&MapKernels::add_windowed_power, maps, static_cast<int>(sums.size()) - 1, sums.front().data());
}

}  // namespace recfourier::cpu

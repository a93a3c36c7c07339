#include "gpu/finish/block_sweeps.hpp"

#include <algorithm>

#include "gpu/finish/sweep_kernels.hpp"

namespace recfourier::gpu {
namespace {

FftShape::Side real_side(Grid grid) { return {grid.size, 1, 1LL * grid.size * grid.size}; }
FftShape::Side complex_side(Grid grid) { return {grid.row_length(), 1, static_cast<long long>(grid.plane_voxels())}; }

class BlockSweeps final : public Sweeps {
 public:
  BlockSweeps(const FinishSizes& sizes, const BlockPlans& plans, cudaStream_t stream)
      : grid_(sizes.grid),
        sizes_(sizes),
        plans_(plans),
        stream_(stream),
        block_(std::max(sizes_.planes_per_call * grid_.plane_voxels(),
                        std::size_t{1} * sizes_.columns_per_call * grid_.size)),
        real_(std::size_t{1} * sizes_.planes_per_call * grid_.size * grid_.size),
        fft_work_(std::max(
            {plans.planes_forward.work_bytes(), plans.planes_inverse.work_bytes(), plans.along_z.work_bytes()})) {
    for (const FftPlan* fft : {&plans.planes_forward, &plans.planes_inverse, &plans.along_z}) {
      fft->use_work_area(fft_work_.data());
    }
  }

  void inverse_along_z(float2* num, const DeviceDivisor& divisor, const PlaneStack& stack) override {
    for_columns([&](const Columns& columns) {
      load_columns(columns, {num, -grid_.centre(), grid_.size, false}, divisor, stream_);
      inverse_to(columns, stack);
    });
  }

  void inverse_along_z(const float* den, const PlaneStack& stack) override {
    for_columns([&](const Columns& columns) {
      load_columns(columns, den, stream_);
      inverse_to(columns, stack);
    });
  }

  void forward_along_z(const PlaneStack& stack) override {
    for_columns([&](const Columns& columns) {
      forward_from(columns, stack);
      store_columns(columns, stack, true, stream_);
    });
  }

  void forward_along_z(const PlaneStack& stack, float* values) override {
    for_columns([&](const Columns& columns) {
      forward_from(columns, stack);
      store_columns(columns, values, stream_);
    });
  }

  void filter_along_z(const PlaneStack& stack, const DeviceDivisor& divisor, bool normal) override {
    for_columns([&](const Columns& columns) {
      forward_from(columns, stack);
      filter_columns(columns, divisor, normal, stream_);
      inverse_to(columns, stack);
    });
  }

  void forward_planes(const float* volume, const PlaneStack& stack) override {
    for_planes(stack, [&](const PlaneBlock& block) {
      pad_volume(block, volume, stack.count, stream_);
      forward_to(block, stack);
    });
  }

  void inverse_planes(const PlaneStack& stack, float scale, DeviceFactor factor, float* volume) override {
    for_planes(stack, [&](const PlaneBlock& block) {
      inverse_from(block, stack);
      crop_volume(block, scale, factor, volume, stack.count, stream_);
    });
  }

  void scale_in_real_space(const PlaneStack& stack, float scale, DeviceFactor factor) override {
    for_planes(stack, [&](const PlaneBlock& block) {
      inverse_from(block, stack);
      scale_planes(block, scale, factor, stream_);
      forward_to(block, stack);
    });
  }

 private:
  template <class Work>
  void for_columns(const Work& work) const {
    for (std::size_t first = 0; first < grid_.plane_voxels(); first += sizes_.columns_per_call) {
      work(Columns{grid_, static_cast<unsigned>(first), sizes_.columns_per_call, block_.data()});
    }
  }

  template <class Work>
  void for_planes(const PlaneStack& stack, const Work& work) const {
    const int step = sizes_.planes_per_call;
    for (int i = 0; i < stack.count; i += step) {
      work(PlaneBlock{grid_, stack.first_z + i, std::min(step, stack.count - i), step, real_.data(), block_.data()});
    }
  }

  void forward_from(const Columns& columns, const PlaneStack& stack) const {
    load_columns(columns, stack, {}, stream_);
    plans_.along_z.forward(columns.data, columns.data);
  }

  void inverse_to(const Columns& columns, const PlaneStack& stack) const {
    plans_.along_z.inverse(columns.data, columns.data);
    store_columns(columns, stack, false, stream_);
  }

  void forward_to(const PlaneBlock& block, const PlaneStack& stack) const {
    plans_.planes_forward.forward(block.real, block.transforms);
    store_planes(block, stack, stream_);
  }

  void inverse_from(const PlaneBlock& block, const PlaneStack& stack) const {
    load_planes(block, stack, stream_);
    plans_.planes_inverse.inverse(block.transforms, block.real);
  }

  Grid grid_;
  const FinishSizes& sizes_;
  const BlockPlans& plans_;
  cudaStream_t stream_;
  DeviceArray<float2> block_;  ///< Of columns or of planes.
  DeviceArray<float> real_;
  DeviceArray<std::byte> fft_work_;
};

}  // namespace

BlockPlans::BlockPlans(const FinishSizes& sizes, cudaStream_t stream)
    : planes_forward(
          {CUFFT_R2C, 2, sizes.grid.size, sizes.planes_per_call, real_side(sizes.grid), complex_side(sizes.grid)},
          stream),
      planes_inverse(
          {CUFFT_C2R, 2, sizes.grid.size, sizes.planes_per_call, complex_side(sizes.grid), real_side(sizes.grid)},
          stream),
      along_z({CUFFT_C2C,
               1,
               sizes.grid.size,
               sizes.columns_per_call,
               {0, sizes.columns_per_call, 1},
               {0, sizes.columns_per_call, 1}},
              stream) {}

std::unique_ptr<Sweeps> make_block_sweeps(const FinishSizes& sizes, const BlockPlans& plans, cudaStream_t stream) {
  return std::make_unique<BlockSweeps>(sizes, plans, stream);
}

}  // namespace recfourier::gpu

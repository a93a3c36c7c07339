#include "recfourier/cpu/cpu_projector.hpp"

#include <algorithm>
#include <utility>

#include "cpu/fft_plan.hpp"
#include "cpu/instruction_set.hpp"
#include "cpu/parallel.hpp"

namespace recfourier::cpu {
namespace {

/// The sizes of a MapSpectrum.
struct SpectrumLayout {
  explicit SpectrumLayout(Grid grid)
      : extent(spectrum_extent(grid)),
        row_floats(((extent - 1) / MapSpectrum::kLineStarts + 1) * MapSpectrum::kPageFloats),
        rows(2 * extent / MapSpectrum::kPageEdge + 1) {}

  /// With a line to spare, since four numbers are read where three are needed.
  std::size_t floats() const { return std::size_t{1} * row_floats * rows * rows + MapSpectrum::kLineFloats; }
  MapSpectrum view(float* data) const {
    return {data, extent, row_floats, row_floats / MapSpectrum::kLayerFloats * rows};
  }

  int extent;
  int row_floats;
  int rows;
};

/// Where the parts of a thread's scratch begin, for images of one frame.
struct ImageScratch {
  explicit ImageScratch(const Frame& frame)
      : pixels(std::size_t{1} * frame.box_px * frame.box_px),
        run(std::max<std::size_t>(kRunPixels / pixels, 1)),
        slice(Scratch::aligned(
            std::max<std::size_t>(transform_scratch_floats(frame.padded_px),
                                  std::size_t{kSliceScratchFloats} * (frame.padded_px / 2 + kMaxLanes)))),
        images(slice + plane_floats(frame.padded_px, frame.padded_px / 2 + 1)),
        floats(images + run * pixels) {}

  /// A sink gets about this many at a time, which are still in the cache.
  static constexpr std::size_t kRunPixels = 1 << 16;

  std::size_t pixels;
  std::size_t run;
  std::size_t slice;
  std::size_t images;
  std::size_t floats;
};

std::size_t stack_plane_floats(Grid grid) { return plane_floats(grid.size + kSpareBlocks, grid.row_length()); }

std::size_t map_scratch_floats(const Plan& plan) {
  return transform_scratch_floats(plan.grid().size) + std::size_t{1} * plan.map_box() * plan.map_box();
}

std::size_t image_scratch_floats(const Plan& plan) {
  return ImageScratch(
             std::ranges::max(plan.frames(), {}, [](const Frame& frame) { return ImageScratch(frame).floats; }))
      .floats;
}

class CpuProjector final : public Projector {
 public:
  CpuProjector(Plan plan, const ProjectorOptions& options, InstructionSet set)
      : plan_(std::move(plan)),
        options_(options),
        kernels_(kernels_for(set)),
        tables_(projection_tables(plan_)),
        layout_(plan_.grid()),
        scratch_(options.threads, image_scratch_floats(plan_)) {
    check_projection_plan(plan_);
    for (int map = 0; map < options.map_count; ++map) spectra_.emplace_back(layout_.floats());
  }

  void set_map(int map, std::span<const float> voxels) override {
    check_map(plan_, options_, map, voxels.size());
    const Grid grid = plan_.grid();
    const int box = plan_.map_box();
    const FftPlan fft(grid.size);
    HostArray<float> planes(box * stack_plane_floats(grid));
    const PlaneStack stack{shape_of(fft, box, grid.size), -(box / 2), box, stack_plane_floats(grid), planes.data()};
    Scratch scratch(options_.threads, map_scratch_floats(plan_));
    const std::vector<double> correction = spline_correction(plan_);
    parallel_for(box, options_.threads, [&](int z, int worker) {
      float* plane = scratch.of(worker) + transform_scratch_floats(grid.size);
      const float* from = &voxels[std::size_t{1} * z * box * box];
      for (int y = 0; y < box; ++y) {
        const double across = correction[y] * correction[z];
        for (int x = 0; x < box; ++x) plane[y * box + x] = static_cast<float>(*from++ * across * correction[x]);
      }
      kernels_.forward_plane(stack.shape, plane, 0, stack.data + z * stack.plane_floats, scratch.of(worker));
    });
    const MapSpectrum spectrum = layout_.view(spectra_[map].data());
    parallel_for(2 * grid.reach() + 1, options_.threads, [&](int row, int worker) {
      kernels_.spectrum_row(stack, row - grid.reach() + grid.centre(), spectrum, scratch.of(worker));
    });
  }

  void project(std::span<const Particle> particles, const ImageSink& sink) override {
    check_projected(plan_, options_, particles);
    if (particles.empty()) return;
    const Frame& frame = plan_.frame_of(particles.front().optics);
    const SampleRule rule = projection_rule(plan_, frame);
    const FftPlan fft(frame.padded_px);
    const PlaneShape shape = shape_of(fft, frame.box_px, 2 * rule.reach + 1);
    const ImageScratch parts(frame);
    const auto runs = static_cast<int>((particles.size() + parts.run - 1) / parts.run);
    parallel_for(runs, options_.threads, [&](int run, int worker) {
      float* scratch = scratch_.of(worker);
      const std::size_t first = run * parts.run;
      const std::size_t count = std::min(parts.run, particles.size() - first);
      for (std::size_t i = 0; i < count; ++i) {
        const View view = make_view(plan_, particles[first + i]);
        const SampleSource source{rule, view.terms, &tables_.groups[view.terms.optics], tables_.mtf_gains.data()};
        kernels_.read_slice(source, view, layout_.view(spectra_[view.map].data()), shape, scratch + parts.slice,
                            scratch);
        kernels_.inverse_plane(shape, scratch + parts.slice, scratch + parts.images + i * parts.pixels, scratch);
      }
      sink(first, {scratch + parts.images, count * parts.pixels});
    });
  }

 private:
  PlaneShape shape_of(const FftPlan& fft, int box, int rows) const {
    return {fft.tables(), box, rows, fft.tables().size / 2 / kernels_.lanes + 1};
  }

  Plan plan_;
  ProjectorOptions options_;
  const Kernels& kernels_;
  OpticsTables tables_;
  SpectrumLayout layout_;
  std::vector<HostArray<float>> spectra_;
  Scratch scratch_;
};

}  // namespace

std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& options, InstructionSet set) {
  return std::make_unique<CpuProjector>(plan, options, set);
}

std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& options) {
  return make_projector(plan, options, usable_instruction_sets().back());
}

std::size_t projector_bytes(const Plan& plan, const ProjectorOptions& options) {
  return sizeof(float) *
         (options.map_count * SpectrumLayout(plan.grid()).floats() + plan.map_box() * stack_plane_floats(plan.grid()) +
          options.threads * (map_scratch_floats(plan) + image_scratch_floats(plan)));
}

}  // namespace recfourier::cpu

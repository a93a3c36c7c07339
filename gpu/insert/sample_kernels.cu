#include "gpu/insert/sample_kernels.hpp"

#include "gpu/insert/packed_sample.cuh"
#include "gpu/runtime/tile_fft.cuh"

namespace recfourier::gpu {
namespace {

constexpr int kRowsPerBlock = 8;  // A warp takes a row.

__device__ const float2* row_of(const SampleJob& job, std::uint32_t image, int row) {
  const std::size_t place = std::size_t{1} * row * job.images_per_row + (image - job.first_image);
  return job.transforms + place * Grid{job.padded_px}.row_length();
}

template <SampleKind Kind>
class SampleWriter {
 public:
  __device__ SampleWriter(const SampleJob& job, unsigned spectrum)
      : job_(job),
        terms_(job.terms[spectrum]),
        origin_(job.samples + spectrum * job.layout.samples + job.layout.origin),
        wavelength_angstrom_(Kind == SampleKind::side_bands ? job.optics[terms_.optics].wavelength_angstrom : 0) {}

  /// value() gives the image's transform at p, and is called only if that is kept.
  /// With `BothBands` it also writes the next spectrum, the other side band.
  template <bool BothBands = false, class Value>
  __device__ void write(int px, int py, const Value& value) const {
    if (px > job_.layout.extent || px * px + py * py > job_.layout.written_sq) return;
    Sample own{0, 0, 0};
    Sample other{0, 0, 0};
    if (job_.rule.keeps(px, py) && terms_.keeps(px, py)) own = sample(px, py, value(), BothBands ? &other : nullptr);
    uint2* place = origin_ + (py * job_.layout.pitch + px);
    *place = pack(own);
    if (BothBands) place[job_.layout.samples] = pack(other);
  }

 private:
  // What is constant here, the compiler drops from make_sample().
  __device__ Sample sample(int px, int py, float2 value, Sample* other_band) const {
    SampleRule rule = job_.rule;
    if (Kind != SampleKind::plain) rule.ctf = Kind == SampleKind::divided ? CtfMode::divided : CtfMode::weighted;
    OpticsTerms bare{};
    bare.wavelength_angstrom = wavelength_angstrom_;
    bare.even_degree = bare.odd_degree = bare.mtf_offset = -1;
    const OpticsTerms* optics = Kind == SampleKind::side_bands ? &bare : job_.optics + terms_.optics;
    return make_sample<Kind == SampleKind::plain>(rule, terms_, optics, job_.mtf_gains, px, py, value.x, value.y,
                                                  other_band);
  }

  const SampleJob& job_;
  SpectrumTerms terms_;
  uint2* origin_;
  double wavelength_angstrom_;
};

template <SampleKind Kind>
__global__ void sample_kernel(const __grid_constant__ SampleJob job) {
  const int py = static_cast<int>(blockIdx.y * kRowsPerBlock + threadIdx.y) - job.layout.extent;
  if (py > job.layout.extent) return;
  const SampleWriter<Kind> writer(job, blockIdx.x);
  const std::uint32_t image = job.terms[blockIdx.x].image;
  const Grid frame{job.padded_px};
  // Moves the image's centre to y = 0. Reducing the phase as an integer keeps it exact.
  float sine = 0;
  float cosine = 0;
  detail::sincos_turns(static_cast<float>(py * (job.box_px / 2) % job.padded_px) / static_cast<float>(job.padded_px),
                       sine, cosine);

  constexpr int kAtOnce = Kind == SampleKind::plain ? 3 : 1;  // Loads in flight.
  for (int first = static_cast<int>(threadIdx.x) - job.layout.left; first <= job.layout.extent;
       first += kAtOnce * kWarp) {
    float2 f[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int px = first + i * kWarp;
      f[i] =
          job.rule.keeps(px, py) ? row_of(job, image, frame.wrap(px < 0 ? -py : py))[px < 0 ? -px : px] : float2{0, 0};
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int px = first + i * kWarp;
      const float im = px < 0 ? -f[i].y : f[i].y;
      writer.write(px, py, [&] { return float2{f[i].x * cosine - im * sine, f[i].x * sine + im * cosine}; });
    }
  }
}

template <SampleKind Kind, bool BothBands>
__global__ void __launch_bounds__(TileFft::kMostThreads)
    transform_and_sample_kernel(const __grid_constant__ SampleJob job, const __grid_constant__ TileFft fft, int tiles) {
  const unsigned first_spectrum = blockIdx.x / tiles * job.spectra_per_image;
  const int first_column = static_cast<int>(blockIdx.x % tiles) * fft.width;
  const int column = first_column + static_cast<int>(threadIdx.x);
  if (first_column <= job.rule.reach) {
    const float2* top = row_of(job, job.terms[first_spectrum].image, 0) + min(column, job.rule.reach);
    const std::size_t pitch = std::size_t{1} * job.images_per_row * Grid{job.padded_px}.row_length();
    fill_tile(fft, job.box_px, [&](int y) { return __ldg(top + (y + job.box_px / 2) * pitch); });
    transform_tile<false>(fft);
  }
  const Grid frame{job.padded_px};
  for (int i = 0; i < job.spectra_per_image; i += BothBands ? 2 : 1) {
    const SampleWriter<Kind> writer(job, first_spectrum + i);
    // The apron on the left holds the Hermitian mates of the first columns.
    for (int sign = 1; sign >= (column > 0 && column <= job.layout.left ? -1 : 1); sign -= 2) {
      for (int py = static_cast<int>(threadIdx.y) - job.layout.extent; py <= job.layout.extent; py += fft.rows) {
        writer.template write<BothBands>(sign * column, sign * py, [&] {
          const float2 f = tile_at(fft, __ldg(fft.row_of + frame.wrap(py)));
          return float2{f.x, sign < 0 ? -f.y : f.y};
        });
      }
    }
  }
}

template <SampleKind Kind>
void write_samples(const SampleJob& job, int count, const TileFft* along_y, cudaStream_t stream) {
  if (along_y != nullptr) {
    const int tiles = divide_up(job.layout.extent + 1, along_y->width);
    constexpr bool kMayHaveBands = Kind == SampleKind::side_bands || Kind == SampleKind::weighted;
    launch(job.has_side_bands ? transform_and_sample_kernel<Kind, kMayHaveBands>
                              : transform_and_sample_kernel<Kind, false>,
           per_tile(*along_y, std::size_t{1} * count / job.spectra_per_image * tiles, stream), job, *along_y, tiles);
    return;
  }
  const dim3 blocks(count, divide_up(2 * job.layout.extent + 1, kRowsPerBlock));
  launch(sample_kernel<Kind>, {blocks, dim3(kWarp, kRowsPerBlock), stream}, job);
}

}  // namespace

void write_samples(const SampleJob& job, int count, SampleKind kind, const TileFft* along_y, cudaStream_t stream) {
  using enum SampleKind;
  switch (kind) {
    case plain:
      return write_samples<plain>(job, count, along_y, stream);
    case side_bands:
      return write_samples<side_bands>(job, count, along_y, stream);
    case weighted:
      return write_samples<weighted>(job, count, along_y, stream);
    case divided:
      return write_samples<divided>(job, count, along_y, stream);
  }
}

}  // namespace recfourier::gpu

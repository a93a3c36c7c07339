#include "gpu/insert/sample_kernels.hpp"

#include <algorithm>

#include "gpu/insert/packed_sample.cuh"
#include "gpu/runtime/tile_fft.cuh"

namespace recfourier::gpu {
namespace {

constexpr int kRowsPerBlock = 8;  // A warp takes a row.

__device__ const float2* row_of(const SampleJob& job, std::uint32_t image, int row) {
  const std::size_t place = std::size_t{1} * row * job.images_per_row + (image - job.first_image);
  return job.transforms + place * job.row_length;
}

template <SampleKind Kind>
class SampleWriter {
 public:
  __device__ SampleWriter(const SampleJob& job, unsigned spectrum)
      : job_(job),
        terms_(job.terms[spectrum]),
        origin_(job.samples + spectrum * job.layout.samples + job.layout.origin),
        wavelength_angstrom_(Kind == SampleKind::side_bands ? job.optics[terms_.optics].wavelength_angstrom : 0) {}

  /// What the samples of one px have in common, on the checkerboard those of one parity of py.
  struct Line {
    int px;
    int kept_sq, read_sq;  ///< The most py² that is kept, and that a gather reads.
    int fold;              ///< py >> fold is the row.
    uint2* origin;
  };

  __device__ Line line(int px, int any_py, bool checkered) const {
    const SpectrumLayout& layout = job_.layout;
    const SampleRule& rule = job_.rule;
    const bool odd = checkered && is_odd(px, any_py);
    const auto most_py_sq = [px](int radius_sq, int reach) {
      return abs(px) > reach ? -1 : min(radius_sq - px * px, reach * reach);
    };
    int radius_sq = min(rule.radius_sq, terms_.radius_sq);
    if (odd) radius_sq = min(radius_sq, rule.handover.end * rule.handover.end - 1);
    return {px, most_py_sq(radius_sq, rule.reach),
            most_py_sq(odd ? layout.odd_written_sq : layout.written_sq, layout.extent), checkered ? 1 : 0,
            origin_ + (px + (odd ? layout.odd_offset : 0))};
  }

  /// value() gives the image's transform at p, and is called only if that is kept.
  /// With `BothBands` it also writes the next spectrum, the other side band.
  template <bool BothBands = false, bool Checkered = false, class Value>
  __device__ void write(const Line& line, int py, const Value& value) const {
    if (py * py > line.read_sq) return;
    uint2 own{0, 0};
    uint2 other{0, 0};
    if (py * py <= line.kept_sq) {
      Sample band{0, 0, 0};
      own = pack(sample<Checkered>(line.px, py, value(), BothBands ? &band : nullptr));
      other = pack(band);
    }
    uint2* place = line.origin + (py >> line.fold) * job_.layout.pitch;
    *place = own;
    if (BothBands) place[job_.layout.samples] = other;
  }

 private:
  // What is constant here, the compiler drops from make_sample().
  template <bool Checkered>
  __device__ Sample sample(int px, int py, float2 value, Sample* other_band) const {
    SampleRule rule = job_.rule;
    if (Checkered) rule.density = Density::checkered;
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
      writer.write(writer.line(px, py, job.layout.odd_offset != 0), py, [&] {
        return float2{f[i].x * cosine - im * sine, f[i].x * sine + im * cosine};
      });
    }
  }
}

/// Transforms this thread's column of an image. With `odd_py` that gives the odd frequencies of a column that is padded
/// twice, which are those of the bare column times exp(-2πi y / P).
template <bool Checkered>
__device__ void transform_column(const SampleJob& job, const TileFft& fft, std::uint32_t image, int column,
                                 bool odd_py) {
  const float2* top = row_of(job, image, 0) + min(column, job.rule.reach);
  const std::size_t pitch = std::size_t{1} * job.images_per_row * job.row_length;
  if (Checkered && fft.is_wide()) {
    return transform_wide(fft, static_cast<int>(threadIdx.x), static_cast<int>(threadIdx.y), odd_py,
                          [&](int y) { return __ldg(top + static_cast<unsigned>(y) * static_cast<unsigned>(pitch)); });
  }
  const float step_turns = odd_py ? 1 / static_cast<float>(job.padded_px) : 0;
  fill_tile(fft, job.box_px, [&](int y) {
    const float2 f = __ldg(top + (y + job.box_px / 2) * pitch);
    if (!Checkered) return f;
    const Sample turned = detail::turned_back({f.x, f.y, 0}, static_cast<float>(y) * step_turns, 1);
    return float2{turned.re, turned.im};
  });
  transform_tile<false>(fft);
}

/// Each image has `tiles` blocks, each for some columns. On the checkerboard they transform only the frequencies with
/// an even px + py, and the first `odd_tiles` of the columns have a second block for the others.
template <SampleKind Kind, bool BothBands, bool Checkered>
__global__ void __launch_bounds__(TileFft::kMostThreads, Checkered&& Kind != SampleKind::divided ? 2 : 0)
    transform_and_sample_kernel(const __grid_constant__ SampleJob job, const __grid_constant__ TileFft fft, int tiles,
                                int odd_tiles) {
  const unsigned first_spectrum = blockIdx.x / (tiles + odd_tiles) * job.spectra_per_image;
  const int tile = static_cast<int>(blockIdx.x % (tiles + odd_tiles));
  const bool odd = Checkered && tile >= tiles;
  const int first_column = (odd ? tile - tiles : tile) * fft.width;
  const int column = first_column + static_cast<int>(threadIdx.x);
  const bool odd_py = Checkered && is_odd(column, odd ? 1 : 0);
  if (first_column <= job.rule.reach && (!odd || first_column < job.rule.handover.end))
    transform_column<Checkered>(job, fft, job.terms[first_spectrum].image, column, odd_py);
  const int last = Checkered ? ((odd ? job.layout.odd_extent : job.layout.extent) + 1) / 2 : job.layout.extent;
  for (int i = 0; i < job.spectra_per_image; i += BothBands ? 2 : 1) {
    const SampleWriter<Kind> writer(job, first_spectrum + i);
    // The apron on the left holds the Hermitian mates of the first columns.
    for (int sign = 1; sign >= (column > 0 && column <= job.layout.left ? -1 : 1); sign -= 2) {
      const auto line = writer.line(sign * column, odd_py ? 1 : 0, Checkered);
      for (int k = static_cast<int>(threadIdx.y) - last; k <= last; k += fft.rows) {
        const auto value = [&] {
          const float2 f = tile_at(fft, __ldg(fft.row_of + Grid{fft.size}.wrap(k)));
          return float2{f.x, sign < 0 ? -f.y : f.y};
        };
        const int py = Checkered ? 2 * k + (odd_py ? 1 : 0) : k;
        writer.template write<BothBands, Checkered>(line, sign * py, value);
      }
    }
  }
}

template <SampleKind Kind, bool Checkered>
void transform_and_sample(const SampleJob& job, int count, const TileFft& fft, cudaStream_t stream) {
  const int tiles = divide_up(job.layout.extent + 1, fft.width);
  const int odd_tiles = Checkered ? divide_up(job.layout.odd_extent + 1, fft.width) : 0;
  constexpr bool kMayHaveBands = Kind == SampleKind::side_bands || Kind == SampleKind::weighted;
  launch(job.has_side_bands ? transform_and_sample_kernel<Kind, kMayHaveBands, Checkered>
                            : transform_and_sample_kernel<Kind, false, Checkered>,
         per_tile(fft, std::size_t{1} * count / job.spectra_per_image * (tiles + odd_tiles), stream), job, fft, tiles,
         odd_tiles);
}

template <SampleKind Kind>
void write_samples(const SampleJob& job, int count, const TileFft* along_y, cudaStream_t stream) {
  if (along_y != nullptr) {
    if (job.rule.density == Density::checkered) return transform_and_sample<Kind, true>(job, count, *along_y, stream);
    return transform_and_sample<Kind, false>(job, count, *along_y, stream);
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

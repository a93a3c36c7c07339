#pragma once

// The cpu backend's inner loops, which simd/ compiles once for each instruction set. Only plain records and pointers
// cross this line: of an inline function that both sides used, the linker could keep the AVX-512 copy.

#include <cstddef>
#include <cstdint>

#include "recfourier/core/blob_fits.hpp"
#include "recfourier/core/levels.hpp"
#include "recfourier/core/regrid.hpp"
#include "recfourier/core/samples.hpp"
#include "recfourier/core/slices.hpp"
#include "recfourier/core/views.hpp"

namespace recfourier::cpu {

inline constexpr int kMaxLanes = 16;

// Transforms. A block is `lanes` real parts and then as many imaginary parts. A centred axis of n points runs from
// -floor(n / 2) up. Buffers that hold blocks are aligned to 64 bytes.

struct FftPass {
  int radix;
  int stride;             ///< Between a butterfly's points.
  const float* roots;     ///< exp(-2πi t / radix), as pairs.
  const float* twiddles;  ///< [stride][radix - 1] pairs.
};

/// A view of FftPlan's tables.
struct FftTables {
  int size;
  const int* position;  ///< Where a transform leaves each frequency.
  int pass_count;
  const FftPass* passes;
  /// Bluestein's method, for a size with a large prime factor. The passes then have the length `chirp_size`.
  int chirp_size;
  const int* chirp_position;
  const float* chirp;
  const float* chirp_spectrum;
};

/// A centred box² of real values, and the part of its padded transform that is held: [centred ky][kx / lanes].
struct PlaneShape {
  FftTables fft;
  int box;
  int rows;
  int blocks;
};

/// A plane that is still in its transforms' buffers is [kx / lanes][FftTables::position of ky]. This many spare blocks
/// follow each column, which keeps the columns out of each other's cache sets.
inline constexpr int kSpareBlocks = 1;

/// Column transforms take this many adjacent kx together, so that memory is visited in long runs.
inline constexpr int kChunkColumns = 64;

/// A volume that is transformed in x and y only: planes of `shape`, from the height `first_z` up.
struct PlaneStack {
  PlaneShape shape;
  int first_z;
  int planes;
  std::size_t plane_floats;
  float* data;
};

/// A volume of the map's box that is transformed in z only, for kz from 0 to P / 2. That takes half the memory of a
/// PlaneStack, and each layer goes along x and y, through a filter and back while it is in the cache.
struct Layers {
  FftTables fft;
  int box;
  std::size_t part_floats;  ///< See layer_part_floats().
  float* data;              ///< [kz][real, imaginary][y][x].
};

/// The transforms along z take this many adjacent voxels of a plane together.
inline constexpr int kLayerChunk = 2 * kChunkColumns;

/// A real and even factor on the grid: values + offset[shell], or that of a Divisor whose den is `values`. Without
/// values it is 1. The tables go on for 2 · kMaxLanes entries past the grid's last shell.
struct ShellFactor {
  const float* values = nullptr;
  const float* offset = nullptr;
  bool divides = false;
  int radius_sq = __INT_MAX__;
  float least_den = 0;
  const float* lift = nullptr;
};

// Spectra. The half plane px >= 0 is cut into tiles of 4 × 4 samples, px fastest. They are stored in strips along py,
// each a run of up to four tiles wide, so that the part of a slice that crosses a brick lies in few pages of memory.
// The checkerboard has two sheets of tiles, for an even and an odd px + py, and the second is small. There a tile's
// samples are two apart in py, and those at an odd px are one higher. A row of a sheet is such a zigzag.

inline constexpr int kTileEdge = 4;
inline constexpr int kTileSamples = kTileEdge * kTileEdge;
inline constexpr int kRunTiles = 4;
inline constexpr int kStripColumns = kRunTiles * kTileEdge;

/// A view of TileLayout's tables. `px` and `py` go on to a multiple of kMaxLanes.
struct Tiles {
  int count;
  const float* px;  ///< Of each tile's first sample.
  const float* py;
  const float* sample_dy;  ///< [sample]: its py less the first's.
  int row_step;            ///< 2 on the checkerboard, and otherwise 1.
  const float* density;    ///< [tile][sample]: ρ, or 0 for a sample that is not kept.
  int radius_sq;           ///< As in SampleRule.
  int reach;
  int half_rows;  ///< Rows of tiles on each side of py = 0.
  int runs;
  const int* run_start;  ///< [sheet][strip][row]: the first tile of each run, and then `count`.
  int value_stride;      ///< Floats from one tile to the next in Spectrum::values.
  int weight_stride;
};

/// exp(-2πi y (sheet + odd) / P) for one sheet and y, where `odd` is 0 at an even px and then 1 at an odd one.
struct SheetTurn {
  float re[2];
  float im[2];
};

/// An image's transform as Kernels::forward_image() leaves it: see kSpareBlocks. On the checkerboard, each half of a
/// column holds a sheet, and only what is kept of the odd sheet is transformed.
struct ImageShape {
  PlaneShape plane;
  const int* row_position;  ///< Of the row that starts at py, for every row of Tiles.
  FftTables sheet_fft;      ///< Of half the size on the checkerboard.
  const SheetTurn* turns;   ///< [sheet][y mod box]. Null without the checkerboard.
  int odd_blocks;
};

/// The arguments of make_sample() that one spectrum's samples share.
struct SampleSource {
  SampleRule rule;
  SpectrumTerms terms;
  const OpticsTerms* optics;
  const float* mtf_gains;
};

struct Spectrum {
  const float* values;   ///< [tile][real, imaginary][sample].
  const float* weights;  ///< [tile][sample]. A spectrum's own follow the values of each tile.
};

// Insertion.

/// Sample p of a spectrum lies at px · along_x + py · along_y + (the slice's metric form in p) · bend.
struct Placement {
  Spectrum spectrum;
  float weight;            ///< The slice's, times the leading coefficient of the blob's polynomial.
  float imaginary_weight;  ///< Negated for the Hermitian mirror image.
  float along_x[3];
  float along_y[3];
  bool curved;  ///< If not, the rest has no effect.
  float bend[3];
  float metric_xx, metric_xy, metric_yy;
};

/// A tile of one placement.
struct Visit {
  std::uint32_t placement;
  std::uint32_t tile : 27;
  std::uint32_t sample : 5;  ///< The only one to insert, or kTileSamples for all.
};

/// A point q belongs to the brick floor((q - origin) / edge), if low <= q < high. Bricks are numbered x fastest.
struct BrickLattice {
  float origin[3];
  float inverse_edge[3];
  int count[3];
  float low[3];
  float high[3];
};

/// A thread's working copy of part of the grid. It is made of patches of 4 × 4 voxels in x and y, which overlap so
/// that a sample's voxels in each plane fill one patch (or, for a wide blob, a square of them). With 3 taps a patch
/// starts at every second x and y, and is aligned. It has its own four rows only if they are one vector, and otherwise
/// shares the last two with the next patch. With more taps it starts at every x, and shares all its rows.
/// The planes are a ring, in which kz lies at kz mod extent[2], so the brick above can go on with those that both
/// have. A sample that starts near the ring's end runs on into taps - 1 spare planes, which belong to its start.
struct BrickShape {
  int taps;
  int starts[3];  ///< How many places along each axis a sample's first voxel can have.
  int extent[3];  ///< The voxels held.
  int stride[3];  ///< Floats from one patch to the next.
  int channel_stride;
};

/// The blob as a polynomial in s = support_sq - r² + rim, or as a table.
struct BlobWindow {
  float support_sq;
  float rim;   ///< Unless it is 0, it is such that the second-highest power has no term, which saves an operation.
  int degree;  ///< Or kNestedSquares.
  const float* monic;  ///< Coefficients from the constant up, divided by the leading one.
  const float* table;  ///< blob_table(), or null.
  int table_intervals;
};

/// A box of voxels in one pair of sums.
struct SumsWindow {
  float* num;  ///< At its first voxel.
  float* den;
  int count[3];
  std::size_t row_voxels;
  std::size_t plane_voxels;
  /// The brick's voxels with -mirrored < kx <= 0 are added at -k too, conjugated. The box then starts at kx = 0.
  int mirrored;
  std::ptrdiff_t opposite;  ///< Voxels from the first k to -k.
};

/// With --fast, a brick is a plain cube of (real, imaginary, weight, unused). Its strides avoid powers of two.
inline constexpr int kNearestEdge = 32;
inline constexpr int kNearestStride[3] = {4, 4 * (kNearestEdge + 4), 4 * ((kNearestEdge + 4) * kNearestEdge + 4)};
inline constexpr int kNearestFloats = kNearestEdge * kNearestStride[2];

/// The planes from kz = `first_z` to `last_z` of a pair of sums. For each turn, `phases` has a pair of floats for each.
struct RegridSource {
  RegridWindow window;
  int size;
  int first_z, last_z;
  const float* num;  ///< At the first of them.
  const float* den;
};

/// Under operators that keep the z axis, the sums are regridded in blocks of this many kx and ky, and kMaxLanes planes.
inline constexpr int kFlatEdge = 16;
/// The side of a square that holds a block's image under any turn, with the blob's reach.
inline constexpr int kFlatSourceEdge = 32;
inline constexpr int kFlatScratchFloats = 3 * kMaxLanes * (kFlatEdge * kFlatEdge + kFlatSourceEdge * kFlatSourceEdge);

// Projection.

/// A map's transform, with kx from -1 and ky and kz from -extent. A cache line holds 8 complex numbers along kx, and
/// the last two again begin the next, so that a sample's three lie in one. A page holds 8 × 8 such lines, [kz][ky], so
/// that a slice in any direction touches few pages. The pages are [kz][ky][kx].
struct MapSpectrum {
  static constexpr int kLineStarts = 6;
  static constexpr int kLineFloats = 16;
  static constexpr int kPageEdge = 8;
  static constexpr int kLayerFloats = kPageEdge * kLineFloats;
  static constexpr int kPageFloats = kPageEdge * kLayerFloats;

  float* data;
  int extent;
  int row_floats;    ///< Of a row of pages.
  int plane_layers;  ///< Of a plane of pages.
};

/// The floats of scratch that Kernels::read_slice() takes for each column of a plane's blocks.
inline constexpr int kSliceScratchFloats = 72;

/// `scratch` is a thread's own: see fft_plan.hpp for transforms, and BrickLayout for bricks.
struct Kernels {
  int lanes;

  /// `mask` is 1 on the background, and goes on to a multiple of kMaxLanes.
  PixelTotals (*pixel_totals)(const float* pixels, const float* mask, int count);
  /// spectrum = FFT(real - background).
  void (*forward_plane)(const PlaneShape& shape, const float* real, float background, float* spectrum, float* scratch);
  /// The same, but it stays in `columns`.
  void (*forward_image)(const ImageShape& shape, const float* real, float background, float* columns, float* scratch);
  /// Unnormalised, and cropped to the box.
  void (*inverse_plane)(const PlaneShape& shape, const float* spectrum, float* real, float* scratch);
  /// make_sample() for every tile, in every case but --useCTF. `weights` may be null.
  void (*make_samples)(const SampleSource& source, const ImageShape& shape, const float* columns, const Tiles& tiles,
                       float* values, float* weights);

  /// Lists the tiles whose point (dx, dy) from their first sample is in a brick, and those bricks. Returns how many.
  /// Both lists need room for kMaxLanes more than all the tiles.
  int (*locate)(const Placement& placement, const Tiles& tiles, float dx, float dy, const BrickLattice& lattice,
                int* found, int* bricks);
  /// Adds samples to a brick whose first voxel is at the frequency `corner`.
  void (*scatter)(const BrickShape& shape, const BlobWindow& blob, const Tiles& tiles, const Placement* placements,
                  const Visit* visits, std::size_t count, const int* corner, float* brick);
  /// Adds the voxels of the brick's lowest `planes`, from `skip` on, to `sums`, and zeroes those planes.
  void (*drain)(const BrickShape& shape, float* brick, const int* corner, int planes, const int* skip,
                const SumsWindow& sums, float* scratch);
  /// Adds one slice to a --fast brick.
  void (*gather_nearest)(const Slice& slice, const Tiles& tiles, const Spectrum& spectrum, const int* corner,
                         float* brick);

  // Transforms along z, for the ky at `row` of the Grid. Those to real space divide by P³.

  /// stack = IFFT(num), or IFFT(den) without num.
  void (*synthesize_row)(const PlaneStack& stack, int row, const float* num, const float* den, float* scratch);
  /// normal = Re FFT(stack), for an even volume held from z = 0. It is laid out like den.
  void (*normal_row)(const PlaneStack& stack, int row, float* normal, float* scratch);
  /// num = FFT(stack), and 0 beyond the grid's reach.
  void (*analyze_row)(const PlaneStack& stack, int row, float* num, float* scratch);

  /// Adds the share of the planes kz and -kz in VolumeOps::shell_totals() to `totals`, [shell][den, power, variance].
  /// `divisor` has den as its values, also if it does not divide.
  void (*add_shell_totals)(const float* num, const ShellFactor& divisor, int size, int kz, int shell_count,
                           double* totals);

  /// From a volume to its layers and back, for one kLayerChunk of a plane's voxels. Neither divides.
  void (*split_lines)(const Layers& layers, int chunk, const float* volume, float* scratch);
  void (*join_lines)(const Layers& layers, int chunk, float* volume, float* scratch);
  /// Sets one layer of IFFT(num · factor).
  void (*synthesize_layer)(const Layers& layers, int kz, const float* num, const ShellFactor& factor, float* scratch);
  /// Turns one layer of a volume into that of IFFT(FFT(volume) · factor).
  void (*filter_layer)(const Layers& layers, int kz, const ShellFactor& factor, float* scratch);

  /// Adds what one turn brings from `source` to a row of voxels.
  void (*regrid_row)(const RegridSource& source, const RegridTurn& turn, const float* phases, int ky, int kz,
                     float* num, float* den);
  /// The same for a flat blob, some turns, and a block whose first voxel is at the frequency `corner`.
  void (*regrid_flat)(const RegridSource& source, const RegridTurn* turns, const float* phases, int turn_count,
                      const int* corner, const SumsWindow& block, float* scratch);

  /// spectrum = FFT(stack) within the grid's reach, for the ky at `row` of the Grid and its Hermitian mates at kx = -1.
  void (*spectrum_row)(const PlaneStack& stack, int row, const MapSpectrum& spectrum, float* scratch);
  /// Fills `slice`, a plane of `shape`, with the transform of a view's image. `source` has the view's terms.
  void (*read_slice)(const SampleSource& source, const View& view, const MapSpectrum& spectrum, const PlaneShape& shape,
                     float* slice, float* scratch);
};

namespace avx512 {
const Kernels& kernels();
}
namespace avx2 {
const Kernels& kernels();
}
namespace portable {
const Kernels& kernels();
}

}  // namespace recfourier::cpu

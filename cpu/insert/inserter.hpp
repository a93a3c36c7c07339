#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <memory>
#include <span>

#include "cpu/insert/spectra.hpp"
#include "cpu/kernels.hpp"
#include "recfourier/core/plan.hpp"

namespace recfourier::cpu {

using Index3 = std::array<int, 3>;

/// The planes of one pair of sums that a backend holds.
struct SumsView {
  Grid grid;
  PlaneRange planes;
  std::complex<float>* num;
  float* den;

  /// The frequencies that insertion may write are low() <= k < high().
  Index3 low() const;
  Index3 high() const;
  /// Those of them in a box. `skip` receives the position of the first in the box.
  SumsWindow window(const Index3& corner, const Index3& extent, Index3& skip) const;
};

/// Adds slices to the sums, a brick at a time. The bits that it leaves do not depend on the number of workers.
class Inserter {
 public:
  Inserter() = default;
  Inserter(const Inserter&) = delete;
  Inserter& operator=(const Inserter&) = delete;
  virtual ~Inserter() = default;

  virtual void insert(std::span<const Slice> slices, const SpectrumStore& spectra, const SumsView& sums) = 0;
};

/// Spreads every sample with the blob.
std::unique_ptr<Inserter> make_blob_inserter(const Plan& plan, const Kernels& kernels, int workers);
/// For --fast.
std::unique_ptr<Inserter> make_nearest_inserter(const Kernels& kernels, int workers);

/// What an inserter takes for each worker, and for each slice of one call.
std::size_t brick_bytes(const Plan& plan);
std::size_t slice_bytes(const Plan& plan, const Frame& frame);

}  // namespace recfourier::cpu

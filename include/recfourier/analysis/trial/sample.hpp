#pragma once

// The images on which a table is tried, shrunk to the frequencies that the trial uses. docs/trial.md gives the method.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "recfourier/core/fft.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/core/samples.hpp"

namespace recfourier::trial {

/// Fewer images get no verdict.
inline constexpr std::size_t kLeastImages = 20;

struct Entry {
  Particle particle;
  int half = 0;  ///< 0 or 1. The halves share no noise.
};

/// Fills the box of the particle's optics group. Called from several threads at once.
using ReadImage = std::function<void(const Particle&, std::span<float> pixels)>;

/// Radii in cycles per box.
struct Shells {
  double inner = 0;
  double outer = 0;
};

/// The frequencies that are kept of one box, by rising radius. Each stands for its opposite too.
struct Lattice {
  std::vector<float> x, y, radius;
  std::vector<float> gain;  ///< 1 over the root of its shell's mean power. Empty until images have been seen.
  float usual_power = 0;    ///< An image's median total, after that gain.
  FloatFftPlan rows, columns;
};

/// One image's coefficients, in units of their shell's noise.
struct Spectrum : Entry {
  std::size_t place = 0;  ///< Among the sample's entries.
  const Lattice* lattice = nullptr;
  std::vector<float> re{}, im{};
};

/// Images in the order in which they are to be drawn. They are read when they are first asked for.
class Sample {
 public:
  /// With a window, only what lies within that radius of each particle's centre is kept. The plan must outlive this.
  Sample(const Plan& plan, std::vector<Entry> entries, ReadImage read, Shells shells, int threads,
         double window_angstrom = 0);

  /// For a sample without a ReadImage.
  void add(const Entry& entry, std::span<const float> pixels);

  /// Those of the entries from `first` up to `last` that can be used: no copy, and neither constant nor NaN.
  /// They stay valid until the next call.
  std::span<const Spectrum> spectra(std::size_t first, std::size_t last);
  /// Frees all that have been read. They cannot be asked for again.
  void forget();

  std::size_t size() const { return entries_.size(); }
  std::span<const Entry> entries() const { return entries_; }
  const Plan& plan() const { return *plan_; }
  int threads() const { return threads_; }
  /// No farther than the first entry's box reaches.
  Shells shells() const;
  /// The first entry's. Shells count in cycles per this.
  double width_angstrom() const;
  /// Nothing if the group has no beam tilt or Zernike term.
  const OpticsTerms* aberrations(std::uint32_t optics_group) const;

 private:
  struct Buffers;
  const Lattice& lattice_for(const Particle& particle);
  void transform(Spectrum& spectrum, Buffers& buffers) const;
  void read_up_to(std::size_t last);
  void keep_if_usable(Spectrum spectrum);
  void whiten();

  const Plan* plan_;
  std::vector<Entry> entries_;
  ReadImage read_;
  Shells shells_;
  int threads_;
  double window_angstrom_;
  std::vector<OpticsTerms> terms_;
  std::map<int, Lattice> lattices_;  ///< By box.
  std::vector<Spectrum> spectra_;
  std::set<std::array<float, 4>> seen_;
  std::size_t read_count_ = 0;  ///< Of the entries.
  std::size_t whitened_ = 0;    ///< Of the spectra.
};

/// 32, or up to 64 where a wide box needs that to get well past the CTF's first zero.
Shells coarse_shells(const Plan& plan, std::span<const Entry> entries);

}  // namespace recfourier::trial

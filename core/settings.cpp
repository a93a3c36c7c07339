#include "recfourier/core/settings.hpp"

#include <fmt/core.h>

#include <cmath>
#include <string_view>

#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"

namespace recfourier {
namespace {

void require_range(std::string_view what, double value, double least, double most) {
  if (value >= least && value <= most) return;
  throw UsageError(fmt::format("{} must be from {} to {}, not {}", what, least, most, value));
}

void require_positive(std::string_view what, double value) {
  if (!(value > 0) || !std::isfinite(value)) throw UsageError(fmt::format("{} must be above 0, not {}", what, value));
}

/// Each copy costs an insertion of every image, or a pass over the whole grid.
constexpr std::size_t kMaxHelixCopies = 5000;

void check_helix(const Helix& helix, const std::vector<Matrix3>& symmetry) {
  require_range("the twist of --helix", helix.twist_deg, -360, 360);
  require_range("the rise of --helix", helix.rise_angstrom, -1e6, 1e6);
  require_range("the count of --helix", helix.count, 1, limits::kMaxHelixCount);
  if (const std::size_t copies = symmetry.size() * helix.count; copies > kMaxHelixCopies) {
    throw UsageError(fmt::format(
        "the count of --helix times the order of --sym makes {} copies of each image, and the limit is {}: lower the "
        "count to the units that are new in each segment",
        copies, kMaxHelixCopies));
  }
  for (const Matrix3& g : symmetry) {
    if (determinant(g) < 0 || std::abs(g[2][2]) < 1 - 1e-6) {
      throw UsageError("--helix runs along z, so --sym must be cN or dN about that axis");
    }
  }
}

}  // namespace

void check_settings(const Settings& settings) {
  require_range("--padding", settings.image_padding, 1, 16);
  require_range("--padding", settings.grid_padding, 1, 16);
  require_positive("--max_resolution", settings.max_resolution_per_px);
  require_range("--refine", settings.refine_steps, 0, limits::kMaxRefineSteps);
  require_positive("--minCTF", settings.min_ctf);
  require_range("--minCTF", settings.min_ctf, 0, 1);
  require_range("--mask_diameter", settings.mask_diameter_angstrom, 0, 1e6);
  if (settings.blob) {
    require_range("the radius of --blob", settings.blob->radius_voxels, 0.5, 8);
    require_range("the order of --blob", settings.blob->order, 0, 4);
    require_range("the alpha of --blob", settings.blob->alpha, 0, 60);
  }
  if (settings.box != 0) require_range("--box", settings.box, limits::kMinBox, limits::kMaxBox);
  require_range("the order of --sym", static_cast<double>(settings.operators.size()), 1, limits::kMaxSymmetryOrder);
  if (settings.helix) check_helix(*settings.helix, settings.operators);
  if (settings.ewald != Ewald::off) {
    if (settings.ctf != CtfMode::weighted) throw UsageError("--ewald needs --ctf");
    if (settings.fast) throw UsageError("--ewald cannot be used with --fast, which inserts flat slices");
  }
}

}  // namespace recfourier

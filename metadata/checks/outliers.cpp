#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "metadata/checks/peers.hpp"
#include "recfourier/metadata/value_checks.hpp"

namespace recfourier::metadata {
namespace {

class Search {
 public:
  explicit Search(const Rows& rows) : rows_(rows), is_listed_(rows.particles.size()) {}

  void by_weight() {
    const auto weight = [](const Particle& particle) { return particle.weight; };
    Peers peers(rows_.particles, weight);
    // Weights are often skewed, and probabilities may be anything up to 1.
    const float most = std::max(1.0F, 100 * peers.without_zeros().quantile(0.9));
    list(Check::images, "weight", peers.median(), weight, [&](const Particle& row) { return row.weight > most; });
  }

  void by_scale() {
    constexpr float kFar = 8;  // Such a row counts as 64 others.
    const auto scale = [](const Particle& particle) { return std::abs(particle.ctf.scale); };
    const float usual = Peers(rows_.particles, scale).without_zeros().median();
    const bool divides = rows_.ctf == CtfMode::divided;
    list(Check::ctf, fmt::format("CTF's scale ({})", rows_.format->ctf_scale_column), usual, scale,
         [&](const Particle& row) {
           return scale(row) > kFar * usual || (divides && scale(row) > 0 && scale(row) < usual / kFar);
         });
  }

  void by_bfactor() {
    const Peers peers(rows_.particles, bfactor);
    const float spread = peers.quantile(0.9) - peers.quantile(0.1);
    const float least = std::min(0.0F, peers.quantile(0.1)) - std::max(4 * kFittedBfactorRange, 2 * spread);
    list(Check::ctf, "CTF's B factor", peers.median(), bfactor, [&](const Particle& row) {
      return bfactor(row) < least && log_gain(bfactor(row), rows_.optics[row.optics]) > std::log(8);
    });
  }

  void by_defocus() {
    const float usual = Peers(rows_.particles, mean_defocus).median();
    list(Check::ctf, "defocus", usual, mean_defocus, [&](const Particle& row) {
      const auto [low, high] =
          std::minmax({std::abs(row.ctf.defocus_u_angstrom), std::abs(row.ctf.defocus_v_angstrom)});
      return high > std::max(10 * usual, 1e5F) || (low < 20 && usual > 3000 && !has_phase_plate(row));
    });
  }

  std::vector<Outliers> found;

 private:
  template <class Value, class Test>
  void list(Check check, std::string name, float usual, const Value& value_of, const Test& is_far) {
    Outliers outliers{.check = check, .value_name = std::move(name), .usual = usual, .ids = {}};
    for (std::size_t i = 0; i < rows_.particles.size(); ++i) {
      const Particle& particle = rows_.particles[i];
      // A row of weight 0 is left out already.
      if (is_listed_[i] || particle.weight == 0 || !is_far(particle)) continue;
      is_listed_[i] = true;
      if (outliers.ids.empty()) outliers.first = value_of(particle);
      outliers.ids.push_back(particle.id);
    }
    if (!outliers.ids.empty()) found.push_back(std::move(outliers));
  }

  const Rows& rows_;
  std::vector<bool> is_listed_;
};

}  // namespace

std::string Outliers::describe(const std::string& rows) const {
  return fmt::format("the {} is far from the usual {:.4g} in {}, where it is {:.4g}{}", value_name, usual, rows, first,
                     ids.size() > 1 ? " in the first" : "");
}

std::vector<Outliers> find_outliers(const Rows& rows) {
  Search search(rows);
  search.by_weight();
  if (rows.ctf != CtfMode::none) {
    search.by_scale();
    search.by_bfactor();
    search.by_defocus();
  }
  return std::move(search.found);
}

}  // namespace recfourier::metadata

#include "plugin/audit/auditor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "plugin/audit/comparers.hpp"
#include "plugin/pipeline/summary.hpp"

namespace recfourier {
namespace {

constexpr std::size_t kMostNamed = 10;

/// For a step that a later one repeats, with all that it has to say.
class ProgressOnly final : public Observer {
 public:
  explicit ProgressOnly(Observer& host) : host_(host) {}
  void progress(std::size_t done, std::size_t total) override { host_.progress(done, total); }
  void poll() override { host_.poll(); }

 private:
  Observer& host_;
};

std::string listed(std::vector<std::string> names) {
  if (names.size() > kMostNamed) {
    names.resize(kMostNamed);
    names.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

void check_auditable(const Selection& selection) {
  if (selection.independent_halves) return;
  throw Error(Subject::table,
              "--audit needs halves that share no particle, or it would find every image in the other half's noise "
              "too. Remove the copies, or the table's split");
}

std::size_t audit_bytes(int box, std::size_t classes) {
  // Two halves in the table's frame, their spectra, a mask and its work; and each class's two references.
  constexpr std::size_t kVolumes = 7;
  const auto volume_bytes = [](std::size_t size) { return sizeof(float) * size * size * size; };
  return kVolumes * volume_bytes(box) + 2 * classes * volume_bytes(std::min(box, analysis::kLargestReferenceBox));
}

Auditor::Auditor(TableSource& source, const MapForm& form, const engine::Placement& placement, bool writes_files,
                 RunLog& log, engine::Ranks& ranks)
    : source_(source),
      form_(form),
      placement_(placement),
      log_(log),
      ranks_(ranks),
      reweights_(source.options().reweight),
      references_(source.classes().size()) {
  check_auditable(source.selection());
  ProgressOnly quiet(log);
  if (!placement.idle) place_comparers(source.plan(), source.options(), placement, quiet);
  if (!ranks.is_writer()) return;
  table_ = std::make_shared<AuditedTable>(source.shared_set(), source.selection().particles);
  if (writes_files) Error::about(Subject::table, [&] { table_->open(log); });
}

std::shared_ptr<const Audit> Auditor::before_maps() {
  log_.begin_reading(0, reweights_ ? 3 : 2);
  if (!reweights_) return nullptr;
  ProgressOnly quiet(log_);
  make_own_halves(source_, placement_, quiet, ranks_, [&](std::size_t position, const Reconstruction& maps) {
    log_.lap("first_maps");
    references_[position] = reference_of(maps, placement_.threads);
    log_.lap("audit_reference");
  });
  log_.lap("first_maps");
  std::vector<float> weights(source_.set().rows.size());
  std::ranges::transform(fit(), weights.begin(), &ImageFit::weight);
  if (!placement_.idle) {
    ranks_.share_from_writer(std::as_writable_bytes(std::span(weights)));
    source_.reweight(weights);
  }
  log_.begin_reading(2, 3);
  return audit_;
}

void Auditor::add_class(const engine::ClassSums& sums, const Reconstruction& maps) {
  if (reweights_) return;
  log_.lap("finish");
  references_.at(classes_added_++) =
      form_.changes_voxels() ? reference_of(halves_in_table_frame(sums, source_.plan(), log_), placement_.threads)
                             : reference_of(maps, placement_.threads);
  log_.lap("audit_reference");
}

std::shared_ptr<const Audit> Auditor::after_maps() {
  if (!reweights_) fit();
  if (audit_) tell_figures();
  return reweights_ ? nullptr : audit_;
}

std::vector<ImageFit> Auditor::fit() {
  log_.begin_reading(1, reweights_ ? 3 : 2);
  Fits fits = fit_particles(source_, references_, placement_, log_, ranks_, true);
  references_.clear();
  if (ranks_.is_writer()) {
    warn(fits);
    audit_ = std::make_shared<const Audit>(Audit{std::move(fits.findings), table_});
  }
  log_.lap("audit");
  return std::move(fits.by_id);
}

void Auditor::warn(const Fits& fits) const {
  const std::vector<int> classes = source_.classes();
  std::vector<std::string> unjudged;
  for (std::size_t position = 0; position < classes.size(); ++position) {
    if (fits.grey_scale[position] == 0) unjudged.push_back(std::to_string(classes[position]));
  }
  if (!unjudged.empty()) {
    log_.warning(fmt::format(
        "the half maps{} share too little signal to judge a particle by, so {} particles have a scale of 1 with an "
        "error of {}{}",
        classes.size() == 1 ? "" : fmt::format(" of class{} {}", unjudged.size() == 1 ? "" : "es", listed(unjudged)),
        classes.size() == 1 ? "all" : "their", analysis::kUnknownScaleError,
        reweights_ ? ", and keep their weights" : ""));
  }
  std::vector<std::string> stacks;
  stacks.reserve(fits.unfitting_stacks.size());
  for (const std::uint32_t stack : fits.unfitting_stacks) stacks.push_back(source_.set().stacks[stack].path);
  if (stacks.empty()) return;
  log_.warning(fmt::format(
      "the images of {} do not fit their rows: {}. They may be junk, or have been extracted or ordered anew since the "
      "table was made",
      counted(stacks.size(), "stack"), listed(stacks)));
}

void Auditor::tell_figures() const {
  const analysis::AuditFindings& findings = *audit_;
  const analysis::ScaleSummary scales = analysis::summarize_scales(findings.particles);
  if (scales.measured == 0) return;
  log_.outcome(fmt::format("Audit: {} of {} ({:.1f} %) have a scale below {}. The usual error of a scale is {:.2f}",
                           scales.low, counted(scales.measured, "particle"), 100 * scales.low_share(),
                           analysis::kLowScale, scales.usual_error));
  if (!scales.tells_particles_apart()) {
    log_.notice(fmt::format(
        "with an error of {:.2f}, many sound particles have a low scale by chance, so do not select by it. --reweight "
        "allows for the error",
        scales.usual_error));
  }
  std::vector<std::string> poor;
  for (const analysis::MicrographFit& each : findings.micrographs) {
    if (!each.is_sound()) poor.push_back(fmt::format("{} ({})", each.name, each.verdict));
  }
  log_.outcome(fmt::format("Poor {}: {} of {}{}{}", findings.of_tilt_series ? "tilt series" : "micrographs",
                           poor.size(), findings.micrographs.size(), poor.empty() ? "" : ": ", listed(poor)));
}

}  // namespace recfourier

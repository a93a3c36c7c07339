#include "plugin/pipeline/maps/class_maps.hpp"

#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <future>
#include <utility>

#include "recfourier/analysis/fsc.hpp"

namespace recfourier {
namespace {

FscCurve unmasked_fsc(const Reconstruction& maps, int threads) {
  const Volume& half = maps.halves.at(0);
  FscCurve curve =
      maps.validation ? FscCurve{half.box, half.voxel_angstrom, maps.validation->findings.fsc.unmasked, maps.last_shell}
                      : fourier_shell_correlation(half, maps.halves.at(1), threads, maps.faces, maps.last_shell);
  curve.copies = maps.copies;
  return curve;
}

std::optional<Resolution> resolution_of(const Reconstruction& maps, const FscCurve& unmasked) {
  if (maps.validation) return maps.validation->findings.resolution;
  return maps.independent_halves && shares_signal(unmasked) ? std::optional(half_map_resolution(unmasked))
                                                            : std::nullopt;
}

/// What a validation would have said of this curve.
analysis::Findings remarks_on(const FscCurve& unmasked) {
  analysis::Findings findings;
  if (const std::optional<int> first_shell = first_shell_of_signal(unmasked); !first_shell) {
    findings.warnings.emplace_back(
        "no resolution: the half maps agree no better than noise does. Check the poses, and that there are enough "
        "particles");
  } else if (const auto dip = describe_dip(unmasked, *first_shell)) {
    findings.notices.push_back("the FSC " + *dip);
  }
  return findings;
}

std::string describe(const std::optional<Resolution>& resolution, const Reconstruction& maps,
                     const FscCurve& unmasked) {
  if (!maps.independent_halves) return "none (the halves are not independent)";
  if (!resolution && shares_signal(unmasked)) return "no resolution (these are not raw half maps)";
  if (!resolution) return "no resolution (the half maps share no signal)";
  if (!maps.validation || !maps.validation->findings.fsc.uses_mask) return to_string(*resolution) + " (unmasked)";
  return fmt::format("{} (masked and corrected; {} unmasked)", to_string(*resolution),
                     to_string(maps.validation->findings.unmasked_resolution.value()));
}

void add_and_tell_figures(Reconstruction& maps, const FscCurve& unmasked, const Options& options, bool knows_pixel_size,
                          Observer& observer) {
  const std::optional<Resolution> resolution = resolution_of(maps, unmasked);
  maps.fsc = unmasked.correlation;
  if (resolution && knows_pixel_size) maps.resolution_angstrom = resolution->angstrom;
  if (maps.faces == Faces::faded) {
    observer.notice(fmt::format(
        "the {} cuts through density, which would pass for resolution, so the FSC is of half maps that fade towards "
        "their faces. The files do not fade: another program needs a soft mask for them",
        options.crop > 0 ? "crop" : "box"));
  }
  const int class_number = options.class_number == kAllClasses ? maps.class_number : 0;
  observer.outcome(fmt::format("Resolution{} at FSC {}: {}",
                               class_number == 0 ? "" : fmt::format(" of class {}", class_number), kHalfMapThreshold,
                               resolution && !knows_pixel_size
                                   ? fmt::format("{:.2f} pixels (unmasked)", resolution->angstrom)
                                   : describe(resolution, maps, unmasked)));
  if (resolution && !knows_pixel_size) {
    observer.warning(
        "no resolution in angstroms, since no pixel size is stated and the files say 1 Å: give it with --sampling");
  }
  if (maps.validation) {
    tell_findings(maps.validation->findings, class_number, observer);
  } else if (maps.independent_halves) {
    tell_findings(remarks_on(unmasked), class_number, observer);
  }
}

}  // namespace

/// Compares a class's halves on a thread of its own, which ends at its next poll if the result is no longer wanted.
class ClassMaps::Analysis final : private Observer {
 public:
  Analysis(Reconstruction& maps, const std::optional<Validator>& validator, const ResultCollector& collector)
      : maps_(maps), unmasked_(std::async(std::launch::async, [this, &validator, &collector] {
          if (validator) validator->validate(maps_, collector.source().views(maps_.class_number), *this);
          return unmasked_fsc(maps_, collector.options().threads);
        })) {}
  Analysis(const Analysis&) = delete;
  Analysis& operator=(const Analysis&) = delete;
  ~Analysis() override {
    is_abandoned_ = true;
    unmasked_.wait();
  }

  Reconstruction& maps() const { return maps_; }

  /// Returns the unmasked FSC. From then on, maps() has its validation.
  const FscCurve& wait(RunLog& log) const {
    while (unmasked_.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) log.poll();
    const FscCurve& curve = unmasked_.get();
    log.lap(maps_.validation ? "validate" : "fsc");
    return curve;
  }

 private:
  void poll() override {
    if (is_abandoned_) throw Cancelled("the run has ended");
  }

  Reconstruction& maps_;
  std::atomic<bool> is_abandoned_ = false;
  std::shared_future<FscCurve> unmasked_;
};

ClassMaps::ClassMaps(const std::optional<Validator>& validator, ResultCollector& collector, RunLog& log)
    : validator_(validator), collector_(collector), log_(log) {}

ClassMaps::~ClassMaps() { log_.before_next_line({}); }

void ClassMaps::add(ClassVolumes& volumes) {
  const Options& options = collector_.options();
  collector_.make_room();
  Reconstruction halves = volumes.halves();
  if (halves.images > 0) log_.lap("finish");
  finish();
  Reconstruction& maps = collector_.add_halves(std::move(halves));

  std::vector<double> regularizing_fsc;
  if (options.half_maps && !maps.halves.empty()) analysis_ = std::make_unique<Analysis>(maps, validator_, collector_);
  if (analysis_ && volumes.waits_for_analysis()) {
    const FscCurve& unmasked = analysis_->wait(log_);
    if (validator_) {
      volumes.extend_validation(maps);
      log_.lap("validate");
    }
    if (options.regularize)
      regularizing_fsc = validator_ ? maps.validation->findings.fsc.corrected : unmasked.correlation;
  }
  volumes.add_full_map(maps, regularizing_fsc);
  log_.lap("finish");

  if (!analysis_) return collector_.add_full_map();
  if (!validator_ || volumes.waits_for_analysis()) return finish();
  log_.before_next_line([this] { finish(); });
}

void ClassMaps::finish() {
  log_.before_next_line({});
  const std::unique_ptr<Analysis> analysis = std::move(analysis_);
  if (!analysis) return;
  add_and_tell_figures(analysis->maps(), analysis->wait(log_), collector_.options(),
                       collector_.source().knows_pixel_size(), log_);
  collector_.add_full_map();
}

void make_class_maps(ClassVolumes& volumes, const std::optional<Validator>& validator, ResultCollector& collector,
                     RunLog& log) {
  ClassMaps only(validator, collector, log);
  only.add(volumes);
  only.finish();
}

}  // namespace recfourier

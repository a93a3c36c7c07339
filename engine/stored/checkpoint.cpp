#include "engine/stored/checkpoint.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <limits>
#include <numeric>

#include "engine/stored/fingerprint.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::engine {
namespace {

/// An empty file, as mktemp leaves it, is no checkpoint yet.
bool has_contents(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_size > 0;
}

/// Why `saved` is not from the job that `wanted` describes, or nothing.
std::string mismatch(const SumsHeader& saved, const SumsHeader& wanted) {
  std::string differences = describe_differences(saved.parameters, "the checkpoint", wanted.parameters, "this run");
  if (!differences.empty()) return differences;
  if (saved.layout.halves != wanted.layout.halves) return "only one of the two keeps the half maps apart (--half_maps)";
  if (saved.layout.classes != wanted.layout.classes) return "they keep different classes apart (--class)";
  if (saved.particles != wanted.particles || saved.table_digest != wanted.table_digest) {
    return fmt::format("the particles are not those that it took from {}, or their values have changed", saved.input);
  }
  if (saved.stacks_digest != wanted.stacks_digest || saved.marks != wanted.marks) {
    return "the stacks' contents, sizes or times of change are different (cp -p and rsync -a keep the times)";
  }
  return "";
}

}  // namespace

std::optional<Provenance> checkpoint_provenance(const std::string& path) {
  if (!has_contents(path)) return std::nullopt;
  return SumsReader(path, SumsKind::checkpoint).header().provenance;
}

Settings settings_to_resume(Settings settings, const std::string& path, Ranks& ranks) {
  constexpr std::size_t kUnchanged = std::numeric_limits<std::size_t>::max();
  std::array<std::size_t, 2> stored{kUnchanged, kUnchanged};
  auto& [copies, former_blob] = stored;
  if (ranks.is_writer() && has_contents(path)) {
    const SumsReader file(path, SumsKind::checkpoint);
    const Settings saved = finishing_plan(file.header().parameters).settings();
    copies = static_cast<std::size_t>(saved.copies == Copies::pending ? Copies::pending : Copies::inserted);
    if (file.is_version_1() && saved.blob == kFirstDefaultBlob) former_blob = 0;
  }
  ranks.take_least(stored);
  if (copies != kUnchanged) settings.copies = static_cast<Copies>(copies);
  if (former_blob != kUnchanged && !settings.blob && settings.method == Method::least_squares) {
    settings.blob = kFirstDefaultBlob;
  }
  return settings;
}

Checkpoint::Checkpoint(const Plan& plan, const Job& job, SumsHeader header, const EngineOptions& options, Ranks& ranks)
    : grid_(plan.grid()),
      header_(std::move(header)),
      path_(options.checkpoint),
      interval_(options.checkpoint_interval_seconds),
      ranks_(ranks) {
  header_.kind = SumsKind::checkpoint;
  header_.inserted.assign(header_.layout.classes.size() * grid_.size, 0);
  if (ranks.is_writer()) {
    header_.table_digest = static_cast<std::int64_t>(table_digest(plan, job));
    header_.stacks_digest = static_cast<std::int64_t>(stacks_digest(job));
    if (has_contents(path_)) open_existing();
    io::check_writable(path_, sums_file_bytes(grid_, header_.layout));
  }

  std::vector<std::size_t> counts(header_.inserted.begin(), header_.inserted.end());
  if (!ranks.is_writer()) std::ranges::fill(counts, std::numeric_limits<std::size_t>::max());
  ranks.take_least(counts);
  header_.inserted.assign(counts.begin(), counts.end());
  last_save_ = std::chrono::steady_clock::now();
}

void Checkpoint::open_existing() {
  const SumsHeader& saved = saved_.emplace(path_, SumsKind::checkpoint).header();
  if (lacks_ctf_of(saved.parameters, header_.parameters)) {
    throw Error(fmt::format(
        "the checkpoint {} was made without the CTF, which this run corrects. Give --no_ctf to resume from it, or "
        "remove it to start afresh with the CTF",
        path_));
  }
  if (const std::string reason = mismatch(saved, header_); !reason.empty()) {
    throw Error(
        fmt::format("the checkpoint {} is from other input or options: {}. Remove it, or name another file, "
                    "to start afresh",
                    path_, reason));
  }
  header_.inserted = saved.inserted;
  for (std::size_t i = 0; i < saved.inserted.size(); ++i) {
    if (static_cast<std::size_t>(saved.inserted[i]) > class_size(static_cast<int>(i / grid_.size))) {
      throw Error(fmt::format("{} is damaged: it counts more particles than there are", path_));
    }
  }
}

std::size_t Checkpoint::class_size(int class_position) const {
  const auto first = header_.particles.begin() + class_position * header_.layout.halves;
  return std::accumulate(first, first + header_.layout.halves, std::int64_t{0});
}

double Checkpoint::fraction_done() const {
  const double all = std::accumulate(header_.particles.begin(), header_.particles.end(), 0.0) * grid_.size;
  return all > 0 ? std::accumulate(header_.inserted.begin(), header_.inserted.end(), 0.0) / all : 0;
}

std::size_t Checkpoint::inserted(int class_position, int plane) const {
  return header_.inserted[static_cast<std::size_t>(class_position) * grid_.size + plane];
}

std::vector<Pass> Checkpoint::even_parts(const Pass& pass) const {
  std::vector<Pass> parts;
  for (int plane = pass.planes.first; plane < pass.planes.first + pass.planes.count; ++plane) {
    bool same = !parts.empty();
    for (int c = pass.first_class; same && c < pass.first_class + pass.class_count; ++c) {
      same = inserted(c, plane) == inserted(c, plane - 1);
    }
    if (!same) parts.push_back({pass.first_class, pass.class_count, {plane, 0}});
    ++parts.back().planes.count;
  }
  return parts;
}

void Checkpoint::copy_saved(int pair, PlaneRange range, const PlaneSink& sink) const {
  if (!saved_) return;
  const int class_position = pair / header_.layout.halves;
  for (const Pass& part : even_parts({class_position, 1, range})) {
    if (inserted(class_position, part.planes.first) > 0) stream_planes(grid_, part.planes, saved_->source(pair), sink);
  }
}

void Checkpoint::load(const Pass& pass, Workers& workers) const {
  const int halves = header_.layout.halves;
  for (int sum = 0; sum < pass.class_count * halves; ++sum) {
    copy_saved(pass.first_class * halves + sum, pass.planes, adding_to(workers.first(), sum));
  }
}

StoredSurvey Checkpoint::survey() const { return saved_ ? saved_->header().survey : StoredSurvey{}; }

void Checkpoint::restart(const Pass& pass) {
  std::fill_n(header_.inserted.begin() + std::ptrdiff_t{pass.first_class} * grid_.size,
              std::ptrdiff_t{pass.class_count} * grid_.size, 0);
}

bool Checkpoint::is_due() const { return std::chrono::steady_clock::now() - last_save_ >= interval_; }

void Checkpoint::save(const Pass& pass, std::span<const std::size_t> inserted, Workers& workers, StoredSurvey survey) {
  workers.wait();
  SumsHeader next = header_;
  for (int i = 0; i < pass.class_count; ++i) {
    std::fill_n(next.inserted.begin() + std::ptrdiff_t{pass.first_class + i} * grid_.size + pass.planes.first,
                pass.planes.count, inserted[i]);
  }

  std::optional<SumsWriter> file;
  next.survey = std::move(survey);
  if (ranks_.is_writer()) file.emplace(path_, grid_, next);
  next.survey = {};
  const int halves = header_.layout.halves;
  const int end = pass.planes.first + pass.planes.count;
  for (int pair = 0; pair < static_cast<int>(header_.particles.size()); ++pair) {
    const auto write = [&](const Planes& planes) {
      if (file) file->write(pair, planes);
    };
    const int sum = pair - pass.first_class * halves;
    if (sum < 0 || sum >= pass.class_count * halves) {
      copy_saved(pair, {0, grid_.size}, write);
      continue;
    }
    copy_saved(pair, {0, pass.planes.first}, write);
    workers.gather(sum, pass.planes, write);
    copy_saved(pair, {end, grid_.size - end}, write);
  }
  if (file) {
    saved_.reset();
    io::StagedFile written = file->take_file();
    io::commit_durably({&written, 1});
    saved_.emplace(path_, SumsKind::checkpoint);
  }
  header_ = std::move(next);

  // No rank may end the job before the file is in place.
  std::size_t token = 0;
  ranks_.take_least({&token, 1});
  last_save_ = std::chrono::steady_clock::now();
}

// If it stays, the same command only writes the same maps again.
void Checkpoint::remove() const {
  if (ranks_.is_writer()) std::remove(path_.c_str());
}

}  // namespace recfourier::engine

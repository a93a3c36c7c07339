#include "plugin/relion/job_control.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "plugin/pipeline/output/map_names.hpp"
#include "plugin/printable.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::relion {
namespace {

constexpr std::string_view kAbortRequest = "RELION_JOB_ABORT_NOW";
constexpr std::string_view kSuccessMark = "RELION_JOB_EXIT_SUCCESS";
constexpr std::string_view kFailureMark = "RELION_JOB_EXIT_FAILURE";
constexpr std::string_view kAbortedMark = "RELION_JOB_EXIT_ABORTED";
constexpr int kFailed = 1;
constexpr int kAborted = 2;
constexpr int kUnmarked = 13;
/// The folder is often on a network disk.
constexpr std::chrono::milliseconds kLookInterval{100};

}  // namespace

JobControl::JobControl(const Line& line)
    : folder_(line.job_folder()), prefix_(line.has("--pipeline_control") ? line.text("--pipeline_control") : folder_) {
  std::error_code found_by_the_check_of_outputs;
  if (!folder_.empty()) std::filesystem::create_directories(folder_, found_by_the_check_of_outputs);
  if (prefix_.empty()) return;
  // The pipeline would take an earlier run's mark for the end of this one.
  for (const std::string_view name : {kSuccessMark, kFailureMark, kAbortedMark}) {
    std::filesystem::remove(prefix_ + std::string(name), found_by_the_check_of_outputs);
  }
}

bool JobControl::exists(std::string_view name) const {
  return io::file_identity(prefix_ + std::string(name)).has_value();
}

void JobControl::poll() {
  if (prefix_.empty()) return;
  if (!aborted_ && Clock::now() >= next_look_) {
    aborted_ = exists(kAbortRequest);
    next_look_ = Clock::now() + kLookInterval;
  }
  if (aborted_) throw Cancelled("aborted by RELION's pipeline; no output was written");
}

int JobControl::succeed(const Product& product) const {
  if (!folder_.empty()) write_nodes(product);
  return mark(kSuccessMark, 0);
}

int JobControl::fail(bool is_writer) const {
  // An abort ends the other ranks too, which is no failure.
  if (!is_writer && !prefix_.empty() && (exists(kAbortRequest) || exists(kAbortedMark))) return kAborted;
  if (!aborted_) return mark(kFailureMark, kFailed);
  const int status = mark(kAbortedMark, kAborted);
  std::error_code already_gone;
  std::filesystem::remove(prefix_ + std::string(kAbortRequest), already_gone);
  return status;
}

int JobControl::mark(std::string_view name, int status) const {
  const std::string path = prefix_ + std::string(name);
  if (prefix_.empty() || std::ofstream(path)) return status;
  const std::string reason = io::system_message();
  fmt::print(stderr, "error: cannot make {}: {}\n", printable(path), reason);
  return kUnmarked;
}

// RELION 3.1 reads the number, and RELION 5 the label.
void JobControl::write_nodes(const Product& product) const {
  std::string text =
      "data_output_nodes\n\nloop_\n_rlnPipeLineNodeName #1\n_rlnPipeLineNodeType #2\n_rlnPipeLineNodeTypeLabel #3\n";
  const auto add = [&](const std::string& file, int type, std::string_view label) {
    if (std::ranges::count(product.files, file) == 0) return;
    text += fmt::format("{} {} {}\n", analysis::star_value(file), type, label);
  };
  for (const Reconstruction& maps : product.result.classes) {
    const MapNames names = map_names(product.result.options, maps.class_number);
    add(names.map.path, 6, "DensityMap.mrc");
    add(names.validation.half1, 10, "DensityMap.mrc.halfmap");
    add(names.validation.mask, 7, "Mask3D.mrc");
    add(names.moved_mask, 7, "Mask3D.mrc");
    add(names.validation.sharpened, 6, "DensityMap.mrc");
    add(names.validation.local_resolution, 12, "Image3D.mrc.relion.localresmap");
    add(names.validation.locally_filtered, 6, "DensityMap.mrc");
    add(names.validation.postprocess_star, 14, "ProcessData.star.relion.postprocess");
  }
  std::vector<io::StagedFile> files;
  files.emplace_back(folder_ + "RELION_OUTPUT_NODES.star").append(text);
  io::commit_durably(files);
}

}  // namespace recfourier::relion

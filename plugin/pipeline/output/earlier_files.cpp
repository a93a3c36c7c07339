#include "plugin/pipeline/output/earlier_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "plugin/pipeline/maps/validator.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier {
namespace {

namespace fs = std::filesystem;

std::optional<io::MapHeader> header_if_map(const std::string& path) {
  try {
    return io::read_map_header(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Empty if it cannot be read.
std::string start_of(const std::string& path) {
  std::string text(std::size_t{1} << 16U, '\0');
  try {
    text.resize(io::InputFile(path).read_some(0, std::as_writable_bytes(std::span(text))));
  } catch (const Error&) {
    text.clear();
  }
  return text;
}

bool is_fsc_table(std::string_view text) {
  return text.starts_with("\n# version 30001\n\ndata_fsc\n") &&
         text.find("_rlnFourierShellCorrelation #4\n_rlnGoldStandardFsc #5\n") != std::string_view::npos;
}

class Search {
 public:
  Search(const PlannedOutputs& planned, std::span<const std::string> in_use) {
    planned_.insert(planned.maps.begin(), planned.maps.end());
    planned_.insert(planned.others.begin(), planned.others.end());
    for (const std::string& path : in_use) {
      if (const auto identity = io::file_identity(path)) in_use_.insert(*identity);
    }
  }

  void add_class(const Options& options, int class_number) {
    const MapNames names = map_names(options, class_number);
    const analysis::DepositionNames& more = names.validation;
    // The text files have the same names for MAP.mrc and MAP.h5, so they may be another map's.
    const std::optional<std::string> validated = analysis::output_named_in_json(start_of(names.validation_json));
    const bool was_validated = validated && fs::path(*validated).extension() == fs::path(more.map).extension();
    const bool has_fsc = is_fsc_table(start_of(names.fsc));
    const bool had_halves = has_role(more.half1, role::kHalf, has_fsc);

    if (options.class_number == kAllClasses) add_map(more.map, role::kClassMap, false);
    if (!keeps_earlier_map(options, names)) {  // A map that stays keeps its halves.
      for (const std::string& half : {more.half1, more.half2}) add_map(half, role::kHalf, has_fsc);
    }
    add_map(more.mask, role::kMask, was_validated);
    add_map(names.moved_mask, role::kMask, false);
    add_map(more.sharpened, role::kSharpened, was_validated);
    add_map(more.local_resolution, role::kLocalResolution, was_validated);
    add_map(more.locally_filtered, role::kLocallyFiltered, false);

    const auto add_text = [&](const std::string& path, bool is_own, bool is_of_this_map) {
      add(path, is_own && (is_of_this_map || planned_.contains(path)));
    };
    add_text(names.fsc, has_fsc, had_halves || was_validated);
    add_text(more.fsc_xml, analysis::is_own_fsc_xml(start_of(more.fsc_xml)), was_validated);
    for (const std::string& star : std::set{more.postprocess_star, usual_postprocess_star(options, class_number)}) {
      add_text(star, analysis::is_own_postprocess_star(start_of(star)), was_validated);
    }
    add_text(names.validation_json, validated.has_value(), was_validated);
  }

  const StaleFiles& found() const { return found_; }

 private:
  static std::string usual_postprocess_star(Options options, int class_number) {
    options.postprocess_star.clear();
    return map_names(options, class_number).validation.postprocess_star;
  }

  /// Maps of release 2.0 and before state no role, so the text files beside them have to vouch for it.
  static bool has_role(const std::string& path, std::string_view role, bool is_vouched_for) {
    const std::optional<io::MapHeader> header = header_if_map(path);
    return header && (header->role == role || (header->role == "" && is_vouched_for));
  }

  void add_map(const std::string& path, std::string_view role, bool is_vouched_for) {
    if (is_idle(path)) add(path, has_role(path, role, is_vouched_for));
  }

  bool is_idle(const std::string& path) const {
    const std::optional<io::FileIdentity> identity = io::file_identity(path);
    return identity && !in_use_.contains(*identity);
  }

  void add(const std::string& path, bool is_own) {
    if (!is_idle(path)) return;
    if (is_own && access(path.c_str(), W_OK) == 0) {
      found_.own.push_back(path);
    } else if (is_own || planned_.contains(path)) {
      found_.kept.push_back(path);
    }
  }

  std::set<std::string> planned_;
  std::set<io::FileIdentity> in_use_;
  StaleFiles found_;
};

}  // namespace

bool keeps_earlier_map(const Options& options, const MapNames& names) {
  if (options.given_halves.empty()) return false;
  // An input is refused as an output, like anywhere else.
  for (const std::string& input : with_finishing_inputs({}, options)) {
    if (io::file_identity(input) == io::file_identity(names.map.path)) return false;
  }
  const std::optional<io::MapHeader> header = header_if_map(names.map.path);
  return header && header->role != role::kMean;
}

StaleFiles stale_files(const Options& options, std::span<const int> classes, std::span<const std::string> in_use) {
  std::set<int> all(classes.begin(), classes.end());
  if (options.class_number == kAllClasses) std::ranges::copy(classes_on_disk(options), std::inserter(all, all.end()));
  Search search(planned_outputs(options, classes), in_use);
  for (const int class_number : all) search.add_class(options, class_number);
  return search.found();
}

}  // namespace recfourier

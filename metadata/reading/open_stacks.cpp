#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "metadata/reading/set_builder.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::metadata {
namespace {

/// [dataset@]path[:format][%bitdepth], which is what a reference has after its image number.
struct StackName {
  std::string path;
  std::string format_word{};
  std::string dataset{};
};

/// Removes a last `mark` and the letters and digits after it, and returns those.
std::string take_suffix(std::string& path, char mark) {
  const std::size_t at = path.rfind(mark);
  if (at == std::string::npos || at + 1 == path.size()) return {};
  std::string suffix = path.substr(at + 1);
  if (!std::ranges::all_of(suffix, [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; })) return {};
  path.resize(at);
  return suffix;
}

/// A path may itself hold @, : or %, so the name is tried as it stands before it is taken apart.
std::vector<StackName> readings_of(const std::string& name) {
  std::vector<StackName> readings{{name}};
  StackName parts{name};
  take_suffix(parts.path, '%');
  parts.format_word = take_suffix(parts.path, ':');
  if (parts.path != name) readings.push_back(parts);
  if (const std::size_t at = parts.path.find('@'); at != std::string::npos) {
    readings.push_back({parts.path.substr(at + 1), parts.format_word, parts.path.substr(0, at)});
  }
  return readings;
}

struct Opened {
  io::Stack stack;
  std::string file_name;  ///< The part of the table's name that was found.
  std::optional<PathSearch::Found> found;
  io::FileIdentity identity;
  std::string problem;
};

Opened open_stack(const PathSearch& paths, const std::string& name) {
  Opened opened;
  opened.stack.path = name;
  const std::vector<StackName> readings = readings_of(name);
  for (const StackName& reading : readings) {
    opened.found = paths.find(reading.path);
    if (!opened.found) continue;
    opened.file_name = reading.path;
    try {
      opened.stack = io::read_stack_header(opened.found->path, reading.format_word, reading.dataset);
      opened.identity = io::file_identity(opened.stack.path).value_or(io::FileIdentity{});
    } catch (const Error& error) {
      opened.problem = error.what();
    }
    return opened;
  }
  opened.problem = paths.not_found("stack", readings.back().path);
  return opened;
}

/// Xmipp puts an MRC file's axes in order. RELION takes the pixels as they lie, so poses from elsewhere refer to that.
void apply_axis_order(SetBuilder& builder, Opened& opened, bool& noticed) {
  const std::array<int, 3> axes = opened.stack.axis_order;
  if (axes == std::array{1, 2, 3}) return;
  const std::string fact =
      fmt::format("{} has the axis order {}, {}, {}", opened.stack.path, axes[0], axes[1], axes[2]);
  const bool as_stored = !builder.set.format->orders_axes;
  if (as_stored) opened.stack.axis_order = {1, 2, 3};
  if (!as_stored && axes[2] != 3) {
    opened.problem = fact + ", so its sections are not images";
  } else if (!std::exchange(noticed, true)) {
    builder.notice(fact + (as_stored ? ", which is ignored, as in RELION" : ", so x and y are exchanged, as in Xmipp"));
  }
}

/// Tells of the first stack that was found in a doubtful place.
void notice_places(SetBuilder& builder, const std::vector<Opened>& opened, const std::vector<std::uint32_t>& order) {
  bool shortened = false;
  bool rival = false;
  for (const std::uint32_t id : order) {
    const std::optional<PathSearch::Found>& found = opened[id].found;
    if (found && found->shortened && !std::exchange(shortened, true)) {
      builder.notice(fmt::format("stacks were found in --datadir by the end of their names: {} is taken to be {}",
                                 builder.stack_names.entries()[id].key, found->path));
    }
    if (found && !found->rival.empty() && !std::exchange(rival, true)) {
      builder.notice(fmt::format("{} is taken from the working directory, though {} exists too; --datadir chooses",
                                 found->path, found->rival));
    }
  }
}

/// Lists each file once, however the rows spell its name. Returns each name's place in that list.
std::vector<std::uint32_t> list_stacks(SetBuilder& builder, std::vector<Opened>& opened) {
  const auto& names = builder.stack_names.entries();
  std::vector<std::uint32_t> order(opened.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::uint32_t id) { return std::string_view(names[id].key); });
  notice_places(builder, opened, order);

  std::vector<std::uint32_t> places(opened.size());
  std::map<std::tuple<io::FileIdentity, std::string>, std::uint32_t> first_name;
  bool noticed_axes = false;
  for (const std::uint32_t id : order) {
    Opened& own = opened[id];
    apply_axis_order(builder, own, noticed_axes);
    if (own.found) builder.how.files.push_back({names[id].key, std::move(own.file_name), own.found->path});
    if (own.problem.empty()) {
      const std::uint32_t first = first_name.try_emplace({own.identity, own.stack.dataset}, id).first->second;
      if (first != id) {
        places[id] = places[first];
        if (own.found && own.found->shortened) {
          own.problem =
              fmt::format("the stacks {} and {} would both be {}", names[first].key, names[id].key, own.stack.path);
        }
        continue;
      }
      for (std::string& file : io::stack_files(own.stack)) builder.set.input_files.push_back(std::move(file));
    }
    places[id] = static_cast<std::uint32_t>(builder.set.stacks.size());
    builder.set.stacks.push_back(own.stack);
  }
  return places;
}

/// Why the stack has no such image.
std::string missing_image(const io::Stack& stack, std::uint32_t image) {
  if (image != kWholeFile) {
    return fmt::format("image {} is past the end of {}, which holds {}", image + 1, stack.path, stack.count);
  }
  if (stack.count == static_cast<std::uint32_t>(stack.box_px)) {
    return fmt::format(
        "{0} is a volume of {1} x {1} x {1} voxels, and subtomograms cannot be used. If it is a stack, "
        "the row needs an image number from 1, as in 1@{0}",
        stack.path, stack.box_px);
  }
  return fmt::format("{0} holds {1} images, so the row needs an image number from 1, as in 1@{0}", stack.path,
                     stack.count);
}

/// Tells in one line of the stacks that were not found, unless they are a few faults in a table that may not lack any.
/// Returns which of the names it has told of.
std::vector<bool> report_lost_stacks(SetBuilder& builder, const std::vector<Opened>& opened) {
  constexpr std::size_t kMostListed = 3;
  std::vector<bool> is_lost(opened.size());
  std::transform(opened.begin(), opened.end(), is_lost.begin(), [](const Opened& own) { return !own.found; });
  const auto count = static_cast<std::size_t>(std::count(is_lost.begin(), is_lost.end(), true));
  const bool are_many = count > kMostListed || (count > 1 && count == opened.size());
  const ProjectionSet& set = builder.set;
  const auto first = std::ranges::find_if(set.images, [&](io::ImageRef image) { return is_lost[image.stack]; });
  if (first == set.images.end() || !(are_many || builder.options.may_lack_stacks))
    return std::vector<bool>(opened.size());

  const std::string share =
      count == opened.size() ? fmt::format("all {}", count) : fmt::format("{} of its {}", count, opened.size());
  const std::string text =
      fmt::format("{}: {}row {}: {}", set.table, count > 1 ? share + " stacks are missing. The first is in " : "",
                  set.rows[first - set.images.begin()].row, opened[first->stack].problem);
  builder.options.may_lack_stacks ? builder.warning(text) : builder.problem(text);
  return is_lost;
}

/// Many stacks are wrongly marked as volumes. A cube is one only if nothing shows that the table lists 2-D images.
void check_cubes(SetBuilder& builder, const std::vector<std::uint32_t>& last_image) {
  if (!builder.set.format->may_list_volumes) return;
  const std::vector<io::Stack>& stacks = builder.set.stacks;
  const auto is_cube = [](const io::Stack& stack) {
    return stack.marked_as_volume && stack.count == static_cast<std::uint32_t>(stack.box_px);
  };
  bool lists_images = false;
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    lists_images = lists_images || last_image[i] > (is_cube(stacks[i]) ? 1 : 0);
  }
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    if (!is_cube(stacks[i]) || last_image[i] == 0) continue;
    if (lists_images) {
      return builder.notice(
          fmt::format("{} looks like a volume, and its sections are taken as images", stacks[i].path));
    }
    builder.table_problem(
        fmt::format("{0} is a volume of {1} x {1} x {1} voxels, and subtomograms cannot be used. "
                    "If it is a stack, write {0}:mrcs",
                    stacks[i].path, stacks[i].box_px));
  }
}

/// Adds the files that only unused rows name. They need not exist or be sound.
void list_unused_stacks(SetBuilder& builder) {
  std::set<std::string_view> unused;
  for (const auto& entry : builder.unused_stack_names.entries()) unused.insert(entry.key);
  for (const auto& entry : builder.stack_names.entries()) unused.erase(entry.key);
  const std::vector<std::string> names(unused.begin(), unused.end());
  std::vector<std::vector<std::string>> files(names.size());
  parallel_for(names.size(), builder.threads(), [&](std::size_t i, int /*worker*/) {
    const Opened opened = open_stack(builder.paths, names[i]);
    if (opened.found)
      files[i] = opened.problem.empty() ? io::stack_files(opened.stack) : std::vector{opened.found->path};
  });
  for (const auto& own : files) builder.set.input_files.insert(builder.set.input_files.end(), own.begin(), own.end());
}

/// Points the rows whose images have the opposite contrast to stacks that deliver them negated.
void negate_stacks(SetBuilder& builder) {
  const auto& groups = builder.groups.entries();
  if (std::ranges::none_of(groups, [](const auto& entry) { return entry.value.negated; })) return;
  ProjectionSet& set = builder.set;
  const auto key_of = [&](std::size_t row) {
    return std::pair(set.images[row].stack, groups[set.particles[row].optics].value.negated);
  };
  std::map<std::pair<std::uint32_t, bool>, std::uint32_t> places;
  for (std::size_t row = 0; row < set.images.size(); ++row) places.try_emplace(key_of(row));
  std::vector<io::Stack> stacks;
  for (auto& [key, place] : places) {
    place = static_cast<std::uint32_t>(stacks.size());
    stacks.push_back(key.second ? io::negated(set.stacks[key.first]) : set.stacks[key.first]);
  }
  for (std::size_t row = 0; row < set.images.size(); ++row) set.images[row].stack = places[key_of(row)];
  set.stacks = std::move(stacks);
}

/// Bytes after the last image can mean that the header is wrong about the pixel type or its own length.
void notice_surplus_bytes(SetBuilder& builder) {
  for (const io::Stack& stack : builder.set.stacks) {
    const std::uint64_t end = stack.first_byte + stack.count * stack.stride_bytes;
    if (stack.file_format != io::FileFormat::mrc || stack.file_bytes <= end) continue;
    return builder.notice(fmt::format("{} has {} bytes more than its header accounts for, so the header may be stale",
                                      stack.path, stack.file_bytes - end));
  }
}

}  // namespace

void open_stacks(SetBuilder& builder) {
  ProjectionSet& set = builder.set;
  const auto& names = builder.stack_names.entries();
  std::vector<Opened> opened(names.size());
  parallel_for(names.size(), builder.threads(),
               [&](std::size_t id, int /*worker*/) { opened[id] = open_stack(builder.paths, names[id].key); });
  const std::vector<std::uint32_t> places = list_stacks(builder, opened);

  std::vector<bool> reported = report_lost_stacks(builder, opened);
  std::vector<std::uint32_t> last_image(set.stacks.size());
  for (std::size_t i = 0; i < set.images.size(); ++i) {
    io::ImageRef& reference = set.images[i];
    const std::uint32_t id = std::exchange(reference.stack, places[reference.stack]);
    const io::Stack& stack = set.stacks[reference.stack];
    if (reference.image == kWholeFile && stack.count == 1) reference.image = 0;
    if (!opened[id].problem.empty()) {
      if (!reported[id]) builder.row_problem(set.rows[i], opened[id].problem);
      reported[id] = true;
    } else if (reference.image >= stack.count) {
      builder.row_problem(set.rows[i], missing_image(stack, reference.image));
    } else {
      last_image[reference.stack] = std::max(last_image[reference.stack], reference.image + 1);
    }
  }
  check_cubes(builder, last_image);
  notice_surplus_bytes(builder);
  list_unused_stacks(builder);
  negate_stacks(builder);
}

void stand_in_for_stacks(SetBuilder& builder) {
  ProjectionSet& set = builder.set;
  const StandIn map = builder.options.stand_in.value_or(StandIn{});
  const auto& names = builder.stack_names.entries();
  std::vector<Opened> opened(names.size());
  parallel_for(names.size(), builder.threads(), [&](std::size_t id, int /*worker*/) {
    if (!names[id].key.empty()) opened[id] = open_stack(builder.paths, names[id].key);
  });
  for (const Opened& own : opened) {
    if (!own.found) continue;
    for (std::string& file : own.problem.empty() ? io::stack_files(own.stack) : std::vector{own.found->path}) {
      set.input_files.push_back(std::move(file));
    }
  }
  list_unused_stacks(builder);

  std::map<std::pair<int, double>, std::uint32_t> places;
  for (std::size_t i = 0; i < set.images.size(); ++i) {
    const io::Stack& real = opened[set.images[i].stack].stack;
    const Optics& stated = builder.groups.entries()[set.particles[i].optics].value.optics;
    const int box = real.box_px > 0 ? real.box_px : stated.box_px > 0 ? stated.box_px : map.box_px;
    const bool has_size = real.pixel_angstrom != 0 && real.pixel_angstrom != 1;
    const double pixel = has_size ? real.pixel_angstrom : stated.pixel_angstrom > 0 ? 0 : map.pixel_angstrom;
    const auto [place, is_new] = places.try_emplace({box, pixel}, set.stacks.size());
    if (is_new)
      set.stacks.push_back({.path = real.box_px > 0 ? real.path : map.name, .box_px = box, .pixel_angstrom = pixel});
    set.images[i] = {place->second, set.stacks[place->second].count++};
  }
}

}  // namespace recfourier::metadata

#include "plugin/subtract/subtracted_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "plugin/project/command_steps.hpp"
#include "plugin/subtract/new_table.hpp"
#include "recfourier/io/volume_file.hpp"

namespace recfourier {
namespace {

struct StackLayout {
  std::vector<io::Stack> stacks;
  std::vector<io::ImageRef> places;  ///< By Particle::id.
};

/// A file system lets one thread at a time write to a file, at about 2 GB a second.
constexpr std::size_t kBytesForEachStack = 1'000'000'000;
constexpr std::size_t kMostStacksByDefault = 16;

/// The particles of one box, or of one row of a tomography project.
struct Pile {
  io::Stack stack;
  std::vector<std::uint32_t> ids{};
};

void add_stack(StackLayout& layout, io::Stack stack, std::span<const std::uint32_t> ids) {
  for (const std::uint32_t id : ids)
    layout.places[id] = {static_cast<std::uint32_t>(layout.stacks.size()), stack.count++};
  layout.stacks.push_back(std::move(stack));
}

void add_stacks(StackLayout& layout, const Pile& pile, const std::string& stem, std::size_t asked_count) {
  const std::size_t images = pile.ids.size();
  const std::size_t by_size =
      std::clamp<std::size_t>(images * pile.stack.image_bytes() / kBytesForEachStack, 1, kMostStacksByDefault);
  const std::size_t count = std::min(asked_count > 0 ? asked_count : by_size, images);
  for (std::size_t i = 0; i < count; ++i) {
    io::Stack stack = pile.stack;
    stack.path = count == 1 ? stem + ".mrcs" : fmt::format("{}_{:03}.mrcs", stem, i + 1);
    const std::size_t first = i * images / count;
    add_stack(layout, stack, std::span(pile.ids).subspan(first, (i + 1) * images / count - first));
  }
}

/// The images go to their stacks in the table's order.
StackLayout lay_out_stacks(const SubtractOptions& options, const metadata::ProjectionSet& set,
                           std::span<const Particle> particles, const Geometry& geometry) {
  const bool is_project = set.tilts.series > 0;
  std::map<std::size_t, Pile> piles;
  for (const Particle& particle : particles) {
    const int box_px = geometry.new_box_px(particle.optics);
    const double pixel_angstrom = set.optics[particle.optics].pixel_angstrom;
    Pile& pile = piles[is_project ? set.rows[particle.id].row : box_px];
    if (pile.ids.empty()) {
      pile.stack = {.path = {},
                    .box_px = box_px,
                    .format = {options.float16 ? PixelType::float16 : PixelType::float32},
                    .pixel_angstrom = pixel_angstrom};
    }
    if (pile.stack.pixel_angstrom != pixel_angstrom) pile.stack.pixel_angstrom = 0;
    pile.ids.push_back(particle.id);
  }

  StackLayout layout{{}, std::vector<io::ImageRef>(set.rows.size())};
  for (auto& [key, pile] : piles) {
    std::ranges::sort(pile.ids);
    if (is_project) {
      pile.stack.path = fmt::format("{}_stacks/{:06}.mrcs", options.prefix, key);
      add_stack(layout, pile.stack, pile.ids);
    } else {
      const bool is_first = piles.size() == 1 || pile.stack.box_px == geometry.new_box_px(0);
      add_stacks(layout, pile, options.prefix + (is_first ? "" : fmt::format("_box{}", key)), options.stack_count);
    }
  }
  return layout;
}

}  // namespace

std::vector<io::StagedFile> stage_tables(const std::string& prefix, const metadata::TableCopy& table,
                                         std::span<const std::string> inputs) {
  std::vector<std::string> names{prefix + ".star"};
  if (!table.tomograms().empty()) names.push_back(prefix + "_optimisation_set.star");
  io::check_distinct(names, inputs);
  std::vector<io::StagedFile> files(names.begin(), names.end());
  if (files.size() > 1) write_optimisation_set(files.back(), names.front(), table.tomograms());
  return files;
}

SubtractedFiles::SubtractedFiles(const SubtractOptions& options, const TableSource& source,
                                 const metadata::TableCopy& table, const Geometry& geometry, const Region& region)
    : source_(source), table_(table), geometry_(geometry) {
  std::vector<std::string> inputs = source.files();
  inputs.push_back(io::path_of_map(Region::mask_name(options)));
  for (const std::string& half : options.halves) inputs.push_back(io::path_of_map(half));
  for (std::string& path : first_stacks(table, source.set(), source.selection().particles))
    inputs.push_back(std::move(path));

  StackLayout layout = lay_out_stacks(options, source.set(), source.selection().particles, geometry);
  std::vector<std::string> names(layout.stacks.size());
  std::ranges::transform(layout.stacks, names.begin(), &io::Stack::path);
  const bool moves_mask = region.moved_mask().box > 0;
  if (moves_mask) names.push_back(options.prefix + "_mask.mrc");
  io::check_distinct(names, inputs);

  others_ = stage_tables(options.prefix, table, inputs);
  if (moves_mask) {
    io::write_volume(others_.emplace_back(names.back()), io::FileFormat::mrc, region.moved_mask(), {.role = "mask"});
  }
  stacks_ = std::make_unique<StackFiles>(source.set(), std::move(layout.stacks), std::move(layout.places));
}

void SubtractedFiles::write_table(std::span<const float> scales) {
  write_subtracted_table(others_.front(), table_, source_.selection().particles, scales, geometry_, *stacks_);
}

}  // namespace recfourier

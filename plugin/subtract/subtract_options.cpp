#include "plugin/subtract/subtract_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "plugin/project/command_options.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

constexpr int kMostStacks = 999;

constexpr std::string_view kInput = "Input";
constexpr std::string_view kOutput = "Output";
constexpr std::string_view kMaps = "The half maps, without --halves";
constexpr std::string_view kImages = "The images";
constexpr std::string_view kRunning = "Running";

constexpr auto kShared = std::to_array<SharedOption>({
    {"-i", kInput, "The particles: any table that a reconstruction takes, or a tomography project's 2-D stacks."},
    {"--datadir", kInput},
    {"--passthrough", kInput},
    {"--stack", kInput},
    {"--voltage", kInput},
    {"--cs", kInput},
    {"--amplitude_contrast", kInput},
    {"--tomograms", kInput},
    {"--tomo_hand", kInput},
    {"--select", kInput},
    {"--indices", kInput},
    {"--class", kInput, "Take only class N. With 'all', subtract from each particle the half map of its own class."},
    {"--sampling", kInput, "The images' pixel size, if the table states none."},
    {"--voxel_size", kInput, "Take the mask and the half maps to have this voxel size, whatever their headers say."},
    {"--recenter", kOutput,
     "Move this point, in angstroms from the map's centre, to the centre of each image, and give each the defocus of "
     "that depth. '--recenter mask' takes the centre of the mask of --keep."},
    {"--crop", kOutput, "Keep the middle N x N pixels of each image. N must be even."},
    {"--sym", kMaps},
    {"--helix", kMaps},
    {"--ctf", kImages, "Stop if the table has no CTF values. Any that it has are applied."},
    {"--no_ctf", kImages, "Leave the CTF out, for images that are corrected already."},
    {"--phaseFlipped", kImages},
    {"--odd_aberrations", kImages},
    {"--ewald", kImages},
    {"--invert_contrast", kImages, "The particles are dark. They stay so."},
    {"--padding", kImages, "Of the images and of the map. Default: 2 2. Less is faster and less accurate."},
    {"--backend", kRunning, "gpu, cpu, reference (plain float64, slow) or auto, the default: a GPU if the maps fit."},
    {"--device", kRunning, "The GPUs. The subtraction itself takes the first. Default: one."},
    {"--thr", kRunning},
    {"--max_memory", kRunning},
    {"--allow", kRunning},
    {"--strict", kRunning},
    {"-v", kRunning},
});

constexpr auto kForReverting = std::to_array<SharedOption>({{"-i", kInput},
                                                            {"--datadir", kInput},
                                                            {"--tomograms", kInput},
                                                            {"--select", kInput},
                                                            {"--indices", kInput},
                                                            {"--thr", kRunning},
                                                            {"--allow", kRunning},
                                                            {"--strict", kRunning},
                                                            {"-v", kRunning}});

std::vector<OptionSpec> own_options() {
  constexpr std::string_view kWhat = "What to subtract";
  const OptionValue mask{"MASK", ValueType::path};
  return {
      {"--keep", kWhat, {mask}, "Subtract all but the density in this mask, which has values from 0 to 1."},
      {"--remove", kWhat, {mask}, "Subtract the density in this mask."},
      {"--halves",
       kWhat,
       {{"HALF1", ValueType::path}, {"HALF2", ValueType::path}},
       "The unfiltered half maps of the table's refinement, from any program. Default: they are made from the table."},
      {"--revert",
       kWhat,
       {{"TABLE", ValueType::path}},
       "Subtract nothing, but give the particles of this table their first images back. It may have been refined."},
      {"-o", kOutput, {{"PREFIX", ValueType::path}}, "Write PREFIX.star and its stacks.", "--output"},
      {"--output_stacks",
       kOutput,
       {{"N", ValueType::integer}},
       "Write the images to N stacks, which is faster than to one. Default: one for each GB, up to 16."},
      {"--float16", kOutput, {}, "Store the images as float16 (MRC mode 12)."},
  };
}

void require(bool holds, const char* message) {
  if (!holds) throw UsageError(message);
}

}  // namespace

std::vector<OptionSpec> subtract_option_table() { return with_shared_options(own_options(), kShared); }

SubtractOptions make_subtract_options(std::span<const std::string> leading, std::vector<Argument> arguments) {
  require(leading.empty(), "subtract takes no words before its options: use -i TABLE");
  SubtractOptions options;
  options.recenter_on_mask = std::erase(arguments, Argument{"--recenter", {"mask"}}) > 0;
  std::string reverted;
  static_cast<Options&>(options) =
      make_command_options(arguments, own_options(), [&](std::string_view name, const OptionValues& values) {
        if (name == "--keep") options.keep = values.text();
        if (name == "--remove") options.remove = values.text();
        if (name == "--halves") options.halves = {values.text(0), values.text(1)};
        if (name == "--revert") reverted = values.text();
        if (name == "-o") options.prefix = values.text();
        if (name == "--output_stacks") options.stack_count = values.positive_integer();
        if (name == "--float16") options.float16 = true;
      });
  options.revert = !reverted.empty();
  require(!options.revert || options.input.empty(), "--revert names the table, so it excludes -i");
  if (options.revert) options.input = reverted;
  return options;
}

void check_subtract_options(const SubtractOptions& options) {
  check_options(options);
  require(options.input.size() == 1, "subtract needs one table: use -i TABLE, or --revert TABLE");
  check_prefix(options.prefix, "subtract");
  if (options.revert) {
    check_shared_options(options, kForReverting, "--revert");
    require(options.keep.empty() && options.remove.empty() && options.halves.empty() && !options.recenter_on_mask &&
                options.stack_count == 0 && !options.float16,
            "--revert writes only a table, so it takes no mask, half maps or options for the images");
    return;
  }
  check_shared_options(options, kShared, "a subtraction");
  make_settings(options);
  require(options.keep.empty() != options.remove.empty(),
          "subtract needs one mask: --keep MASK for what stays in the images, or --remove MASK for what goes");
  require(options.halves.empty() || options.halves.size() == 2, "--halves needs two half maps");
  require(options.halves.empty() || options.class_number != kAllClasses,
          "--halves gives the maps of one class, so it excludes --class all");
  require(!options.recenter_on_mask || !options.recenter_angstrom, "--recenter is given twice");
  require(!options.recenter_on_mask || options.remove.empty(),
          "--recenter mask needs --keep, since the centre of what is removed would be empty: give the point X Y Z");
  require(options.crop % 2 == 0, "--crop must be even, since RELION takes no odd box");
  if (options.stack_count < 0 || options.stack_count > kMostStacks) {
    throw UsageError(fmt::format("--output_stacks must be from 1 to {}", kMostStacks));
  }
}

}  // namespace recfourier

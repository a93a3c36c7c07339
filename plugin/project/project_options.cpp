#include "plugin/project/project_options.hpp"

#include <fmt/core.h>

#include <array>

#include "plugin/project/command_options.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

constexpr std::string_view kInput = "Input";
constexpr std::string_view kImages = "The images";
constexpr std::string_view kRunning = "Running";

constexpr auto kShared = std::to_array<SharedOption>({
    {"-i", kInput, "The poses and CTFs: RELION .star, cryoSPARC .cs or Xmipp .xmd. Its images need not exist."},
    {"--datadir", kInput},
    {"--passthrough", kInput},
    {"--tomograms", kInput},
    {"--stack", kInput},
    {"--voltage", kInput},
    {"--cs", kInput},
    {"--amplitude_contrast", kInput},
    {"--select", kInput},
    {"--indices", kInput},
    {"--sampling", kInput, "The images' pixel size. Default: the table's, else its stacks', else the map's."},
    {"--voxel_size", kInput, "Take the map to have this voxel size, whatever its header says."},
    {"--ctf", kImages, "Stop if the table has no CTF values. Any that it has are applied."},
    {"--no_ctf", kImages, "Leave the table's CTF out, of the images and of their table."},
    {"--phaseFlipped", kImages, "Apply the CTF without its sign."},
    {"--odd_aberrations", kImages,
     "Apply the table's beam tilt, coma and trefoil (on, the default), leave them out (off), or give them the "
     "opposite sign (reversed)."},
    {"--ewald", kImages, "Project on the Ewald sphere, of positive or negative curvature. Implies --ctf."},
    {"--invert_contrast", kImages},
    {"--max_resolution", kImages},
    {"--padding", kImages, "Of the images and of the map. Default: 2 2. Less is faster and less accurate."},
    {"--backend", kRunning, "gpu, cpu, reference (plain float64, slow) or auto, the default: a GPU if the map fits."},
    {"--device", kRunning, "The GPU. Default: the first."},
    {"--thr", kRunning},
    {"--max_memory", kRunning, "Cap the projector's memory, such as 8G. Default: what is free."},
    {"--cross_check", kRunning},
    {"--allow", kRunning, "Overrule these checks of the table: angles, ctf, pixel_size, or all."},
    {"--strict", kRunning},
    {"-v", kRunning},
});

std::vector<OptionSpec> own_options() {
  constexpr std::string_view kOutput = "Output";
  return {
      {"-o", kOutput, {{"PREFIX", ValueType::path}}, "Write PREFIX.mrcs and PREFIX.star.", "--output"},
      {"--noise", kOutput, {{"SIGMA", ValueType::real}}, "Add white noise of this standard deviation to each pixel."},
      {"--seed", kOutput, {{"N", ValueType::integer}}, "The noise's random seed. Default: 1."},
      {"--float16", kOutput, {}, "Store the images as float16 (MRC mode 12)."},
  };
}

}  // namespace

std::vector<OptionSpec> project_option_table() { return with_shared_options(own_options(), kShared); }

ProjectOptions make_project_options(std::span<const std::string> maps, std::span<const Argument> arguments) {
  if (maps.size() != 1) throw UsageError("project needs one map, before its options");
  ProjectOptions options;
  options.map = maps.front();
  static_cast<Options&>(options) =
      make_command_options(arguments, own_options(), [&](std::string_view name, const OptionValues& values) {
        if (name == "-o") options.prefix = values.text();
        if (name == "--noise") options.noise_sigma = values.real();
        if (name == "--seed") options.seed = values.integer();
        if (name == "--float16") options.float16 = true;
      });
  return options;
}

void check_projection_options(const Options& options) {
  for (const Argument& argument : check_shared_options(options, kShared, "a projection")) {
    const bool is_sign = argument.name == "--ewald" || argument.name == "--odd_aberrations";
    if (is_sign && argument.values == std::vector<std::string>{"auto"}) {
      throw UsageError(fmt::format("{} auto needs images to judge by, so a projection needs the sign", argument.name));
    }
  }
  if (options.devices.size() > 1) throw UsageError("a projection uses one GPU, so --device takes one id");
}

void check_project_options(const ProjectOptions& options) {
  check_options(options);
  check_projection_options(options);
  if (options.map.empty()) throw UsageError("no map is given");
  if (options.input.size() != 1) throw UsageError("project needs one table of poses: use -i TABLE");
  check_prefix(options.prefix, "project");
  if (!(options.noise_sigma >= 0 && options.noise_sigma <= 1e30)) {
    throw UsageError(fmt::format("--noise must be from 0 to 1e30, not {}", options.noise_sigma));
  }
  if (options.noise_sigma == 0 && options.seed != ProjectOptions{}.seed) throw UsageError("--seed needs --noise");
}

}  // namespace recfourier

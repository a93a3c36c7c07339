#include "plugin/cli/help.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "plugin/cli/commands.hpp"
#include "plugin/options/values.hpp"

namespace recfourier::cli {
namespace {

constexpr std::size_t kIndent = 28;
constexpr std::size_t kWidth = 100;

constexpr std::string_view kExamples = R"(
Examples:
  reconstruct-fourier -i run_data.star -o map.mrc --ctf --sym d7 --validate --report map.html
  reconstruct-fourier -i particles.cs --passthrough passthrough.cs -o map.mrc --ctf
  reconstruct-fourier -i images.xmd -o map.vol --method xmipp
)";

struct Blurb {
  std::string_view option;
  std::string_view text;
};

/// The first page, which has to fit on one screen.
constexpr auto kEveryday = std::to_array<Blurb>({
    {"-i", "The particles: RELION .star, cryoSPARC .cs or Xmipp .xmd."},
    {"-o", "The map: .mrc, .h5 or .vol."},
    {"--ctf", "Correct the CTF. Real images nearly always need it."},
    {"--sym", "A point group, such as c7, d2 or i2."},
    {"--helix", "Helical symmetry: degrees, angstroms and units."},
    {"--half_maps", "Also write the half maps and their FSC, and print the resolution."},
    {"--validate", "Also mask and sharpen, and write the files for EMDB."},
    {"--class", "Use only class N. With 'all', make a map of each."},
    {"--select", "Use the rows that meet conditions, such as 'rlnDefocusU<20000'."},
    {"--box", "Make a smaller map of the same field of view."},
    {"--datadir", "Look for the image files here first."},
    {"--report", "Write an HTML page on the map and the run."},
    {"--device", "The GPUs to use. Default: the first, or else the CPU."},
    {"--strict", "Fail at a warning."},
});

/// What --help OPTION adds to the option's entry.
constexpr auto kParagraphs = std::to_array<Blurb>({
    {"--ctf",
     "The microscope multiplies each image's transform by a contrast transfer function, which changes sign from ring "
     "to ring, so a map made without a correction is wrong beyond the first zero. With --ctf each sample is multiplied "
     "by its CTF and weighted by the square, and images of different defocus fill in one another's zeros. It needs the "
     "table's defocus, voltage, spherical aberration and amplitude contrast, and a pixel size (else give --sampling). "
     "Add --phaseFlipped if the images' signs were already corrected, and --ewald for a large particle at high "
     "resolution. --useCTF is Xmipp's correction instead, which divides each image by its own CTF."},
    {"--sym",
     "The poses must have been refined with the same group on the same axes. The main axis is z. The two-fold axis of "
     "dN is on x, and on y for a cryoSPARC table. The icosahedral groups i1 to i4 differ only in their axes, and i "
     "means i2. A file lists generators, such as 'rot_axis 3 0 0 1', one on each line."},
    {"--half_maps",
     "The halves are the table's own if it has a split, and their FSC is then as independent as the refinement was. "
     "Otherwise the images, or whole filaments, are split here, and poses that were refined together make the FSC too "
     "optimistic. All three maps come from one pass over the images, and take twice the memory for the sums."},
});

/// Appends `words` to a `head` of one line, in lines that are indented by `indent`.
std::string wrapped(std::string head, std::string_view words, std::size_t indent) {
  std::size_t column = head.size() + 2 > indent ? kWidth : head.size();
  while (!words.empty()) {
    const std::string_view word = words.substr(0, words.find(' '));
    words.remove_prefix(std::min(words.size(), word.size() + 1));
    if (column + 1 + word.size() > kWidth) {
      head += '\n';
      column = 0;
    }
    const std::size_t gap = column < indent ? indent - column : 1;
    head.append(gap, ' ').append(word);
    column += gap + word.size();
  }
  return head + '\n';
}

std::string entry(const OptionSpec& spec) {
  std::string head = "  " + synopsis(spec);
  if (!spec.alias.empty()) head.insert(2 + spec.name.size(), fmt::format(", {}", spec.alias));
  return wrapped(head, spec.help, kIndent);
}

std::string explanation(const OptionSpec& spec) {
  const auto* paragraph = std::ranges::find(kParagraphs, spec.name, &Blurb::option);
  if (paragraph == kParagraphs.end()) return entry(spec);
  return fmt::format("{}\n{}", entry(spec), wrapped("", paragraph->text, 2));
}

std::string everyday_options(const std::vector<OptionSpec>& table) {
  std::string text = "\nEveryday options:\n";
  for (const Blurb& blurb : kEveryday) {
    text += wrapped("  " + synopsis(find_option(table, blurb.option)), blurb.text, kIndent);
  }
  return text + "\n--more lists all the options, and --help ctf explains one.\n";
}

}  // namespace

std::string usage(const Program& program) {
  if (is_xmipp(program.personality)) {
    return fmt::format(
        "Usage: {} -i TABLE -o MAP [options]\n\n"
        "Makes a 3-D map from aligned particle images. This is reconstruct-fourier, with Xmipp's defaults.\n",
        program.name);
  }
  std::string text = "Usage:\n";
  for (const Command& command : commands()) {
    const std::string call = fmt::format("{}{}{}", command.name, command.name.empty() ? "" : " ", command.arguments);
    text += fmt::format("  reconstruct-fourier {:<28}  {}\n", call, command.summary);
  }
  return text;
}

std::string help(const Program& program, std::string_view command, std::string_view option) {
  if (command == "devices") {
    return "Usage: reconstruct-fourier devices\n\nLists the GPUs. If there is none, says why and ends with status 1.\n";
  }
  std::vector<OptionSpec> table = option_table(program.personality);
  for (OptionSpec& spec : builtin_options()) table.push_back(std::move(spec));
  if (option != kEverydayOptions && option != kAllOptions) {
    return explanation(find_option(table, option.size() == 1 ? fmt::format("-{}", option) : std::string(option)));
  }

  const bool merge = command == "merge";
  const bool validates = command == "validate";
  // Their pages are short as they are, and Xmipp's users expect the whole list.
  if (option == kEverydayOptions && !merge && !validates && !is_xmipp(program.personality))
    return usage(program) + everyday_options(table);
  std::string text = !merge ? usage(program)
                            : "Usage: reconstruct-fourier merge SUMS... -o MAP [options]\n\n"
                              "Adds files of --save_sums, and makes the map of all their particles.\n";
  if (validates) {
    text =
        "Usage: reconstruct-fourier validate HALF1 HALF2 -o MAP [options]\n\n"
        "Does what --validate does, for any program's unfiltered half maps. MAP is their mean.\n";
  }
  std::string_view section;
  for (const OptionSpec& spec : table) {
    if (spec.help.empty() || (merge && !merge_takes(spec.name)) || (validates && !validate_takes(spec.name))) continue;
    if (spec.section != section) text += fmt::format("\n{}:\n", section = spec.section);
    text += entry(spec);
  }
  if (!merge && !validates && program.personality == Personality::native) text += kExamples;
  return text + "\nExit status: 0 for success, 1 for a failed run, 2 for wrong usage.\n";
}

}  // namespace recfourier::cli

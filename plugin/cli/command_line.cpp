#include "plugin/cli/command_line.hpp"

#include <fmt/core.h>
#include <boost/program_options/errors.hpp>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>

#include <algorithm>

#include "plugin/options/values.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::cli {
namespace {

namespace po = boost::program_options;

/// Boost gathers each option's values. Its own styles would take -0.5 for an option and -gpusPerNode for a bundle
/// of them, so the words are told apart here.
std::vector<po::option> group_words(const std::vector<std::string>& words, const std::vector<OptionSpec>& table) {
  po::options_description description;
  for (const OptionSpec& spec : table) {
    description.add_options()(std::string(spec.keyword()).c_str(),
                              po::value<std::vector<std::string>>()->multitoken()->zero_tokens());
  }
  const auto xmipp_style = [&](std::vector<std::string>& rest) {
    std::vector<po::option> found(rest.size());
    for (std::size_t i = 0; i < rest.size(); ++i) {
      found[i].original_tokens = {rest[i]};
      if (is_option(rest[i])) {
        found[i].string_key = find_option(table, rest[i]).keyword();
      } else {
        found[i].value = {rest[i]};
      }
    }
    rest.clear();
    return found;
  };
  try {
    return po::command_line_parser(words).options(description).extra_style_parser(xmipp_style).run().options;
  } catch (const po::error& error) {
    throw UsageError(error.what());
  }
}

void apply_builtin(const OptionSpec& spec, const std::vector<std::string>& given, CommandLine& line) {
  if (spec.name.starts_with("--xmipp_write_")) {
    throw UsageError(fmt::format("{} is not supported: only Xmipp's own programs export their options", spec.name));
  }
  const OptionValues values(spec, given);
  if (spec.name == "-h") line.help = values.text();
  if (spec.name == "--more") line.help = kAllOptions;
  if (spec.name == "--version") line.version = true;
  if (spec.name == "--xmipp_validate_params") line.validate_only = true;
}

}  // namespace

Program program_called(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name == "xmipp_cuda_reconstruct_fourier" || name == "xmipp_mpi_cuda_reconstruct_fourier") {
    return {std::string(name), Personality::xmipp_cuda};
  }
  if (name == "xmipp_reconstruct_fourier" || name == "xmipp_reconstruct_fourier_accel" ||
      name == "xmipp_mpi_reconstruct_fourier" || name == "xmipp_mpi_reconstruct_fourier_accel") {
    return {std::string(name), Personality::xmipp_cpu};
  }
  if (name == "relion_reconstruct" || name == "relion_reconstruct_mpi") return {std::string(name), Personality::relion};
  return {"reconstruct-fourier", Personality::native};
}

std::vector<OptionSpec> builtin_options() {
  constexpr std::string_view kSection = "This program";
  const OptionValue file{"FILE", ValueType::path};
  return {
      {"-h",
       kSection,
       {{"OPTION", ValueType::text, kEverydayOptions}},
       "List the everyday options. Or explain one, named without dashes, or all.",
       "--help",
       false,
       kEveryCommand},
      {"--more", kSection, {}, "Explain all the options."},
      {"--version", kSection, {}, "Print the version."},
      {"--xmipp_validate_params", kSection, {}, "Check the command line, and do nothing else."},
      {"--xmipp_protocol_script", kSection, {file}, "No effect."},
      // Known only so that they can be refused with a reason.
      {"--xmipp_write_definition", kSection, {file}, ""},
      {"--xmipp_write_wiki", kSection, {}, ""},
      {"--xmipp_write_autocomplete", kSection, {file}, ""},
  };
}

CommandLine parse(const std::vector<std::string>& words, std::vector<OptionSpec> table) {
  const std::size_t own_count = table.size();
  for (OptionSpec& spec : builtin_options()) table.push_back(std::move(spec));

  CommandLine line;
  for (po::option& option : group_words(words, table)) {
    if (option.string_key.empty()) {
      line.leading.push_back(option.value.at(0));
    } else if (const OptionSpec& spec = find_option(table, option.string_key); &spec < &table[own_count]) {
      line.arguments.push_back({std::string(spec.name), std::move(option.value)});
    } else {
      apply_builtin(spec, option.value, line);
    }
  }
  return line;
}

Options job_options(const CommandLine& line, Personality personality) {
  std::vector<Argument> arguments = line.arguments;
  if (!line.leading.empty()) {
    if (line.leading.size() > 1 || std::ranges::count(arguments, "-i", &Argument::name) > 0) {
      throw UsageError(fmt::format(
          "'{}' is not a command, and only one table can stand before the options: -i takes several", line.leading[0]));
    }
    arguments.push_back({"-i", line.leading});
  }
  return make_options(arguments, personality);
}

Options validate_options(const CommandLine& line) {
  Options options = make_options(line.arguments, Personality::native, kValidate);
  options.given_halves = line.leading;
  return options;
}

Options merge_options(const CommandLine& line) {
  Options options = make_options(line.arguments, Personality::native, kMerge);
  if (line.leading.empty()) throw UsageError("merge needs files of saved sums, before its options");
  return options;
}

}  // namespace recfourier::cli

#include "recfourier/plugin/xmipp/program.hpp"

#include <core/xmipp_error.h>
#include <core/xmipp_filename.h>
#include <fmt/core.h>

#include <iostream>
#include <new>
#include <sstream>
#include <string>
#include <vector>

#include "plugin/printable.hpp"
#include "recfourier/plugin/option_table.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier::xmipp {
namespace {

constexpr Personality kPersonality = Personality::xmipp_cuda;

/// The options to declare. The host declares -v itself, and ends the process if it is declared twice.
std::vector<OptionSpec> own_options() {
  std::vector<OptionSpec> table = option_table(kPersonality);
  std::erase_if(table, [](const OptionSpec& spec) { return spec.name == "-v"; });
  return table;
}

/// An option in the grammar of addParamsLine, such as [--padding <PROJ="2"> <VOL="2">].
std::string declaration(const OptionSpec& spec) {
  std::string text(spec.name);
  for (const OptionValue& value : spec.values) {
    if (spec.list && &value == &spec.values.back()) {
      text += " <...>";
    } else if (value.fallback.empty()) {
      text += fmt::format(" <{}>", value.name);
    } else {
      text += fmt::format(" <{}=\"{}\">", value.name, value.fallback);
    }
  }
  return spec.name == "-i" ? text : "[" + text + "]";
}

/// The host prints help lines as they come.
std::vector<std::string> wrap(std::string_view paragraph) {
  constexpr std::size_t kColumns = 90;
  std::vector<std::string> lines(1);
  std::istringstream words{std::string(paragraph)};
  for (std::string word; words >> word;) {
    if (lines.back().size() + word.size() >= kColumns) lines.emplace_back();
    lines.back() += " " + word;
  }
  return lines;
}

ErrorType code_of(Subject subject) {
  switch (subject) {
    case Subject::table:
      return ERR_MD;
    case Subject::input_file:
      return ERR_IO_NOREAD;
    case Subject::output_file:
      return ERR_IO_NOWRITE;
    case Subject::images:
      return ERR_IMG_NOREAD;
    case Subject::memory:
      return ERR_MEM_NOTENOUGH;
    case Subject::device:
      return ERR_GPU_MEMORY;  // Xmipp's only code for a GPU.
    case Subject::other:
      break;
  }
  return ERR_VALUE_INCORRECT;  // What is left are judgements of the data.
}

template <class Work>
void with_xmipp_errors(const Work& work) {
  try {
    work();
  } catch (const UsageError& error) {
    REPORT_ERROR(ERR_ARG_INCORRECT, printable(error.what()));
  } catch (const Error& error) {
    REPORT_ERROR(code_of(error.subject()), printable(error.what()));
  } catch (const std::bad_alloc&) {
    REPORT_ERROR(ERR_MEM_NOTENOUGH, "out of host memory");
  }
}

class HostObserver : public Observer {
 public:
  explicit HostObserver(Program& host) : host_(host) {}

  void summary(std::string_view line) override {
    if (host_.verbose > 0) std::cout << printable(line) << std::endl;
  }
  void notice(std::string_view line) override {
    if (host_.verbose > 0) std::cerr << "Notice: " << printable(line) << std::endl;
  }
  void warning(std::string_view line) override { reportWarning(printable(line)); }
  void outcome(std::string_view line) override { std::cout << printable(line) << std::endl; }
  void poll() override { host_.poll(); }

  // The host redraws only at multiples of its step, which batches would miss. So it counts in its bar's dots.
  void progress(std::size_t done, std::size_t total) override {
    if (!started_) host_.initProgress(kDots, kDots);
    started_ = true;
    const std::size_t dots = done >= total ? kDots : done * kDots / total;
    if (dots <= dots_) return;
    dots_ = dots;
    if (dots == kDots) {
      host_.endProgress();
    } else {
      host_.setProgress(dots);
    }
  }

 private:
  static constexpr std::size_t kDots = 60;
  Program& host_;
  bool started_ = false;
  std::size_t dots_ = 0;
};

}  // namespace

Program::Program() : options_(default_options(kPersonality)) {}

void Program::defineParams() {
  addUsageLine("Reconstruct a 3-D map from aligned particle images by direct Fourier inversion, on GPUs or CPUs.");
  addSeeAlsoLine("reconstruct_fourier, cuda_reconstruct_fourier");
  std::string_view section;
  for (const OptionSpec& spec : own_options()) {
    if (spec.section != section) addParamsLine(fmt::format("== {} ==", spec.section));
    section = spec.section;
    addParamsLine(declaration(spec));
    for (const std::string& line : wrap(spec.help)) addParamsLine(":" + line);
    if (!spec.alias.empty()) addParamsLine(fmt::format("alias {};", spec.alias));
  }
  addExampleLine("The map that Xmipp's own programs make:", false);
  addExampleLine("xmipp_recfourier -i particles.xmd -o map.vol --sym d2");
  addExampleLine("The more accurate method, with CTF correction and half maps:", false);
  addExampleLine("xmipp_recfourier -i particles.xmd -o map.mrc --method least_squares --ctf --half_maps");
}

// Values pass on as text, so they get the command line's checks and not the host's, which reads "2x" as 2.
void Program::readParams() {
  std::vector<Argument> arguments{{"-v", {std::to_string(verbose)}}};
  for (const OptionSpec& spec : own_options()) {
    Argument argument{std::string(spec.name)};
    if (!checkParam(argument.name.c_str())) continue;
    getListParam(argument.name.c_str(), argument.values);
    arguments.push_back(std::move(argument));
  }
  with_xmipp_errors([&] { options_ = make_options(arguments, kPersonality); });
}

void Program::setIO(const FileName& input, const FileName& output) {
  options_.input = input.getString();
  options_.output = output.getString();
}

void Program::run() {
  HostObserver observer(*this);
  options_.verbosity = verbose;
  with_xmipp_errors([&] { recfourier::run(options_, observer); });
}

}  // namespace recfourier::xmipp

#include "plugin/cli/commands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <sstream>

#include "plugin/cli/console.hpp"
#include "plugin/cli/help.hpp"
#include "plugin/cli/signals.hpp"
#include "plugin/mpi/launch.hpp"
#include "plugin/pipeline/pipeline.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "plugin/project/project_options.hpp"
#include "plugin/relion/translation.hpp"
#include "plugin/subtract/subtract_options.hpp"
#include "plugin/tools/tools.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::cli {
namespace {

/// Once the outputs are in place, unloading CUDA and freeing memory piece by piece only costs time.
/// Sanitizers and profilers report at exit, so with them the program ends in the ordinary way.
void leave_early([[maybe_unused]] int status) {
#ifndef RECFOURIER_SANITIZE
  for (const char* tool : {"CUDA_INJECTION64_PATH", "NV_SANITIZER_INJECTION_PORT_BASE", "LD_PRELOAD"}) {
    if (std::getenv(tool) != nullptr) return;
  }
  std::_Exit(status);
#endif
}

/// Runs the pipeline on `ranks`, which are call.ranks or the writer alone, and tells what it made.
int make_maps(Invocation& call, Request request, engine::Ranks& ranks) {
  request.ends_process = call.ranks->size() == 1;
  const int verbosity = ranks.is_writer() ? request.options.verbosity : 0;
  const bool has_job = call.job && ranks.is_writer();
  Console console(verbosity, [&] {
    if (has_job) call.job->poll();
  });
  call.stopwatch.lap("start_up");
  const Product product = call.command == "validate" ? validate_given_halves(request, console, call.stopwatch)
                                                     : run_pipeline(request, console, ranks, call.stopwatch);

  if (ranks.is_writer()) tell_ending(product, console);
  call.ranks->finish();
  const int status = has_job ? call.job->succeed(product) : EXIT_SUCCESS;
  if (call.ranks->size() == 1) leave_early(status);
  return status;
}

/// The ranks join before the options are checked, so that only one of them reports a fault.
void join_ranks(Invocation& call, const CommandLine& line) {
  const auto output = std::ranges::find(line.arguments, "-o", &Argument::name);
  call.ranks = mpi::join_ranks(output != line.arguments.end() && !output->values.empty() ? output->values[0] : "");
}

int reconstruct_command(Invocation& call, const CommandLine& line) {
  join_ranks(call, line);
  const Options options = job_options(line, call.program.personality);
  if (!line.validate_only) return make_maps(call, {.options = options}, *call.ranks);
  check_usage(options);
  call.ranks->finish();
  return EXIT_SUCCESS;
}

/// A command that only the writer works on.
template <Request (*make_request)(const CommandLine&)>
int command_of_one_rank(Invocation& call, const CommandLine& line) {
  join_ranks(call, line);
  const Request request = make_request(line);
  engine::Ranks alone;
  if (!line.validate_only && call.ranks->is_writer()) return make_maps(call, request, alone);
  call.ranks->finish();
  return EXIT_SUCCESS;
}

Request merge_request(const CommandLine& line) { return {.options = merge_options(line), .sum_files = line.leading}; }
Request validate_request(const CommandLine& line) { return {.options = validate_options(line)}; }

std::string version_line() { return fmt::format("reconstruct-fourier {}\n", version()); }

int relion_command(Invocation& call) {
  const relion::Line line(call.words);
  if (line.asks_for_help() || line.asks_for_version()) {
    const std::string called = call.command.empty() ? call.program.name : call.program.name + " relion";
    print(stdout, line.asks_for_version() ? version_line() : relion::help(called));
    return EXIT_SUCCESS;
  }
  call.job.emplace(line);
  poll_stop_signals();  // From here on, a signal leaves time to mark the job.
  call.ranks = mpi::join_ranks(relion::output_of(line));
  return make_maps(call, relion::translate(line), *call.ranks);
}

int inspect_command(Invocation& call, const CommandLine& line) {
  const Options options = job_options(line, call.program.personality);
  Console console(options.verbosity);
  inspect(options, console);
  return EXIT_SUCCESS;
}

/// A command that writes images, which only the writer works on.
template <class Own>
int write_images(Invocation& call, const CommandLine& line, const Own& options,
                 std::vector<std::string> (*work)(const Own&, Observer&)) {
  if (!line.validate_only && call.ranks->is_writer()) {
    poll_stop_signals();
    Console console(options.verbosity);
    work(options, console);
  }
  call.ranks->finish();
  return EXIT_SUCCESS;
}

int project_command(Invocation& call, const CommandLine& line) {
  join_ranks(call, line);
  const ProjectOptions options = make_project_options(line.leading, line.arguments);
  check_project_options(options);
  return write_images(call, line, options, project);
}

int subtract_command(Invocation& call, const CommandLine& line) {
  join_ranks(call, line);
  const SubtractOptions options = make_subtract_options(line.leading, line.arguments);
  check_subtract_options(options);
  return write_images(call, line, options, subtract);
}

int devices_command(Invocation& call, const CommandLine& /*line*/) {
  if (!call.words.empty()) throw UsageError("devices takes no arguments");
  print(stdout, describe_devices());
  return gpu::diagnose().devices.empty() ? kFailed : EXIT_SUCCESS;
}

int simulate_command(Invocation& call) {
  poll_stop_signals();
  std::ostringstream text;
  tools::run_simulate(call.words, text, poll_stop_signals);
  print(stdout, text.str());
  return EXIT_SUCCESS;
}

int compare_command(Invocation& call) {
  tools::run_compare(call.words, std::cout);
  return EXIT_SUCCESS;
}

/// A command whose words follow the option table.
template <int (*command)(Invocation&, const CommandLine&)>
int with_options(Invocation& call) {
  const CommandLine line = parse(call.words, options_of(call.command, Personality::native));
  if (!line.help && !line.version) return command(call, line);
  print(stdout, line.help ? help(call.program, call.command, *line.help) : version_line());
  return EXIT_SUCCESS;
}

constexpr auto kCommands = std::to_array<Command>({
    {"", "-i TABLE -o MAP [options]", "make a 3-D map from aligned particle images", with_options<reconstruct_command>},
    {"inspect", "-i TABLE [options]", "check everything and print the plan, reading no pixels",
     with_options<inspect_command>},
    {"merge", "SUMS... -o MAP", "make one map from files of --save_sums",
     with_options<command_of_one_rank<merge_request>>},
    {"validate", "HALF1 HALF2 -o MAP", "mask, sharpen and judge any program's half maps",
     with_options<command_of_one_rank<validate_request>>},
    {"project", "MAP -i TABLE -o PREFIX", "make the images of a map at a table's poses", with_options<project_command>},
    {"subtract", "-i TABLE --keep MASK", "take all but one part out of the images", with_options<subtract_command>},
    {"relion", "--i TABLE --o MAP ...", "take a command line of relion_reconstruct", relion_command},
    {"simulate", "-o PREFIX [options]", "make projections of a known volume", simulate_command},
    {"compare", "MAP REFERENCE", "print the error and the FSC of a map", compare_command},
    {"devices", "", "list the GPUs, or say why there is none", with_options<devices_command>},
});

}  // namespace

std::span<const Command> commands() { return kCommands; }

const Command& take_command(Invocation& call) {
  // Under another program's name there is only that program's job.
  if (call.program.personality == Personality::native && !call.words.empty()) {
    for (const Command& command : commands().subspan(1)) {
      if (command.name != call.words.front()) continue;
      call.command = command.name;
      call.words.erase(call.words.begin());
      return command;
    }
  }
  const bool is_job =
      call.program.personality == Personality::native && std::ranges::count(call.words, "--in_parts") > 0;
  if (!is_job && call.program.personality != Personality::relion) return kCommands.front();
  return *std::ranges::find(kCommands, "relion", &Command::name);
}

}  // namespace recfourier::cli

#include <fmt/format.h>

#include <cerrno>
#include <ctime>
#include <iostream>
#include <new>

#include "plugin/cli/commands.hpp"
#include "plugin/cli/console.hpp"
#include "plugin/cli/help.hpp"
#include "plugin/cli/process.hpp"
#include "plugin/cli/signals.hpp"
#include "plugin/printable.hpp"

namespace recfourier::cli {
namespace {

/// A stopwatch that starts with the process. Until main, that only loads libraries, so its CPU time is its age.
Stopwatch stopwatch_from_process_start() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return Stopwatch(Stopwatch::Clock::now() - std::chrono::seconds(used.tv_sec) -
                   std::chrono::nanoseconds(used.tv_nsec));
}

int fail(const Invocation& call, const std::string& message, int status) {
  const std::string text = fmt::format("{}: error: {}", call.program.name, message);
  if (call.job) status = call.job->fail(!call.ranks || call.ranks->is_writer());
  if (call.ranks) call.ranks->abort(printable(text), status);
  std::cout.flush();
  print(stderr, text + "\n");
  end_if_stopped();
  return status;
}

/// Returns the exit status.
int run(Invocation call) {
  if (call.words.empty() && call.program.personality == Personality::native) {
    print(stderr, usage(call.program) + "\nSee 'reconstruct-fourier --help' for the options.\n");
    return kWrongUsage;
  }
  if (call.words.empty()) call.words = {"--help"};
  const Command& command = take_command(call);
  try {
    const int status = command.run(call);
    // Without maps the text is the product. A reader that stopped early, like head, has what it wanted.
    std::cout.flush();
    if (!call.ranks && std::ferror(stdout) != 0 && errno != EPIPE) throw Error("cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    const std::string called = fmt::format("{}{}{}", call.program.name, call.command.empty() ? "" : " ", call.command);
    return fail(call, fmt::format("{}\nSee '{} --help'.", error.what(), called), kWrongUsage);
  } catch (const std::bad_alloc&) {
    return fail(call, "out of host memory; --max_memory, --box or a lower --padding take less", kFailed);
  } catch (const std::exception& error) {
    return fail(call, error.what(), kFailed);
  }
}

}  // namespace
}  // namespace recfourier::cli

int main(int argc, char** argv) {
  namespace cli = recfourier::cli;
  if (argc < 1) return cli::kWrongUsage;
  cli::prepare_process();
  cli::catch_stop_signals();
  return cli::run({.program = cli::program_called(argv[0]),
                   .words = {argv + 1, argv + argc},
                   .stopwatch = cli::stopwatch_from_process_start()});
}

#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <iostream>
#include <memory>
#include <new>

#include "plugin/cli/command_line.hpp"
#include "plugin/cli/console.hpp"
#include "plugin/cli/help.hpp"
#include "plugin/cli/signals.hpp"
#include "plugin/mpi/launch.hpp"
#include "plugin/session.hpp"
#include "plugin/tools/tools.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

/// A stopwatch that starts with the process. Until main, that only loads libraries, so its CPU time is its age.
Stopwatch stopwatch_from_process_start() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return Stopwatch(Stopwatch::Clock::now() - std::chrono::seconds(used.tv_sec) -
                   std::chrono::nanoseconds(used.tv_nsec));
}

/// Once the outputs are in place, unloading CUDA and freeing memory piece by piece only costs time.
/// Sanitizers and profilers report at exit, so with them the program ends in the ordinary way.
void leave_early() {
#ifndef RECFOURIER_SANITIZE
  for (const char* tool : {"CUDA_INJECTION64_PATH", "NV_SANITIZER_INJECTION_PORT_BASE", "LD_PRELOAD"}) {
    if (std::getenv(tool) != nullptr) return;
  }
  std::_Exit(EXIT_SUCCESS);
#endif
}

/// GCC's idle OpenMP threads spin for milliseconds. That makes a run ten times slower when other processes want the
/// same cores, and gains nothing when they do not. The runtime reads its settings before main, so it is linked
/// statically and this runs first.
[[gnu::constructor(101)]] void shorten_openmp_spinning() {
  if (std::getenv("OMP_WAIT_POLICY") == nullptr) setenv("GOMP_SPINCOUNT", "1000", 0);
}

class Invocation {
 public:
  Invocation(Program program, std::vector<std::string> words)
      : program_(std::move(program)), words_(std::move(words)) {}

  /// Returns the exit status.
  int run() {
    try {
      return dispatch();
    } catch (const UsageError& error) {
      const std::string called = command_.empty() ? program_.name : program_.name + " " + command_;
      return fail(fmt::format("{}\nSee '{} --help'.", error.what(), called), kWrongUsage);
    } catch (const std::bad_alloc&) {
      return fail("out of host memory; --max_memory, --box or a lower --padding take less", kFailed);
    } catch (const std::exception& error) {
      return fail(error.what(), kFailed);
    }
  }

 private:
  int dispatch() {
    const bool native = program_.personality == Personality::native;
    if (words_.empty() && native) {
      print(stderr, usage(program_) + "\nSee 'reconstruct-fourier --help' for the options.\n");
      return kWrongUsage;
    }
    if (words_.empty()) words_ = {"--help"};
    for (const char* command : {"inspect", "merge", "simulate", "compare", "devices"}) {
      if (native && words_.front() == command) command_ = command;
    }
    if (!command_.empty()) words_.erase(words_.begin());

    if (command_ == "simulate") {
      poll_stop_signals();
      tools::run_simulate(words_, std::cout, poll_stop_signals);
    } else if (command_ == "compare") {
      tools::run_compare(words_, std::cout);
    } else if (const CommandLine line = parse(words_); line.help) {
      print(stdout, help(program_, command_, *line.help));
    } else if (line.version) {
      print(stdout, fmt::format("reconstruct-fourier {}\n", version()));
    } else if (command_ == "devices") {
      if (!words_.empty()) throw UsageError("devices takes no arguments");
      print(stdout, describe_devices());
      if (gpu::diagnose().devices.empty()) return kFailed;
    } else if (command_ == "inspect") {
      const Options options = job_options(line, program_.personality);
      Console console(options.verbosity);
      inspect(options, console);
    } else {
      make_maps(line);
      return EXIT_SUCCESS;
    }
    // For these commands the text is the product. A reader that stopped early, like head, has what it wanted.
    std::cout.flush();
    if (std::ferror(stdout) != 0 && errno != EPIPE) throw Error("cannot write to standard output");
    return EXIT_SUCCESS;
  }

  void make_maps(const CommandLine& line) {
    ranks_ = mpi::join_ranks();
    const bool merge = command_ == "merge";
    const Options options = merge ? merge_options(line) : job_options(line, program_.personality);
    if (line.validate_only) {
      if (!merge) check_usage(options);
      ranks_->finish();
      return;
    }

    Console console(ranks_->is_writer() ? options.verbosity : 0);
    stopwatch_.lap("start_up");
    engine::Ranks alone;
    Session session(options, console, merge ? alone : *ranks_, stopwatch_);
    std::vector<std::string> written;
    if (!merge) {
      written = session.run();
    } else if (ranks_->is_writer()) {
      written = session.merge(line.leading);
    }

    if (options.verbosity >= 1) {
      for (const std::string& name : written) console.outcome(fmt::format("Wrote {}", name));
    }
    if (options.verbosity >= 2) {
      for (const StageTime& stage : session.stopwatch().stages()) {
        console.summary(fmt::format("{:<16}{:8.3f} s", stage.name, stage.seconds));
      }
    }
    console.summary(fmt::format("Done in {:.2f} s", session.stopwatch().total_seconds()));
    ranks_->finish();
    if (ranks_->size() == 1) leave_early();
  }

  int fail(const std::string& message, int status) {
    const std::string text = fmt::format("{}: error: {}", program_.name, message);
    if (ranks_) ranks_->abort(text, status);
    std::cout.flush();
    print(stderr, text + "\n");
    end_if_stopped();
    return status;
  }

  Stopwatch stopwatch_ = stopwatch_from_process_start();
  Program program_;
  std::vector<std::string> words_;
  std::string command_;  ///< Empty for a reconstruction.
  std::unique_ptr<engine::Ranks> ranks_;
};

}  // namespace
}  // namespace recfourier::cli

int main(int argc, char** argv) {
  namespace cli = recfourier::cli;
  if (argc < 1) return cli::kWrongUsage;
  cli::guard_writes();
  cli::catch_stop_signals();
  return cli::Invocation(cli::program_called(argv[0]), {argv + 1, argv + argc}).run();
}

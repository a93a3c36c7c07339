#include "plugin/cli/signals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "recfourier/core/observer.hpp"

namespace recfourier::cli {
namespace {

std::atomic<int> stop_signal{0};
std::atomic<int> polling{0};
static_assert(std::atomic<int>::is_always_lock_free, "a signal handler may use nothing else");

[[noreturn]] void end_by(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
  _exit(128 + number);  // A container's first process is immune to signals that it does not handle.
}

void note_signal(int number) {
  stop_signal = number;
  if (polling == 0) end_by(number);
}

}  // namespace

void guard_writes() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open() returns the lowest free number.
    if (fcntl(descriptor, F_GETFD) == -1 && open("/dev/null", O_RDWR) == -1) return;
  }
}

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup ignores SIGHUP, and a script's background jobs ignore SIGINT.
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

void poll_stop_signals() {
  if (polling == 0) polling = 1;
  switch (stop_signal) {
    case 0:
      return;
    case SIGINT:
      throw Cancelled("interrupted; no output was written");
    case SIGTERM:
      throw Cancelled("stopped by SIGTERM; no output was written");
    default:
      throw Cancelled("stopped by SIGHUP; no output was written");
  }
}

void end_if_stopped() {
  if (const int number = stop_signal; number != 0) end_by(number);
}

}  // namespace recfourier::cli

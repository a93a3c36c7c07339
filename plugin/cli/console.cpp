#include "plugin/cli/console.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <utility>

#include "plugin/cli/signals.hpp"
#include "plugin/printable.hpp"

namespace recfourier::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{100};

std::string duration_text(double seconds) {
  const long whole = std::lround(std::ceil(seconds));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

}  // namespace

Console::Console(int verbosity, std::function<void()> more_polling)
    : verbosity_(verbosity), more_polling_(std::move(more_polling)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void Console::summary(std::string_view line) {
  if (verbosity_ < 1) return;
  clear_progress();
  print(stderr, fmt::format("{}\n", line));
}

void Console::notice(std::string_view line) { summary(fmt::format("Notice: {}", line)); }

void Console::warning(std::string_view line) {
  clear_progress();
  print(stderr, fmt::format("Warning: {}\n", line));
}

void Console::outcome(std::string_view line) {
  clear_progress();
  print(stdout, fmt::format("{}\n", line));
}

void Console::progress(std::size_t done, std::size_t total) {
  if (verbosity_ < 1 || !on_terminal_) return;
  const Clock::time_point now = Clock::now();
  if (!std::exchange(progress_started_, true)) {
    first_done_ = done;
    first_time_ = now;
  } else if (now - shown_time_ < kRedrawInterval && done < total) {
    return;
  }
  shown_time_ = now;
  progress_shown_ = true;
  const double seconds = std::chrono::duration<double>(now - first_time_).count();
  const double rate = done > first_done_ && seconds > 0 ? static_cast<double>(done - first_done_) / seconds : 0;
  std::fputs(fmt::format("\r{}\033[K", progress_line(done, total, rate)).c_str(), stderr);
}

void Console::poll() {
  poll_stop_signals();
  if (more_polling_) more_polling_();
}

void Console::clear_progress() {
  if (std::exchange(progress_shown_, false)) std::fputs("\r\033[K", stderr);
}

std::string progress_line(std::size_t done, std::size_t total, double images_per_second) {
  std::string line = fmt::format("{} of {} images ({}%)", done, total, total == 0 ? 100 : 100 * done / total);
  if (images_per_second <= 0) return line;
  line += fmt::format(", {:.{}f} a second, ", images_per_second, images_per_second < 10 ? 1 : 0);
  return line +
         (done < total ? duration_text(static_cast<double>(total - done) / images_per_second) + " left" : "finishing");
}

void print(std::FILE* stream, std::string_view text) {
  // A failure stays in the stream's error flag.
  std::fputs(printable(text).c_str(), stream);
  std::fflush(stream);
}

}  // namespace recfourier::cli

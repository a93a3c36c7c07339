#pragma once

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <string>
#include <string_view>

#include "recfourier/core/observer.hpp"

namespace recfourier::cli {

/// Results go to stdout, and everything else to stderr. Progress shows only on a terminal.
class Console : public Observer {
 public:
  /// poll() also calls `more_polling`, if there is any.
  explicit Console(int verbosity, std::function<void()> more_polling = {});
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override { clear_progress(); }

  void summary(std::string_view line) override;
  void notice(std::string_view line) override;
  void warning(std::string_view line) override;
  void outcome(std::string_view line) override;
  void progress(std::size_t done, std::size_t total) override;
  void poll() override;

 private:
  using Clock = std::chrono::steady_clock;

  void clear_progress();

  int verbosity_;
  std::function<void()> more_polling_;
  bool on_terminal_;
  bool progress_shown_ = false;
  bool progress_started_ = false;
  /// The rate counts from the first report, since a resumed run does not start at 0.
  std::size_t first_done_ = 0;
  Clock::time_point first_time_;
  Clock::time_point shown_time_;
};

/// Such as "12000 of 100000 images (12%), 81300 a second, 1 s left". Without a rate, only the counts.
std::string progress_line(std::size_t done, std::size_t total, double images_per_second);

/// Writes text that may hold bytes of a user's files, as printable() shows it.
void print(std::FILE* stream, std::string_view text);

}  // namespace recfourier::cli

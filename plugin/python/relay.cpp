#include "plugin/python/relay.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "plugin/printable.hpp"

namespace recfourier::python {
namespace {

namespace nb = nanobind;

constexpr std::chrono::milliseconds kSignalInterval{50};

class Relay final : public Observer {
 public:
  explicit Relay(nb::handle listener) : listener_(listener), wants_progress_(!listener.attr("progress").is_none()) {}

  void summary(std::string_view line) override {
    hand_over([&] { listener_.attr("summary")(to_text(line)); });
  }
  void outcome(std::string_view line) override { summary(line); }
  void notice(std::string_view line) override {
    hand_over([&] { listener_.attr("notice")(to_text(line)); });
  }
  void notice_of_cpu(std::string_view line) override {
    hand_over([&] { listener_.attr("notice_of_cpu")(to_text(line)); });
  }
  void warning(std::string_view line) override {
    hand_over([&] { listener_.attr("warning")(to_text(line)); });
  }
  void progress(std::size_t done, std::size_t total) override {
    if (wants_progress_ && !cancelled_) hand_over([&] { listener_.attr("progress")(done, total); });
  }
  void poll() override {
    if (cancelled_) throw Cancelled("cancelled");
  }

  /// The worker's side.
  void run(const std::function<void(Observer&)>& work) noexcept {
    try {
      work(*this);
    } catch (...) {
      work_failure_ = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    ended_ = true;
    changed_.notify_all();
  }

  /// The caller's side. It returns when the work has ended.
  void serve() noexcept {
    while (wait_for_call()) {
      attempt([this] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
        listener_.attr("poll")();
      });
      if (const auto* call = call_.load()) {
        attempt(*call);
        const std::scoped_lock lock(mutex_);
        call_ = nullptr;
        changed_.notify_all();
      }
    }
  }

  void rethrow() const {
    if (python_failure_) std::rethrow_exception(python_failure_);
    if (work_failure_) std::rethrow_exception(work_failure_);
  }

 private:
  void hand_over(const std::function<void()>& call) {
    std::unique_lock lock(mutex_);
    call_ = &call;
    changed_.notify_all();
    changed_.wait(lock, [this] { return call_ == nullptr; });
  }

  /// False once the work has ended. It also returns at intervals, so that signals are seen.
  bool wait_for_call() {
    const nb::gil_scoped_release release;
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kSignalInterval, [this] { return ended_ || call_ != nullptr; });
    return !ended_;
  }

  void attempt(const std::function<void()>& call) {
    try {
      call();
    } catch (const std::exception&) {
      if (!cancelled_.exchange(true)) python_failure_ = std::current_exception();
    }
  }

  nb::handle listener_;
  bool wants_progress_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<const std::function<void()>*> call_ = nullptr;
  std::atomic<bool> cancelled_ = false;
  bool ended_ = false;
  std::exception_ptr python_failure_;
  std::exception_ptr work_failure_;
};

}  // namespace

void run_apart(nb::handle listener, const std::function<void(Observer&)>& work) {
  Relay relay(listener);
  std::thread worker([&] { relay.run(work); });
  relay.serve();
  worker.join();
  relay.rethrow();
}

nb::str to_text(std::string_view message) {
  const std::string shown = printable(message);
  PyObject* text = PyUnicode_DecodeUTF8(shown.data(), static_cast<Py_ssize_t>(shown.size()), "backslashreplace");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

}  // namespace recfourier::python

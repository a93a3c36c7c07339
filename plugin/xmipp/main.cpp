#include <core/xmipp_error.h>

#include <exception>
#include <string>

#include "plugin/cli/console.hpp"
#include "plugin/cli/process.hpp"
#include "plugin/cli/signals.hpp"
#include "recfourier/plugin/xmipp/program.hpp"

namespace {

namespace cli = recfourier::cli;

class StoppableProgram : public recfourier::xmipp::Program {
 public:
  void poll() override { cli::poll_stop_signals(); }
};

int fail(const std::exception& error, int status) {
  cli::print(stderr, std::string(error.what()) + "\n");
  cli::end_if_stopped();
  return status;
}

}  // namespace

// RUN_XMIPP_PROGRAM would let an error abort the process. This prints the same text and exits with 1 or 2.
int main(int argc, char** argv) {
  try {
    cli::prepare_process();
    StoppableProgram program;
    program.read(argc, argv);
    cli::catch_stop_signals();
    return program.tryRun();
  } catch (const XmippError& error) {
    return fail(error, error.__errno == ERR_ARG_BADCMDLINE || error.__errno == ERR_ARG_INCORRECT ? 2 : 1);
  } catch (const std::exception& error) {
    return fail(error, 1);
  }
}

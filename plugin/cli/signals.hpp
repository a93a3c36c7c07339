#pragma once

// The program's only global state: whether a signal asked it to stop, and whether that has to wait.

namespace recfourier::cli {

/// Makes a closed pipe and the file size limit into errors of the write, and fills any closed standard descriptor,
/// whose number an output file could otherwise get.
void guard_writes();

/// Handles SIGINT, SIGTERM and SIGHUP, unless the parent had them ignored. At first they end the process at once, since
/// there is nothing to clean up.
void catch_stop_signals();

/// From its first call on, those signals wait for the next call, which throws Cancelled, so that the run can remove
/// its files and save its state. Any thread may call it.
void poll_stop_signals();

/// Ends the process by the signal that came, if any, so that a shell or a scheduler sees the true cause.
void end_if_stopped();

}  // namespace recfourier::cli

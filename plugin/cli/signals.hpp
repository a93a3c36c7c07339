#pragma once

// The program's one piece of global state: whether a signal asked it to stop.

namespace recfourier::cli {

/// Makes a closed pipe and the file size limit into errors of the write, and fills any closed standard descriptor,
/// whose number an output file could otherwise get.
void guard_writes();

/// From now on SIGINT, SIGTERM and SIGHUP only set the flag, so that the run can remove its files and save its state.
void catch_stop_signals();

/// Throws Cancelled if one came. Any thread may call it.
void throw_if_stopped();

/// Ends the process by the signal that came, if any, so that a shell or a scheduler sees the true cause.
void end_if_stopped();

}  // namespace recfourier::cli

#pragma once

#include <string>

namespace recfourier::mpi {

/// What the environment says about how this process was started.
struct Launch {
  int ranks = 1;
  std::string variable{};  ///< The one that gave `ranks`.
  bool joinable = true;    ///< False when Slurm started the tasks with no way for them to find each other.
  bool wrapped = false;    ///< Another program, such as a script, stands between the launcher and this one.
};

/// One rank for a plain run, for a program that an MPI program or the user of `srun --pty` started, and when
/// RECFOURIER_MPI is "off".
Launch detect_launch();

}  // namespace recfourier::mpi

#pragma once

namespace recfourier::cli {

/// Sets OpenMP, CUDA and the standard streams up for a program that owns its process. Call it first in main, and link
/// the program with recfourier_program() of this folder's CMakeLists.txt. A library leaves all this to its host.
void prepare_process();

}  // namespace recfourier::cli

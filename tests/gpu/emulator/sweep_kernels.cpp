// The kernels, compiled as C++.
#include "gpu/sweep_kernels.cu"  // NOLINT(bugprone-suspicious-include)

// The kernels, compiled as C++.
#include "gpu/cut_kernels.cu"  // NOLINT(bugprone-suspicious-include)

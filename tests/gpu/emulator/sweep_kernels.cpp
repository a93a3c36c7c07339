// The kernels, compiled as C++.
#include "gpu/finish/sweep_kernels.cu"  // NOLINT(bugprone-suspicious-include)

// The kernels, compiled as C++.
#include "gpu/brick_kernels.cu"  // NOLINT(bugprone-suspicious-include)

// The kernels, compiled as C++.
#include "gpu/project/projection_kernels.cu"  // NOLINT(bugprone-suspicious-include)

// The kernels, compiled as C++.
#include "gpu/project/comparison_kernels.cu"  // NOLINT(bugprone-suspicious-include)

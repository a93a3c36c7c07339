// The kernels, compiled as C++.
#include "gpu/volume_kernels.cu"  // NOLINT(bugprone-suspicious-include)

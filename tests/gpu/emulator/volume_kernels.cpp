// The kernels, compiled as C++.
#include "gpu/finish/volume_kernels.cu"  // NOLINT(bugprone-suspicious-include)

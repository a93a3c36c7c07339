// The kernels, compiled as C++.
#include "recfourier/gpu/volume_kernels.cu"  // NOLINT(bugprone-suspicious-include)

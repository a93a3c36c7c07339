// The kernels, compiled as C++.
#include "recfourier/gpu/brick_kernels.cu"  // NOLINT(bugprone-suspicious-include)

// The kernels, compiled as C++.
#include "recfourier/gpu/spectrum_kernels.cu"  // NOLINT(bugprone-suspicious-include)

// The kernels, compiled as C++.
#include "gpu/spectrum_kernels.cu"  // NOLINT(bugprone-suspicious-include)

// The kernels, compiled as C++.
#include "gpu/insert/spectra/cut_kernels.cu"  // NOLINT(bugprone-suspicious-include)

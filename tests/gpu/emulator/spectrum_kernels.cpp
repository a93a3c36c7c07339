// The kernels, compiled as C++.
#include "gpu/insert/spectra/spectrum_kernels.cu"  // NOLINT(bugprone-suspicious-include)

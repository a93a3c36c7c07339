// The kernels, compiled as C++.
#include "gpu/finish/tile_sweeps.cu"  // NOLINT(bugprone-suspicious-include)

// The kernels, compiled as C++.
#include "gpu/insert/sample_kernels.cu"  // NOLINT(bugprone-suspicious-include)

thread_local float2 recfourier::gpu::tile_memory[114 << 7];  // Half of an H100's.

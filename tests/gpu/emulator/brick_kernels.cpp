// The kernels, compiled as C++.
#include "gpu/insert/brick_kernels.cu"  // NOLINT(bugprone-suspicious-include)

thread_local float2 recfourier::gpu::brick_memory[48 << 7];  // The 48 KiB that any block may ask for.

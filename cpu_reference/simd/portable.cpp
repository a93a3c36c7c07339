#define RECFOURIER_SIMD portable
#define RECFOURIER_LANES 4
#include "recfourier/cpu_reference/simd/table.hpp"

const recfourier::cpu::Kernels& recfourier::cpu::portable::kernels() { return kKernels; }

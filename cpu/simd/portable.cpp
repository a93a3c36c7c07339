#define RECFOURIER_SIMD portable
#define RECFOURIER_LANES 4
#include "cpu/simd/table.hpp"

const recfourier::cpu::Kernels& recfourier::cpu::portable::kernels() { return kKernels; }

#define RECFOURIER_SIMD avx2
#define RECFOURIER_LANES 8
#include "cpu/simd/table.hpp"

const recfourier::cpu::Kernels& recfourier::cpu::avx2::kernels() { return kKernels; }

#define RECFOURIER_SIMD avx512
#define RECFOURIER_LANES 16
#include "cpu/simd/table.hpp"

const recfourier::cpu::Kernels& recfourier::cpu::avx512::kernels() { return kKernels; }

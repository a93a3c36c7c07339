#define RECFOURIER_SIMD avx512
#define RECFOURIER_LANES 16
#include "cpu/maps/window.hpp"

const recfourier::cpu::MapKernels& recfourier::cpu::avx512::map_kernels() { return kMapKernels; }

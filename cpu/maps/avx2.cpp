#define RECFOURIER_SIMD avx2
#define RECFOURIER_LANES 8
#include "cpu/maps/window.hpp"

const recfourier::cpu::MapKernels& recfourier::cpu::avx2::map_kernels() { return kMapKernels; }

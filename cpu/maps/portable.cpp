#define RECFOURIER_SIMD portable
#define RECFOURIER_LANES 4
#include "cpu/maps/window.hpp"

const recfourier::cpu::MapKernels& recfourier::cpu::portable::map_kernels() { return kMapKernels; }

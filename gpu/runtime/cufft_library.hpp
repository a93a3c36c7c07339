#pragma once

#include <cufft.h>

namespace recfourier::gpu {

struct CufftCalls {
  decltype(&cufftCreate) create;
  decltype(&cufftDestroy) destroy;
  decltype(&cufftSetAutoAllocation) set_auto_allocation;
  decltype(&cufftMakePlanMany64) make_plan;
  decltype(&cufftSetStream) set_stream;
  decltype(&cufftSetWorkArea) set_work_area;
  decltype(&cufftExecR2C) real_to_complex;
  decltype(&cufftExecC2C) complex_to_complex;
  decltype(&cufftExecC2R) complex_to_real;
};

/// Loads cuFFT on first use, so that the program also starts, and sooner, where it is not installed.
/// Throws Error if it is not.
const CufftCalls& cufft();

}  // namespace recfourier::gpu

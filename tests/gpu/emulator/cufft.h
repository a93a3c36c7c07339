#pragma once

// cuFFT's interface over FFTW.

#include <cuda_runtime.h>

enum cufftResult { CUFFT_SUCCESS, CUFFT_ALLOC_FAILED };
enum cufftType { CUFFT_R2C, CUFFT_C2R, CUFFT_C2C };
inline constexpr int CUFFT_FORWARD = -1, CUFFT_INVERSE = 1;
using cufftHandle = struct EmulatedFft*;

cufftResult cufftCreate(cufftHandle* plan);
cufftResult cufftDestroy(cufftHandle plan);
cufftResult cufftMakePlanMany64(cufftHandle plan, int rank, long long* sizes, long long* in_embed, long long in_stride,
                                long long in_distance, long long* out_embed, long long out_stride,
                                long long out_distance, cufftType type, long long batch, std::size_t* work_bytes);
cufftResult cufftExecR2C(cufftHandle plan, float* in, float2* out);
cufftResult cufftExecC2R(cufftHandle plan, float2* in, float* out);
cufftResult cufftExecC2C(cufftHandle plan, float2* in, float2* out, int direction);

inline cufftResult cufftSetAutoAllocation(cufftHandle /*plan*/, int /*automatic*/) { return CUFFT_SUCCESS; }
inline cufftResult cufftSetStream(cufftHandle /*plan*/, cudaStream_t /*stream*/) { return CUFFT_SUCCESS; }
inline cufftResult cufftSetWorkArea(cufftHandle /*plan*/, void* /*area*/) { return CUFFT_SUCCESS; }

# The tests compile these a second time, against an emulation of CUDA.
set(gpu_host_sources
  brick_plan.cpp cuda_support.cpp cutter.cpp device_finish.cpp device_total.cpp devices.cpp finish_sizes.cpp
  gpu_backend.cpp inserter.cpp sizes.cpp spectrum_layout.cpp spectrum_maker.cpp tile_fft.cpp transfer.cpp)
set(gpu_kernel_sources
  brick_kernels.cu cut_kernels.cu sample_kernels.cu spectrum_kernels.cu sweep_kernels.cu volume_kernels.cu)

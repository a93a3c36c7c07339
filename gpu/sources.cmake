# The tests compile these a second time, against an emulation of CUDA.
set(gpu_host_sources
  gpu_backend.cpp sizes.cpp
  finish/block_sweeps.cpp finish/device_finish.cpp finish/device_total.cpp finish/finish_sizes.cpp
  insert/brick_plan.cpp insert/inserter.cpp
  insert/spectra/cutter.cpp insert/spectra/spectrum_layout.cpp insert/spectra/spectrum_maker.cpp
  project/comparer.cpp project/device_projector.cpp project/map_transformer.cpp
  runtime/cuda_support.cpp runtime/devices.cpp runtime/tile_fft.cpp runtime/transfer.cpp)
set(gpu_kernel_sources
  finish/sweep_kernels.cu finish/tile_sweeps.cu finish/volume_kernels.cu
  insert/brick_kernels.cu insert/sample_kernels.cu
  insert/spectra/cut_kernels.cu insert/spectra/spectrum_kernels.cu
  project/comparison_kernels.cu project/projection_kernels.cu)

recfourier_library(cpu
  batch_budget.cpp cpu_backend.cpp fft_plan.cpp instruction_set.cpp
  finish/convolution.cpp finish/host_volumes.cpp finish/regrid.cpp
  insert/blob_inserter.cpp insert/bricks.cpp insert/conversion.cpp insert/inserter.cpp insert/nearest_inserter.cpp
  insert/spectra.cpp insert/tile_layout.cpp
  maps/map_transforms.cpp maps/portable.cpp
  project/cpu_projector.cpp
  simd/portable.cpp)
target_link_libraries(recfourier_cpu PUBLIC recfourier::core PRIVATE OpenMP::OpenMP_CXX)

# Only these files may hold instructions that some x86-64 processors lack. instruction_set.cpp picks at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(recfourier_cpu PRIVATE maps/avx2.cpp maps/avx512.cpp simd/avx2.cpp simd/avx512.cpp)
  set(avx2 -mavx2 -mfma -mpopcnt -ffp-contract=fast -mtune=skylake)
  set(avx512 ${avx2} -mavx512f -mavx512dq -mavx512vl -mprefer-vector-width=512)
  set_source_files_properties(maps/avx2.cpp simd/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(maps/avx512.cpp simd/avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(instruction_set.cpp maps/map_transforms.cpp
                              PROPERTIES COMPILE_DEFINITIONS RECFOURIER_X86_KERNELS)
endif()

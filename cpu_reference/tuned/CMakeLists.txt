target_sources(recfourier_cpu_reference PRIVATE
  batch_budget.cpp blob_inserter.cpp bricks.cpp conversion.cpp convolution.cpp cpu_backend.cpp fft_plan.cpp host_volumes.cpp
  inserter.cpp instruction_set.cpp nearest_inserter.cpp regrid.cpp spectra.cpp simd/portable.cpp)

# Only these two files may hold instructions that some x86-64 processors lack. instruction_set.cpp picks at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(recfourier_cpu_reference PRIVATE simd/avx2.cpp simd/avx512.cpp)
  set(avx2 -mavx2 -mfma -mpopcnt -ffp-contract=fast -mtune=skylake)
  set(avx512 ${avx2} -mavx512f -mavx512dq -mavx512vl -mprefer-vector-width=512)
  set(owner TARGET_DIRECTORY recfourier_cpu_reference)
  set_source_files_properties(simd/avx2.cpp ${owner} PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(simd/avx512.cpp ${owner} PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(instruction_set.cpp ${owner} PROPERTIES COMPILE_DEFINITIONS RECFOURIER_X86_KERNELS)
endif()

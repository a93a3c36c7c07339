recfourier_test(gpu SOURCES gpu_test.cpp spill_test.cpp LINK backend_suite projector_suite recfourier::gpu)

# The same sources and tests once more, with CUDA emulated on the CPU. It finds mistakes of logic and indexing where
# there is no GPU. It says nothing about races, speed or the real libraries.
include(${PROJECT_SOURCE_DIR}/gpu/sources.cmake)
set(emulated_sources ${gpu_host_sources})
list(TRANSFORM emulated_sources PREPEND ${PROJECT_SOURCE_DIR}/gpu/)
find_package(Boost REQUIRED COMPONENTS context)
add_library(emulated_gpu STATIC ${emulated_sources} emulator/emulator.cpp emulator/brick_kernels.cpp
                                emulator/cut_kernels.cpp emulator/sample_kernels.cpp emulator/spectrum_kernels.cpp
                                emulator/comparison_kernels.cpp emulator/projection_kernels.cpp
                                emulator/sweep_kernels.cpp emulator/tile_sweeps.cpp emulator/volume_kernels.cpp)
target_include_directories(emulated_gpu PUBLIC emulator)
target_link_libraries(emulated_gpu PUBLIC recfourier::core PRIVATE Boost::context fmt::fmt OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
recfourier_compile_options(emulated_gpu)
target_compile_options(emulated_gpu PRIVATE -O2 -Wno-unknown-pragmas)
recfourier_test(emulated_gpu SOURCES emulated_gpu_test.cpp spill_test.cpp LINK backend_suite projector_suite emulated_gpu)

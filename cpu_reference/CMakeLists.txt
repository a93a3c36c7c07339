recfourier_library(cpu_reference reference_backend.cpp reference_finish.cpp reference_samples.cpp)
target_link_libraries(recfourier_cpu_reference PUBLIC recfourier::core PRIVATE OpenMP::OpenMP_CXX)

find_package(Boost REQUIRED COMPONENTS program_options)

add_library(recfourier_tools STATIC compare.cpp phantom.cpp realism.cpp simulate.cpp simulate_tilts.cpp tools.cpp)
target_link_libraries(recfourier_tools PRIVATE recfourier::plugin Boost::program_options fmt::fmt OpenMP::OpenMP_CXX)
recfourier_compile_options(recfourier_tools)

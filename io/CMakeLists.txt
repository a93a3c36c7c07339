recfourier_library(io stack.cpp)
target_link_libraries(recfourier_io PUBLIC recfourier::core)

recfourier_library(metadata projection_set.cpp)
target_link_libraries(recfourier_metadata PUBLIC recfourier::io)

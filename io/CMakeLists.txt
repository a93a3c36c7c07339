find_package(HDF5 1.10 REQUIRED COMPONENTS C)

recfourier_library(io
  hdf5.cpp headers.cpp image_file.cpp input_file.cpp layer_cache.cpp map_labels.cpp stack.cpp stack_reader.cpp
  stack_writer.cpp staged_file.cpp tilt_images.cpp volume_file.cpp)
target_link_libraries(recfourier_io PUBLIC recfourier::core PRIVATE fmt::fmt HDF5::HDF5)

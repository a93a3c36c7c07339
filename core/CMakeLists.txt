recfourier_library(core
  allow.cpp backend.cpp blob.cpp blob_fits.cpp comparison.cpp copies.cpp ctf.cpp fft.cpp finish.cpp host_array.cpp
  optics_tables.cpp parallel.cpp pixels.cpp plan.cpp pose.cpp projector.cpp regrid.cpp settings.cpp
  shells.cpp slices.cpp solver.cpp sums.cpp symmetry.cpp volume.cpp)
target_link_libraries(recfourier_core PUBLIC FFTW::fftw Threads::Threads PRIVATE fmt::fmt OpenMP::OpenMP_CXX)

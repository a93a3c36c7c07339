set(RECFOURIER_INSTALLATION "" CACHE STRING "wheel or conda, for a package that goes to other machines")

# cuFFT and MPI are opened at run time, from the loader's path or else from a folder that is compiled in. A package for
# other machines names the usual folders there, because anyone might own the path in which it was built.
if(RECFOURIER_INSTALLATION MATCHES "^(wheel|conda)$")
  set(CUDA_cufft_LIBRARY /usr/local/cuda/lib64/libcufft.so)
  set(RECFOURIER_MPI_FOLDER /usr/lib64/openmpi/lib)
endif()

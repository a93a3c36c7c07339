# How the program reaches its user. That decides the cure that it names when it cannot use a GPU.
set(kinds source environment pip wheel conda)
set(default source)
if(SKBUILD)
  set(default pip)
endif()
set(RECFOURIER_INSTALLATION ${default} CACHE STRING "Set by the scripts and the recipe: one of ${kinds}")
if(NOT RECFOURIER_INSTALLATION IN_LIST kinds)
  message(FATAL_ERROR "RECFOURIER_INSTALLATION is '${RECFOURIER_INSTALLATION}', and must be one of ${kinds}")
endif()

# cuFFT and MPI are opened at run time, from the loader's path or else from a folder that is compiled in. A package for
# other machines names the usual folders there, because anyone might own the path in which it was built.
if(RECFOURIER_INSTALLATION MATCHES "^(wheel|conda)$")
  set(CUDA_cufft_LIBRARY /usr/local/cuda/lib64/libcufft.so)
  set(RECFOURIER_MPI_FOLDER /usr/lib64/openmpi/lib)
endif()

# For engine/machine/gpu_cure.cpp.
set(RECFOURIER_INSTALLATION_DEFINITIONS RECFOURIER_INSTALLATION=${RECFOURIER_INSTALLATION})
if(RECFOURIER_WITH_CUDA)
  get_filename_component(cufft_folder "${CUDA_cufft_LIBRARY}" DIRECTORY)
  list(APPEND RECFOURIER_INSTALLATION_DEFINITIONS RECFOURIER_CUFFT_FOLDER="${cufft_folder}"
       RECFOURIER_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR} RECFOURIER_CUDA_MINOR=${CUDAToolkit_VERSION_MINOR})
else()
  list(APPEND RECFOURIER_INSTALLATION_DEFINITIONS RECFOURIER_CUFFT_FOLDER=""
       RECFOURIER_CUDA_MAJOR=0 RECFOURIER_CUDA_MINOR=0)
endif()

# Everything that the program and its tests need, from conda-forge. Where the system lacks something, scripts/demo and
# scripts/test make this environment in .conda/build. docs/install.md shows how to use it by hand.
# The scripts read this file too: keep one package on a line, and the mark on those of CUDA.
name: recfourier
channels:
  - conda-forge
dependencies:
  - gcc >=12,<16
  - gxx >=12,<16
  - binutils
  - sysroot_linux-64 <=2.28  # What is built then also runs on nodes with an older system, back to Red Hat 8.
  - cmake >=3.22
  - ninja
  - fftw
  - fmt <13
  - hdf5
  - icu
  - libboost-devel
  - lz4-c
  - nlohmann_json
  - zlib
  - openmpi
  - gtest
  - gmock
  - libsqlite
  - python >=3.10,<3.15
  - pip
  # The solver takes CUDA 12 where the driver is too old for 13. A later 13 would ask more of the driver.
  - cuda-version >=12.8,<13.1  # CUDA
  - cuda-nvcc  # CUDA
  - libcufft-dev  # CUDA
  - libnvjitlink  # CUDA

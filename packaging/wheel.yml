# What scripts/wheel builds with. It adds the Python that was asked for.
# A wheel may ask no more of the system's C++ runtime than Red Hat 8 has, and a second shared one is not safe in
# Python's process. So the runtime is linked statically, and no library here may need a newer one.
channels:
  - conda-forge
dependencies:
  - gcc >=12,<16
  - gxx >=12,<16
  - binutils
  - sysroot_linux-64 =2.28
  - cmake >=3.22
  - ninja
  - patchelf
  - pip
  - boost-cpp =1.72.0=h8e57a91_0  # Later builds have no static libraries.
  - icu <72
  - fftw
  - fmt <13
  - hdf5 =1.14  # 2 would bring Amazon's S3 libraries along.
  - lz4-c
  - nlohmann_json
  - zlib
  - openmpi  # Only for its header.
  - cuda-version >=12.8,<13.1  # CUDA
  - cuda-nvcc  # CUDA
  - libcufft-dev  # CUDA

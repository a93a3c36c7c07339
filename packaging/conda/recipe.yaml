# The command and the Python package, for rattler-build. scripts/conda-package builds it, and sets the version and variants.
package:
  name: recfourier
  version: ${{ env.get("RECFOURIER_VERSION") }}

source:
  - path: ../..
  # Needed only to build, and from PyPI so that the recipe does not wait for conda-forge to reach version 3.
  - url: https://files.pythonhosted.org/packages/36/c1/6fd56f7a02a478d54a1a3e6000eccd34b446b1c45cbf0d002fe5d2937126/nanobind-3.1.0-py3-none-any.whl
    sha256: 96984dbe8154ffb86e653b1b60aaeed6985c710c5e75ad0279eb87943c66292d
    file_name: nanobind.zip

build:
  number: 0
  string: ${{ "cpu" if cuda == "none" else "cuda" ~ (cuda | replace(".", "")) }}_py${{ python | version_to_buildstring }}_h${{ hash }}_0
  script:
    file: build.sh
    env:
      WITH_CUDA: ${{ "OFF" if cuda == "none" else "ON" }}
      CHOSEN_CUDAARCHS: ${{ env.get("CUDAARCHS", default="") }}
      CMAKE_CXX_COMPILER_LAUNCHER: ${{ env.get("CMAKE_CXX_COMPILER_LAUNCHER", default="") }}
      CMAKE_CUDA_COMPILER_LAUNCHER: ${{ env.get("CMAKE_CUDA_COMPILER_LAUNCHER", default="") }}
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=3.22
    - ninja
    - if: cuda != "none"
      then:
        - cuda-nvcc_linux-64
        - cuda-version ${{ cuda }}.*
  host:
    - python
    - pip
    - scikit-build-core >=0.11
    - fftw
    - fmt <13
    - hdf5
    - icu
    - libboost-devel
    - libgomp
    - lz4-c
    - nlohmann_json
    - openmpi
    - zlib
    - if: cuda != "none"
      then:
        - cuda-version ${{ cuda }}.*
        - cuda-cudart-static
        - libcufft-dev
  run:
    - python
    - numpy >=1.23
    - if: cuda != "none"
      then: libnvjitlink
  ignore_run_exports:
    # The program opens Open MPI only under a launcher, so the cluster's own can serve.
    from_package: [openmpi]

tests:
  - script:
      - reconstruct-fourier simulate -o set --box 32 --count 300
      - reconstruct-fourier -i set.star -o command.h5
      - python -c "import recfourier; recfourier.reconstruct('set.star').save('python.mrc')"
      - reconstruct-fourier compare command.h5 set_truth.mrc --max_error 0.05
      - reconstruct-fourier compare python.mrc set_truth.mrc --max_error 0.05

about:
  summary: Cryo-EM 3-D reconstruction by direct Fourier inversion, on GPUs or CPUs
  license: GPL-3.0-or-later
  license_file: LICENSE

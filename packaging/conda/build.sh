#!/usr/bin/env bash
set -euo pipefail

"$PYTHON" -m zipfile -e nanobind.zip build-tools
export PYTHONPATH=$PWD/build-tools CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT
# conda-forge's nvcc brings a list of GPUs. The project has its own.
unset CUDAARCHS
# rattler-build leaves a variable unset if the recipe gives it an empty value.
if [[ -n ${CHOSEN_CUDAARCHS:-} ]]; then export CUDAARCHS=$CHOSEN_CUDAARCHS; fi

"$PYTHON" -m pip install . --verbose --no-deps --no-build-isolation -C build-dir=build \
  -C cmake.define.RECFOURIER_INSTALLATION=conda -C "cmake.define.RECFOURIER_CUDA=$WITH_CUDA" \
  -C cmake.define.RECFOURIER_MPI=ON

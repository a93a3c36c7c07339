# shellcheck shell=bash
# Sourced by the other scripts: moves to the top of the checkout, and defines what they share.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

PATH=$PWD/.venv/bin:$PATH
JOBS=${RECFOURIER_JOBS:-$(nproc)}

step() { printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# configure FOLDER [CMAKE_OPTION...]. A folder that is already configured keeps its generator and launchers.
configure() {
  local defaults=(CMAKE_GENERATOR="${CMAKE_GENERATOR:-Ninja}")
  if have ccache; then defaults+=(CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache); fi
  env "${defaults[@]}" cmake -S . -B "$@"
}

# build/, with the tests and with the Python package for the interpreter in .venv.
configure_for_tests() {
  configure build -DRECFOURIER_TESTS=ON -DRECFOURIER_PYTHON=ON -DPython_EXECUTABLE="$(command -v python3)"
}

# build FOLDER [OPTION...]
build() { cmake --build "$@" --parallel "$JOBS"; }

# run_ctest FOLDER [OPTION...]. The cases that passed are counted, not listed.
run_ctest() {
  ctest --test-dir "$@" --parallel "$JOBS" --output-on-failure --no-tests=error --timeout 900 |
    sed -E '/^ +Start +[0-9]+: /d; /^ *[0-9]+\/[0-9]+ Test .* Passed +[0-9.]+ sec$/d'
}

# run_pytest [OPTION...]. The tests start threads of their own, so more workers than this gain little.
run_pytest() {
  OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 python3 -m pytest -q -n $((JOBS < 8 ? JOBS : 8)) --dist loadfile "$@"
}

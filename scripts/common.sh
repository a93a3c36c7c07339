# shellcheck shell=bash
# Sourced by the other scripts: moves to the top of the checkout, and defines what they share.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

PATH=$PWD/.venv/bin:$PATH
JOBS=${RECFOURIER_JOBS:-$(nproc)}
# What is worth keeping from one checkout to the next. It can be deleted at any time.
export RECFOURIER_CACHE=${RECFOURIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/recfourier}
# ccache then sees paths relative to the build folder, so every FOLDER/ of every checkout shares its objects.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

step() { printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# with_build_tools COMMAND... makes Ninja and ccache the defaults of any CMake that the command starts.
with_build_tools() (
  export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} CMAKE_BUILD_PARALLEL_LEVEL=$JOBS
  if have ccache; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache; fi
  "$@"
)

# configure FOLDER [CMAKE_OPTION...]. A folder that is already configured keeps its generator and launchers.
configure() { with_build_tools cmake -S . -B "$@"; }

# build/, with the tests and with the Python package for the interpreter in .venv.
configure_for_tests() {
  configure build -DRECFOURIER_TESTS=ON -DRECFOURIER_PYTHON=ON -DPython_EXECUTABLE="$(command -v python3)"
}

# build FOLDER [OPTION...]
build() { cmake --build "$@" --parallel "$JOBS"; }

# run_ctest FOLDER [OPTION...]. The cases that passed are counted, not listed.
# Cases run side by side, so an idle OpenMP thread that spins would take the core of another's working one.
run_ctest() {
  OMP_WAIT_POLICY=passive ctest --test-dir "$@" --parallel "$JOBS" --output-on-failure --no-tests=error --timeout 900 |
    sed -E '/^ +Start +[0-9]+: /d; /^ *[0-9]+\/[0-9]+ Test .* Passed +[0-9.]+ sec$/d'
}

# run_pytest [OPTION...]. The tests start threads of their own, so more workers than this gain little.
run_pytest() {
  OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 \
    with_build_tools python3 -m pytest -q -n $((JOBS < 8 ? JOBS : 8)) --dist loadfile "$@"
}

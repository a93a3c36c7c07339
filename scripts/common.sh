# shellcheck shell=bash
# Sourced by the other scripts: moves to the top of the checkout, and defines what they share.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

JOBS=${RECFOURIER_JOBS:-$(nproc)}
# What is worth keeping from one checkout to the next. It can be deleted at any time.
export RECFOURIER_CACHE=${RECFOURIER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/recfourier}
XMIPP_SOURCES=$RECFOURIER_CACHE/xmippCore-4.0.0
# ccache then sees paths relative to the build folder, so every FOLDER/ of every checkout shares its objects.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

step() { printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# shellcheck source=scripts/conda.sh
source scripts/conda.sh

# The libraries are conda-forge's once scripts/setup has made .conda/build, and the system's until then.
uses_conda() { [[ -f $(environment_record build) ]]; }

use_tools() {
  if uses_conda; then use_environment build; fi
  PATH=$PWD/.venv/bin:$PATH
}
use_tools

# setup ARGUMENT... runs scripts/setup, and takes up what it has made.
setup() {
  scripts/setup "$@"
  use_tools
}

# with_build_tools COMMAND... makes Ninja and ccache the defaults of any CMake that the command starts.
with_build_tools() (
  export CMAKE_BUILD_PARALLEL_LEVEL=$JOBS
  if have ninja; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  if have ccache; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache; fi
  "$@"
)

# configure FOLDER [CMAKE_OPTION...]. A folder that is already configured keeps its generator and launchers.
configure() {
  local folder=$1 made_with=$1/conda-packages.txt options=()
  shift
  if uses_conda; then
    # The system's toolkit may not accept this compiler.
    [[ -x $(environment_folder build)/bin/nvcc ]] || options+=(-DRECFOURIER_CUDA=OFF)
    cmp -s "$(environment_record build)" "$made_with" || forget_configuration "$folder"
    mkdir -p "$folder"
    cp "$(environment_record build)" "$made_with"
  elif [[ -f $made_with ]]; then
    forget_configuration "$folder"
    rm "$made_with"
  fi
  with_build_tools cmake -S . -B "$folder" "${options[@]}" "$@"
}

# CMake keeps the compilers and libraries that it found first.
forget_configuration() {
  [[ -f $1/CMakeCache.txt ]] || return 0
  echo "The libraries have changed, so $1/ is configured afresh." >&2
  rm -rf "$1/CMakeCache.txt" "$1/CMakeFiles"
  find "$1" -name '*.o' -delete
}

# build/, with the tests, the Python package for the interpreter in .venv, and the Xmipp adapter.
configure_for_tests() {
  local xmipp=(-DRECFOURIER_XMIPP_SOURCES=)
  if [[ -d $XMIPP_SOURCES ]]; then xmipp=("-DRECFOURIER_XMIPP_SOURCES=$XMIPP_SOURCES"); fi
  if [[ -n ${RECFOURIER_XMIPP_HOME:-} ]]; then xmipp+=("-DRECFOURIER_XMIPP_HOME=$RECFOURIER_XMIPP_HOME"); fi
  configure build -DRECFOURIER_TESTS=ON -DRECFOURIER_PYTHON=ON -DPython_EXECUTABLE="$(command -v python3)" "${xmipp[@]}"
}

# build FOLDER [OPTION...]
build() { cmake --build "$@" --parallel "$JOBS"; }

# Prints a new file's name for a JUnit report, if RECFOURIER_REPORTS names a folder for them.
new_report() { [[ -z ${RECFOURIER_REPORTS:-} ]] || mktemp -p "$RECFOURIER_REPORTS" --suffix .xml; }

# run_ctest FOLDER [OPTION...]. The cases that passed are counted, not listed.
# Cases run side by side, so an idle OpenMP thread that spins would take the core of another's working one.
run_ctest() {
  local report
  report=$(new_report)
  OMP_WAIT_POLICY=passive ctest --test-dir "$@" --parallel "$JOBS" --output-on-failure --no-tests=error --timeout 900 \
    ${report:+--output-junit "$report" --test-output-size-passed 16384} |
    sed -E '/^ +Start +[0-9]+: /d; /^ *[0-9]+\/[0-9]+ Test .* Passed +[0-9.]+ sec$/d'
}

# run_pytest [OPTION...]. The tests start threads of their own, so more workers than this gain little.
run_pytest() {
  local report
  report=$(new_report)
  OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 \
    with_build_tools python3 -m pytest -q -n $((JOBS < 8 ? JOBS : 8)) --dist loadfile \
    ${report:+--junitxml "$report"} "$@"
}

# shellcheck shell=bash
# Private environments from conda-forge, in .conda/NAME. Sourced by common.sh.

# Prints the first of micromamba, mamba and conda. A shell that knows one only as a function exports its file's name.
conda_tool() {
  local tool
  for tool in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    if type -P "$tool"; then return; fi
  done
  return 1
}

# .conda may be a link to a disk with more room.
environment_folder() { realpath -m ".conda/$1"; }

# The file that says what an environment was made from. It is written last, so a half-made environment has none.
environment_record() { echo "$(environment_folder "$1")/recfourier-packages.txt"; }

# packages_of FILE auto|12|13|none lists the packages of an environment file, one on a line.
packages_of() {
  local leave_out=''
  [[ $2 != none ]] || leave_out='/# CUDA$/d;'
  sed -nE "1,/^dependencies:/d; $leave_out s/ *#.*//; s/^  - //p" "$1" | tr -d ' '
  if [[ $2 == 1[23] ]]; then echo "cuda-version=$2"; fi
}

# make_environment NAME FILE CUDA [PACKAGE...] makes it, unless it is there with the same packages.
make_environment() {
  local name=$1 file=$2 cuda=$3 folder record packages tool driver=()
  shift 3
  folder=$(environment_folder "$name")
  record=$(environment_record "$name")
  mapfile -t packages < <(packages_of "$file" "$cuda")
  packages+=("$@")
  if printf '%s\n' "${packages[@]}" | cmp -s - "$record"; then return; fi

  tool=$(conda_tool) || fail "this needs micromamba, mamba or conda on the path. See docs/install.md"
  [[ $folder != *[[:space:]]* ]] ||
    fail "conda's compilers do not work in a path with spaces. Make .conda a link to a folder without: $folder"
  step "Making an environment from conda-forge in .conda/$name, with ${tool##*/}"
  rm -rf "$folder"
  # The solver goes by this machine's driver, which need not be that of the machine with the GPU.
  if [[ $cuda == 1[23] ]]; then driver=("CONDA_OVERRIDE_CUDA=$cuda.0"); fi
  env "${driver[@]}" "$tool" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
    "${packages[@]}" >&2 ||
    fail "${tool##*/} could not make the environment. It needs to reach conda-forge, 5 GB of disk, and for CUDA" \
      "no driver older than 525. See docs/install.md"
  printf '%s\n' "${packages[@]}" >"$record"
}

# use_environment NAME. Activating it would also bring conda-forge's compiler flags, which are not the project's.
use_environment() {
  local folder
  folder=$(environment_folder "$1")
  PATH=${PATH//"$(environment_folder build)/bin:"/}
  PATH=$folder/bin:$PATH
  # What a cluster's modules or another environment set would mix their libraries with these.
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH CONDA_PREFIX \
    BOOST_ROOT Boost_ROOT Boost_DIR HDF5_ROOT HDF5_DIR ICU_ROOT ZLIB_ROOT MPI_HOME MPI_ROOT \
    CUDA_PATH CUDAToolkit_ROOT CUDACXX NVCC_PREPEND_FLAGS
  export CC=$folder/bin/gcc CXX=$folder/bin/g++ CUDAHOSTCXX=$folder/bin/g++ CMAKE_PREFIX_PATH=$folder
}

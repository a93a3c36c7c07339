python: ["3.12"]
# "12.9", "13.0" or "none". CUDA 12 takes no GCC after 14.
cuda: ["13.0"]
c_compiler_version: ["14"]
cxx_compiler_version: ["14"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]

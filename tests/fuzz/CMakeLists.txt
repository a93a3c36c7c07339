# A project of its own, for scripts/fuzz: it needs clang, and builds only the libraries that parse.
cmake_minimum_required(VERSION 3.22)
project(recfourier_fuzz LANGUAGES C CXX)

# Clang 14 does not define __SANITIZE_ADDRESS__, which puts HostArray on the guarded heap.
add_compile_definitions(_GLIBCXX_ASSERTIONS __SANITIZE_ADDRESS__)
# Clang gives one of fmt's functions another symbol than it has in a library that GCC built.
add_compile_definitions(FMT_HEADER_ONLY)
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
set(RECFOURIER_CUDA OFF CACHE STRING "")
set(RECFOURIER_MPI OFF CACHE STRING "")
add_subdirectory(../.. recfourier EXCLUDE_FROM_ALL)

add_executable(table_fuzzer table_fuzzer.cpp)
target_link_libraries(table_fuzzer PRIVATE recfourier::metadata)
add_executable(header_fuzzer header_fuzzer.cpp)
target_link_libraries(header_fuzzer PRIVATE recfourier::io)
foreach(target table_fuzzer header_fuzzer)
  target_include_directories(${target} PRIVATE ../..)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer,address,undefined)
endforeach()

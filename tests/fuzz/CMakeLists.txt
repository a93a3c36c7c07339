# A project of its own, for scripts/fuzz: it needs clang, and only the sources that parse.
cmake_minimum_required(VERSION 3.22)
project(recfourier_fuzz LANGUAGES C CXX)

find_package(fmt REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(ICU REQUIRED COMPONENTS uc)
cmake_path(SET top NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

file(GLOB_RECURSE readers CONFIGURE_DEPENDS ${top}/io/*.cpp ${top}/metadata/*.cpp)
list(FILTER readers EXCLUDE REGEX "(path_search|stack_reader|symmetry_file|table_writer|volume_file)\\.cpp$")
add_executable(table_fuzzer table_fuzzer.cpp ${readers}
               ${top}/core/ctf.cpp ${top}/core/host_array.cpp ${top}/core/parallel.cpp ${top}/core/pose.cpp)
add_executable(header_fuzzer header_fuzzer.cpp ${top}/io/headers.cpp)

set(checks -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
foreach(target table_fuzzer header_fuzzer)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE ${top} ${top}/include)
  # Clang 14 does not define __SANITIZE_ADDRESS__, which puts HostArray on the guarded heap.
  target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS __SANITIZE_ADDRESS__)
  target_compile_options(${target} PRIVATE -O1 -gline-tables-only ${checks})
  target_link_options(${target} PRIVATE ${checks})
  target_link_libraries(${target} PRIVATE fmt::fmt HDF5::HDF5 ICU::uc OpenMP::OpenMP_CXX lz4)
endforeach()

cmake_minimum_required(VERSION 3.22)
file(STRINGS version.txt version)
project(recfourier VERSION ${version} LANGUAGES C CXX
        DESCRIPTION "Cryo-EM 3-D reconstruction by direct Fourier inversion")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS version.txt)

set(RECFOURIER_CUDA AUTO CACHE STRING "Build the GPU backend: ON, OFF, or AUTO (when CUDA 12 or later is found)")
option(RECFOURIER_TESTS "Build the tests, which need GoogleTest" OFF)
option(RECFOURIER_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RECFOURIER_WERROR "Treat compiler warnings as errors" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "GCC ${CMAKE_CXX_COMPILER_VERSION} lacks parts of C++20. It takes GCC 11 or later.")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/Library.cmake)
include(cmake/Cuda.cmake)
include(cmake/Installation.cmake)

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt 8 REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)  # Without it, <fmt/core.h> no longer declares fmt::format.
endif()
if(POLICY CMP0167)
  cmake_policy(SET CMP0167 OLD)  # FindBoost also finds a Boost that came without CMake files.
endif()
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
find_package(FFTW REQUIRED)

add_subdirectory(core)
add_subdirectory(io)
add_subdirectory(metadata)
add_subdirectory(cpu_reference)
add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(engine)
add_subdirectory(analysis)
add_subdirectory(plugin)

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(RECFOURIER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

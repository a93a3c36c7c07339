cmake_minimum_required(VERSION 3.22)
project(recfourier_example LANGUAGES C CXX)

set(RECFOURIER_GIT_URL "" CACHE STRING "Build recfourier from this repository instead of finding an installed one")
if(RECFOURIER_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(recfourier GIT_REPOSITORY ${RECFOURIER_GIT_URL} GIT_TAG origin/HEAD)
  FetchContent_MakeAvailable(recfourier)
else()
  find_package(recfourier 2 REQUIRED)
endif()

add_executable(reconstruct_example reconstruct.cpp)
target_link_libraries(reconstruct_example PRIVATE recfourier::plugin)

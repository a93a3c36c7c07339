find_package(GTest REQUIRED)
include(GoogleTest)

# recfourier_test(NAME SOURCES files... LINK targets...) builds the GoogleTest program NAME_tests.
# Its cases carry the CTest label NAME, and can include "support/...".
function(recfourier_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name}_tests ${ARG_SOURCES})
  target_link_libraries(${name}_tests PRIVATE ${ARG_LINK} GTest::gtest_main GTest::gmock)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Test bodies compile several times faster this way, and the work is done in the libraries.
  target_compile_options(${name}_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Og>)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  recfourier_compile_options(${name}_tests)
  if(RECFOURIER_SANITIZE)
    # It nearly doubles their compile time, and the arithmetic to watch is the libraries'.
    target_compile_options(${name}_tests PRIVATE -fno-sanitize=undefined)
  endif()
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${name})
endfunction()

foreach(folder support core io metadata cpu gpu engine analysis plugin xmipp)
  add_subdirectory(${folder})
endforeach()

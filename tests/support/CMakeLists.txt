add_library(test_support STATIC gaussian_set.cpp)
target_link_libraries(test_support PUBLIC recfourier::core)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
recfourier_compile_options(test_support)

# An object library, because nothing refers to its tests by name and a linker would drop them from an archive.
add_library(backend_suite OBJECT backend_suite.cpp backend_cases.cpp backend_tilts.cpp)
target_link_libraries(backend_suite PUBLIC test_support recfourier::cpu recfourier::cpu_reference GTest::gtest)
target_compile_options(backend_suite PRIVATE -Og)
recfourier_compile_options(backend_suite)

add_library(projector_suite OBJECT projector_suite.cpp)
target_link_libraries(projector_suite PUBLIC test_support recfourier::cpu_reference GTest::gtest)
target_compile_options(projector_suite PRIVATE -Og)
recfourier_compile_options(projector_suite)

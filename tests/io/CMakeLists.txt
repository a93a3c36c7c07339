recfourier_test(io SOURCES output_test.cpp stack_test.cpp LINK recfourier::io)
target_compile_definitions(io_tests PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")

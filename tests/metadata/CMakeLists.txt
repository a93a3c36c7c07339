recfourier_test(metadata SOURCES copy_test.cpp relion_test.cpp syntax_test.cpp warnings_test.cpp writer_test.cpp xmipp_test.cpp
                         LINK recfourier::metadata)

# scripts/fuzz links and runs these with clang. Compiling them here keeps them up to date.
add_library(fuzz_targets OBJECT ../fuzz/header_fuzzer.cpp ../fuzz/table_fuzzer.cpp)
target_link_libraries(fuzz_targets PRIVATE recfourier::metadata)
recfourier_compile_options(fuzz_targets)

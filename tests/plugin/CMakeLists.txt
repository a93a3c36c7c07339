recfourier_test(plugin SOURCES library_test.cpp options_test.cpp selection_test.cpp
                LINK recfourier_cli recfourier_tools test_support)
target_compile_definitions(plugin_tests PRIVATE RECFOURIER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

recfourier_test(plugin SOURCES library_test.cpp options_test.cpp selection_test.cpp
                LINK recfourier_cli recfourier_tools test_support)

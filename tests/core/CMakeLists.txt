recfourier_test(core SOURCES formulas_test.cpp geometry_test.cpp method_test.cpp LINK test_support recfourier::cpu_reference)

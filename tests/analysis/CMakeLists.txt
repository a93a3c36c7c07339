recfourier_test(analysis SOURCES fsc_test.cpp validation_test.cpp LINK recfourier::analysis)

recfourier_test(analysis SOURCES fsc_test.cpp LINK recfourier::analysis)

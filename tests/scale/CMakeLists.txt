recfourier_test(scale
  SOURCES checkpoint_test.cpp engine_test.cpp large_grid_test.cpp memory_plan_test.cpp placement_test.cpp rig.cpp
  LINK recfourier::plugin recfourier::cpu_reference recfourier::gpu test_support)

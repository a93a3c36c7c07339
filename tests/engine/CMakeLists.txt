recfourier_test(engine
  SOURCES checkpoint_test.cpp damage_test.cpp engine_test.cpp large_grid_test.cpp memory_plan_test.cpp placement_test.cpp
          rig.cpp
  LINK recfourier::engine recfourier::cpu recfourier::cpu_reference recfourier::gpu test_support)

recfourier_test(cpu SOURCES cpu_backend_test.cpp map_transforms_test.cpp projector_test.cpp regrid_test.cpp transform_test.cpp
                LINK backend_suite projector_suite)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME CpuBackend.KeepsAvxInItsOwnFunctions
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_avx.sh $<TARGET_FILE:recfourier_cpu>)
  set_tests_properties(CpuBackend.KeepsAvxInItsOwnFunctions PROPERTIES LABELS cpu)
endif()

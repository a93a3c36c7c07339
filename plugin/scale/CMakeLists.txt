target_sources(recfourier_plugin PRIVATE
  checkpoint.cpp disk_backend.cpp disk_finish.cpp engine.cpp fingerprint.cpp hardware.cpp host_memory.cpp
  memory_plan.cpp merge.cpp parameters.cpp passes.cpp placement.cpp planes.cpp scratch.cpp sums_file.cpp workers.cpp)
set_source_files_properties(sums_file.cpp TARGET_DIRECTORY recfourier_plugin
                            PROPERTIES COMPILE_DEFINITIONS RECFOURIER_SCALE_VERSION="${PROJECT_VERSION}")
target_link_libraries(recfourier_plugin PRIVATE OpenMP::OpenMP_CXX)

recfourier_library(engine
  checkpoint.cpp control_groups.cpp cpus.cpp disk_finish.cpp disk_finisher.cpp engine.cpp fingerprint.cpp hardware.cpp
  gpu_cure.cpp host_memory.cpp image_survey.cpp job.cpp job_survey.cpp memory_plan.cpp merge.cpp parameters.cpp passes.cpp
  placement.cpp planes.cpp scratch.cpp scratch_total.cpp seal.cpp sums_file.cpp workers.cpp)
target_link_libraries(recfourier_engine
  PUBLIC recfourier::core recfourier::io
  PRIVATE recfourier::cpu_reference recfourier::gpu fmt::fmt OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
set_source_files_properties(gpu_cure.cpp PROPERTIES COMPILE_DEFINITIONS "${RECFOURIER_INSTALLATION_DEFINITIONS}")
set_source_files_properties(sums_file.cpp PROPERTIES COMPILE_DEFINITIONS RECFOURIER_VERSION="${PROJECT_VERSION}")

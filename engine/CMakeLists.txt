recfourier_library(engine
  engine.cpp job.cpp passes.cpp planes.cpp workers.cpp
  disk/disk_finish.cpp disk/disk_finisher.cpp disk/scratch.cpp disk/scratch_total.cpp
  machine/control_groups.cpp machine/cpus.cpp machine/hardware.cpp machine/host_memory.cpp
  machine/memory_plan.cpp machine/placement.cpp
  stored/checkpoint.cpp stored/fingerprint.cpp stored/merge.cpp stored/parameters.cpp stored/seal.cpp
  stored/sums_file.cpp
  survey/image_survey.cpp survey/job_survey.cpp survey/joined_parts.cpp survey/likeness.cpp)
target_link_libraries(recfourier_engine
  PUBLIC recfourier::core recfourier::io
  PRIVATE recfourier::cpu recfourier::cpu_reference recfourier::gpu fmt::fmt OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
set_source_files_properties(stored/sums_file.cpp PROPERTIES COMPILE_DEFINITIONS RECFOURIER_VERSION="${PROJECT_VERSION}")

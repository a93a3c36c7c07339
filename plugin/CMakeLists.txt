find_package(Boost REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

recfourier_library(plugin
  analysis.cpp
  cross_check.cpp
  delivery.cpp
  given_halves.cpp
  half_split.cpp
  inspect.cpp
  journal.cpp
  map_form.cpp
  maps.cpp
  options/data_sections.cpp
  options/method_sections.cpp
  options/options.cpp
  options/table.cpp
  options/values.cpp
  outputs.cpp
  pipeline.cpp
  preparation.cpp
  printable.cpp
  reconstruct.cpp
  relion/known_options.cpp
  reslog.cpp
  saved_input.cpp
  selection.cpp
  summary.cpp
  tilt_series.cpp
  validation.cpp
  workload.cpp)
target_link_libraries(recfourier_plugin
  PUBLIC recfourier::core recfourier::metadata recfourier::engine recfourier::analysis
  PRIVATE recfourier::cpu_reference recfourier::gpu fmt::fmt $<BUILD_INTERFACE:Boost::headers>
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(reconstruct.cpp PROPERTIES COMPILE_DEFINITIONS RECFOURIER_VERSION="${PROJECT_VERSION}")

add_subdirectory(mpi)
add_subdirectory(tools)
add_subdirectory(cli)
add_subdirectory(xmipp)
add_subdirectory(python)

find_package(Boost REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

recfourier_library(plugin
  printable.cpp reconstruct.cpp
  compare/comparison.cpp compare/difference.cpp
  audit/auditor.cpp audit/comparers.cpp audit/fitting.cpp audit/tables.cpp
  options/data_sections.cpp options/method_sections.cpp options/options.cpp options/table.cpp options/values.cpp
  pipeline/cross_check.cpp pipeline/inspect.cpp pipeline/pipeline.cpp pipeline/run_log.cpp pipeline/stage_options.cpp
  pipeline/summary.cpp pipeline/input/early_reading.cpp
  pipeline/input/half_map_source.cpp pipeline/input/saved_sums_source.cpp pipeline/input/table_source.cpp
  pipeline/input/selection/copies.cpp pipeline/input/selection/duplicates.cpp
  pipeline/input/selection/half_split.cpp pipeline/input/selection/selection.cpp
  pipeline/input/selection/tilt_series.cpp
  pipeline/maps/class_maps.cpp pipeline/maps/map_form.cpp pipeline/maps/volumes_of_sums.cpp pipeline/maps/reslog.cpp
  pipeline/maps/given_mask.cpp pipeline/maps/mask_geometry.cpp pipeline/maps/map_frame.cpp pipeline/maps/validator.cpp
  pipeline/output/earlier_files.cpp pipeline/output/map_names.cpp
  pipeline/output/outputs.cpp pipeline/output/result_collector.cpp
  pipeline/output/saved_table.cpp pipeline/input/job_symmetry.cpp
  pipeline/trial/drawing.cpp pipeline/trial/misreadings.cpp pipeline/trial/sign_choice.cpp
  pipeline/trial/symmetry_verdicts.cpp pipeline/trial/trial.cpp
  project/command_options.cpp project/command_steps.cpp project/placed_projector.cpp project/project.cpp
  project/project_options.cpp project/projected_files.cpp project/stack_files.cpp
  subtract/geometry.cpp subtract/given_halves.cpp subtract/new_table.cpp subtract/region.cpp subtract/subtract.cpp
  subtract/subtract_options.cpp subtract/subtracted_files.cpp subtract/subtracted_images.cpp
  relion/known_options.cpp)
target_link_libraries(recfourier_plugin
  PUBLIC recfourier::core recfourier::metadata recfourier::engine recfourier::analysis
  PRIVATE recfourier::cpu recfourier::cpu_reference recfourier::gpu fmt::fmt $<BUILD_INTERFACE:Boost::headers>
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(reconstruct.cpp PROPERTIES COMPILE_DEFINITIONS RECFOURIER_VERSION="${PROJECT_VERSION}")

add_subdirectory(mpi)
add_subdirectory(tools)
add_subdirectory(cli)
add_subdirectory(xmipp)
add_subdirectory(python)

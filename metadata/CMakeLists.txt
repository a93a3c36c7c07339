find_package(Boost REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(nlohmann_json 3 REQUIRED)
find_path(LZ4_INCLUDE_DIR lz4.h REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)

recfourier_library(metadata
  near_names.cpp projection_set.cpp recentring.cpp
  checks/check_plausibility.cpp checks/check_rows.cpp checks/outliers.cpp checks/units.cpp
  choice/condition.cpp choice/indices.cpp choice/name_list.cpp choice/row_test.cpp
  cistem/cistem_table.cpp cistem/par_file.cpp
  copy/conversion.cpp copy/joined_columns.cpp copy/part.cpp copy/places.cpp copy/sheet_writer.cpp
  copy/table_copy.cpp
  cryosparc/aberrations.cpp cryosparc/cryosparc_table.cpp cryosparc/cs_file.cpp cryosparc/dataset.cpp
  reading/join.cpp reading/notes.cpp reading/open_stacks.cpp reading/path_search.cpp reading/resolve_optics.cpp
  reading/set_builder.cpp reading/source.cpp
  relion/curve_files.cpp relion/relion_job.cpp relion/relion_table.cpp relion/warp_bfactors.cpp
  star/loop.cpp star/record.cpp star/star_file.cpp star/table_writer.cpp star/text_table.cpp
  tomography/deformation.cpp tomography/expand.cpp tomography/flat_table.cpp tomography/particles.cpp
  tomography/project.cpp tomography/series.cpp tomography/tomograms.cpp tomography/trajectories.cpp
  tomography/checks/geometry.cpp tomography/warp/hand.cpp tomography/warp/zero_fit.cpp
  xmipp/legacy_text.cpp xmipp/symmetry_file.cpp xmipp/xmipp_table.cpp)
target_include_directories(recfourier_metadata SYSTEM PRIVATE ${LZ4_INCLUDE_DIR})
target_link_libraries(recfourier_metadata
  PUBLIC recfourier::io
  PRIVATE fmt::fmt ICU::uc ${LZ4_LIBRARY} $<BUILD_INTERFACE:Boost::headers>
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# This code is branches and strings, which -O3 only makes slower to compile.
target_compile_options(recfourier_metadata PRIVATE $<$<CONFIG:Release>:-O2>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It takes what group_of() returns for a part of the function that it is given.
  target_compile_options(recfourier_metadata PRIVATE -Wno-dangling-reference)
endif()

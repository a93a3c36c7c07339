# recfourier_xmipp_core, from the files of xmippCore that XmippProgram needs.
find_package(SQLite3)
if(NOT SQLite3_FOUND)
  return()
endif()
find_package(HDF5 REQUIRED COMPONENTS C)
message(STATUS "Xmipp adapter: with the sources in ${RECFOURIER_XMIPP_SOURCES}")

set(sources args argsparser argsprinter comment_list xmipp_color xmipp_error xmipp_filename xmipp_funcs xmipp_program
            xmipp_program_sql xmipp_strings)
list(TRANSFORM sources PREPEND ${RECFOURIER_XMIPP_SOURCES}/core/)
list(TRANSFORM sources APPEND .cpp)
add_library(recfourier_xmipp_core STATIC ${sources})
set_target_properties(recfourier_xmipp_core PROPERTIES CXX_STANDARD 17)
target_include_directories(recfourier_xmipp_core SYSTEM PUBLIC ${RECFOURIER_XMIPP_SOURCES})
target_link_libraries(recfourier_xmipp_core PRIVATE SQLite::SQLite3 HDF5::HDF5)
# Some of their functions call the rest of xmippCore. The adapter uses none of those, so the linker can drop them.
target_compile_options(recfourier_xmipp_core PRIVATE -ffunction-sections -fdata-sections -w)
target_link_options(recfourier_xmipp_core INTERFACE LINKER:--gc-sections)

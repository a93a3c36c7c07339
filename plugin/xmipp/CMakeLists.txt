set(RECFOURIER_XMIPP_HOME "" CACHE PATH "An Xmipp installation, to build the adapter xmipp_recfourier against")
if(NOT RECFOURIER_XMIPP_HOME)
  message(STATUS "Xmipp adapter: not built (RECFOURIER_XMIPP_HOME is not set)")
  return()
endif()

# Xmipp installs no headers. Its installer leaves the sources in src/, beside the installation in dist/.
get_filename_component(home ${RECFOURIER_XMIPP_HOME} REALPATH BASE_DIR ${PROJECT_SOURCE_DIR})
set(sources ${home}/src ${home}/../src $ENV{XMIPP_SRC})
find_library(XMIPP_CORE_LIBRARY XmippCore PATHS ${home}/lib ${home}/lib64 NO_DEFAULT_PATH)
find_path(XMIPP_CORE_INCLUDE_DIR core/xmipp_program.h PATHS ${home}/include ${sources}
          PATH_SUFFIXES xmippCore NO_DEFAULT_PATH)
find_path(XMIPP_INCLUDE_DIR reconstruction/recons.h PATHS ${home}/include ${sources}
          PATH_SUFFIXES xmipp/libraries NO_DEFAULT_PATH)
if(NOT XMIPP_CORE_LIBRARY)
  message(FATAL_ERROR "RECFOURIER_XMIPP_HOME: there is no libXmippCore in ${home}/lib")
endif()
if(NOT XMIPP_CORE_INCLUDE_DIR)
  message(FATAL_ERROR "RECFOURIER_XMIPP_HOME: xmippCore's sources are not beside ${home}. "
                      "Set XMIPP_CORE_INCLUDE_DIR to the folder that holds core/xmipp_program.h.")
endif()
message(STATUS "Xmipp adapter: ${XMIPP_CORE_LIBRARY}")

add_library(recfourier_xmipp STATIC program.cpp)
add_library(recfourier::xmipp ALIAS recfourier_xmipp)
target_include_directories(recfourier_xmipp SYSTEM PUBLIC ${XMIPP_CORE_INCLUDE_DIR})
if(XMIPP_INCLUDE_DIR)
  target_include_directories(recfourier_xmipp SYSTEM PUBLIC ${XMIPP_INCLUDE_DIR})
endif()
target_link_libraries(recfourier_xmipp PUBLIC recfourier::plugin ${XMIPP_CORE_LIBRARY} PRIVATE fmt::fmt)
recfourier_compile_options(recfourier_xmipp)

add_executable(xmipp_recfourier main.cpp)
target_link_libraries(xmipp_recfourier PRIVATE recfourier::xmipp recfourier_cli)
recfourier_compile_options(xmipp_recfourier)

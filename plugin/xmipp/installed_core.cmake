# recfourier_xmipp_core, as the libXmippCore of an installation.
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

add_library(recfourier_xmipp_core INTERFACE)
target_include_directories(recfourier_xmipp_core SYSTEM INTERFACE ${XMIPP_CORE_INCLUDE_DIR})
if(XMIPP_INCLUDE_DIR)
  target_include_directories(recfourier_xmipp_core SYSTEM INTERFACE ${XMIPP_INCLUDE_DIR})
endif()
target_link_libraries(recfourier_xmipp_core INTERFACE ${XMIPP_CORE_LIBRARY})

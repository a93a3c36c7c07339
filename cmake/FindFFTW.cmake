# Defines FFTW::fftw: FFTW 3 in both precisions, with the libraries that make its planner thread-safe.
find_path(FFTW_INCLUDE_DIR fftw3.h)
set(fftw_variables)
set(fftw_libraries)
foreach(name fftw3f_threads fftw3_threads fftw3f fftw3)
  find_library(FFTW_${name}_LIBRARY ${name})
  list(APPEND fftw_variables FFTW_${name}_LIBRARY)
  list(APPEND fftw_libraries ${FFTW_${name}_LIBRARY})
endforeach()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(FFTW REQUIRED_VARS ${fftw_variables} FFTW_INCLUDE_DIR)

if(FFTW_FOUND AND NOT TARGET FFTW::fftw)
  add_library(FFTW::fftw INTERFACE IMPORTED)
  target_include_directories(FFTW::fftw INTERFACE ${FFTW_INCLUDE_DIR})
  target_link_libraries(FFTW::fftw INTERFACE ${fftw_libraries})
endif()

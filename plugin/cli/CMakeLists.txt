find_package(Boost REQUIRED COMPONENTS program_options)

# Everything but main(), so that tests can link it.
add_library(recfourier_cli STATIC command_line.cpp commands.cpp console.cpp help.cpp process.cpp signals.cpp
            ../relion/job_control.cpp ../relion/line.cpp ../relion/translation.cpp)
target_link_libraries(recfourier_cli PUBLIC recfourier::plugin PRIVATE recfourier_tools recfourier::gpu Boost::program_options fmt::fmt)
target_compile_definitions(recfourier_cli PRIVATE $<$<BOOL:${RECFOURIER_SANITIZE}>:RECFOURIER_SANITIZE>)
recfourier_compile_options(recfourier_cli)

# A program whose main() calls prepare_process().
function(recfourier_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE recfourier_cli fmt::fmt)
  recfourier_compile_options(${target})
  # For configure_openmp() in process.cpp. The whole archive goes first, so none of the shared library is used.
  if(OpenMP_gomp_LIBRARY)
    cmake_path(REPLACE_EXTENSION OpenMP_gomp_LIBRARY .a OUTPUT_VARIABLE static_openmp)
    if(EXISTS ${static_openmp})
      target_link_options(${target} PRIVATE "LINKER:--whole-archive,${static_openmp},--no-whole-archive"
                                            "LINKER:--as-needed")
      target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
    endif()
  endif()
endfunction()

recfourier_program(reconstruct-fourier main.cpp)

# RELION's names are never made here, where they could hide the real programs.
set(RECFOURIER_DROP_IN ${PROJECT_BINARY_DIR}/bin/recfourier-drop-in CACHE INTERNAL "")
configure_file(recfourier-drop-in ${RECFOURIER_DROP_IN} COPYONLY)

# The program takes Xmipp's defaults when it is called by one of these names.
set(RECFOURIER_XMIPP_NAMES
  xmipp_reconstruct_fourier xmipp_reconstruct_fourier_accel xmipp_cuda_reconstruct_fourier
  xmipp_mpi_reconstruct_fourier xmipp_mpi_reconstruct_fourier_accel xmipp_mpi_cuda_reconstruct_fourier
  CACHE INTERNAL "")
foreach(name IN LISTS RECFOURIER_XMIPP_NAMES)
  add_custom_command(TARGET reconstruct-fourier POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink reconstruct-fourier $<TARGET_FILE_DIR:reconstruct-fourier>/${name})
endforeach()

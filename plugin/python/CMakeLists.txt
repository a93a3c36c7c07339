option(RECFOURIER_PYTHON "Build the Python package. It needs nanobind, and pip switches it on" OFF)
if(NOT RECFOURIER_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
# A copy, so that the compiler's commands, which key ccache, do not name pip's temporary folders.
set(copy ${CMAKE_CURRENT_BINARY_DIR}/nanobind-copy)
if(NOT nanobind_DIR OR nanobind_DIR STREQUAL "${copy}/cmake")
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE found
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(found)
    cmake_path(GET found PARENT_PATH package)
    file(COPY ${package}/ DESTINATION ${copy} NO_SOURCE_PERMISSIONS)
    set(nanobind_ROOT ${copy}/cmake)
  endif()
endif()
find_package(nanobind CONFIG REQUIRED)

# Builds the module, and makes `folder`/recfourier an importable package.
function(add_package target folder)
  # STABLE_ABI takes effect only where Development.SABIModule was asked for, which scripts/wheel does.
  nanobind_add_module(${target} STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN recfourier
                      accumulator.cpp array_projector.cpp arrays.cpp audit.cpp
                      comparing.cpp inserted_rows.cpp module.cpp
                      pickling.cpp relay.cpp)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${folder}/recfourier
                                             DEFINE_SYMBOL "" INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_libraries(${target} PRIVATE recfourier::plugin recfourier::gpu fmt::fmt nlohmann_json::nlohmann_json)
  # One symbol is exported, so the static CUDA runtime inside cannot be confused with PyTorch's or CuPy's.
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  recfourier_compile_options(${target})

  file(MAKE_DIRECTORY ${folder}/recfourier)
  file(GLOB sources CONFIGURE_DEPENDS recfourier/*.py recfourier/*.pyi recfourier/py.typed)
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${folder}/recfourier/${name} SYMBOLIC)
  endforeach()
endfunction()

add_package(recfourier_python ${PROJECT_BINARY_DIR}/python)

if(RECFOURIER_TESTS)
  # The same package on the CUDA emulator of tests/gpu, whose definitions come first and so replace the real ones.
  add_package(emulated_python ${PROJECT_BINARY_DIR}/tests/emulated_python)
  target_link_options(emulated_python PRIVATE LINKER:--whole-archive,$<TARGET_FILE:emulated_gpu>,--no-whole-archive)
  target_link_libraries(emulated_python PRIVATE $<LINK_ONLY:emulated_gpu>)
endif()

if(NOT SKBUILD)
  return()
endif()
install(TARGETS recfourier_python LIBRARY DESTINATION recfourier)
if(RECFOURIER_INSTALLATION STREQUAL "wheel")
  # NVIDIA's packages put cuFFT beside this one, in a folder that CUDA 13 renamed.
  set(cufft nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib)
  if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
    set(cufft nvidia/cufft/lib)
  endif()
  set_target_properties(recfourier_python PROPERTIES INSTALL_RPATH $ORIGIN/../${cufft})
  set_target_properties(reconstruct-fourier PROPERTIES INSTALL_RPATH $ORIGIN/../../${cufft})
  install(TARGETS reconstruct-fourier RUNTIME DESTINATION recfourier/bin)
  install(PROGRAMS ${RECFOURIER_DROP_IN} DESTINATION recfourier/bin)
  foreach(command reconstruct-fourier ${RECFOURIER_DROP_IN})
    cmake_path(GET command FILENAME name)
    configure_file(launcher.py.in launchers/${name} @ONLY)
    install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/launchers/${name} DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endforeach()
else()
  set_target_properties(reconstruct-fourier PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS reconstruct-fourier RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(PROGRAMS ${RECFOURIER_DROP_IN} DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

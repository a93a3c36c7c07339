# `cmake --install` and the Debian package. Neither holds other programs' names: recfourier-drop-in installs those.
include(CMakePackageConfigHelpers)

# Collects the project's libraries that `target` links, itself included, and the packages that they link.
function(recfourier_collect_links target)
  list(APPEND libraries ${target})
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  string(REGEX REPLACE "\\$<BUILD_INTERFACE:[^>]*>" "" links "${links}")
  string(REGEX MATCHALL "recfourier_[a-z_]+|[A-Za-z0-9_]+::[A-Za-z0-9_]+" links "${links}")
  list(TRANSFORM links REPLACE "^recfourier::" "recfourier_")
  foreach(link IN LISTS links)
    if(link MATCHES "^(.*)::")
      list(APPEND packages ${CMAKE_MATCH_1})
    elseif(NOT link IN_LIST libraries)
      recfourier_collect_links(${link})
    endif()
  endforeach()
  set(libraries ${libraries} PARENT_SCOPE)
  set(packages ${packages} PARENT_SCOPE)
endfunction()

set(programs reconstruct-fourier)
if(RECFOURIER_XMIPP_HOME)
  list(APPEND programs xmipp_recfourier)
endif()
# CUDA, MPI and Xmipp often live where the loader does not look.
set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs} COMPONENT program)
install(PROGRAMS ${RECFOURIER_DROP_IN} TYPE BIN COMPONENT program)
install(FILES README.md LICENSE TYPE DOC COMPONENT program OPTIONAL)
install(DIRECTORY docs examples TYPE DOC COMPONENT program)
install(DIRECTORY plugin/scipion DESTINATION ${CMAKE_INSTALL_DATADIR}/recfourier COMPONENT program
        REGEX "/(__pycache__|build|[^/]*egg-info|version.txt)$" EXCLUDE)
# The plugin's own is a link, which would lead nowhere.
install(FILES version.txt DESTINATION ${CMAKE_INSTALL_DATADIR}/recfourier/scipion COMPONENT program)

set(libraries)
set(packages)
recfourier_collect_links(recfourier_plugin)
list(REMOVE_DUPLICATES packages)
install(TARGETS ${libraries} EXPORT recfourier COMPONENT development)
install(CODE "include([[${CMAKE_CURRENT_LIST_DIR}/InstallHeaders.cmake]])
              recfourier_install_headers([[${PROJECT_SOURCE_DIR}/include]] [[${CMAKE_INSTALL_INCLUDEDIR}]])"
        COMPONENT development)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/recfourier)
configure_package_config_file(cmake/recfourierConfig.cmake.in recfourierConfig.cmake INSTALL_DESTINATION ${config_dir})
write_basic_package_version_file(recfourierConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT recfourier NAMESPACE recfourier:: FILE recfourierTargets.cmake DESTINATION ${config_dir}
        COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/recfourierConfig.cmake ${PROJECT_BINARY_DIR}/recfourierConfigVersion.cmake
              cmake/FindFFTW.cmake
        DESTINATION ${config_dir} COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR OFF)
set(CPACK_PACKAGE_NAME reconstruct-fourier)
set(CPACK_PACKAGE_CONTACT "The reconstruct-fourier maintainers" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION "Makes a 3-D map, half maps and their FSC from aligned particle images, on GPUs or CPUs.
It reads the tables of Xmipp, RELION and cryoSPARC. The package also holds the C++ library.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin, libfftw3-dev, libfmt-dev, libhdf5-dev, libicu-dev, liblz4-dev, zlib1g-dev")
if(RECFOURIER_WITH_CUDA)
  # Not a dependency, because CUDA is often installed without the package manager.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcufft-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR}")
endif()
include(CPack)

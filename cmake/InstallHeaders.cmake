# Runs at installation, so that it follows the includes as they are then.
cmake_policy(VERSION 3.22)

# Installs the stable headers of docs/library.md, and the project's headers that they include.
function(recfourier_install_headers source destination)
  set(waiting plugin/audit.hpp plugin/options.hpp plugin/project.hpp plugin/reconstruct.hpp plugin/subtract.hpp
              analysis/validation.hpp core/error.hpp core/observer.hpp core/volume.hpp)
  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
  set(done)
  while(waiting)
    list(POP_FRONT waiting header)
    if(header IN_LIST done)
      continue()
    endif()
    list(APPEND done ${header})
    cmake_path(GET header PARENT_PATH folder)
    file(INSTALL "${source}/recfourier/${header}" DESTINATION "${destination}/recfourier/${folder}")
    file(STRINGS "${source}/recfourier/${header}" includes REGEX "^#include \"recfourier/")
    list(TRANSFORM includes REPLACE "^#include \"recfourier/([^\"]+)\".*" "\\1")
    list(APPEND waiting ${includes})
  endwhile()
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()

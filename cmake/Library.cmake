# Private headers, warnings and sanitizers for one of the project's own targets.
function(recfourier_compile_options target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wshadow -fno-math-errno>)
  if(RECFOURIER_WERROR)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Werror>)
  endif()
  if(RECFOURIER_SANITIZE)
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer>)
    target_link_options(${target} PUBLIC -fsanitize=address,undefined)
    # These do little arithmetic, and optimising their instrumented code nearly doubles its compile time.
    if(target MATCHES "^recfourier_(metadata|plugin|cli)$")
      target_compile_options(${target} PRIVATE -Og)
    endif()
  endif()
endfunction()

# The library recfourier::FOLDER, from the given sources of the current folder. Its interface is included as
# "recfourier/FOLDER/...", and the headers beside its sources as "FOLDER/...".
function(recfourier_library folder)
  set(target recfourier_${folder})
  add_library(${target} STATIC ${ARGN})
  add_library(recfourier::${folder} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${folder})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  recfourier_compile_options(${target})
endfunction()

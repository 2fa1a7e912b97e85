# cmake -DLAYERS=FILE -P check_layers.cmake, from the root. FILE comes from library.cmake.
cmake_minimum_required(VERSION 3.22)
include(${LAYERS})

# The deepest folder above `path` that is a layer.
function(layer_of path result)
  while(NOT path STREQUAL "" AND NOT DEFINED allowed_${path})
    cmake_path(GET path PARENT_PATH path)
  endwhile()
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE files RELATIVE ${CMAKE_SOURCE_DIR} kernels/* server/* client/decoders/*
  client/expander/*)
list(FILTER files INCLUDE REGEX "\\.(cc|h)$")
foreach(file ${files})
  layer_of(${file} layer)
  if(layer STREQUAL "")
    message(SEND_ERROR "${file} is in no layer: move it to the folder of one.")
  endif()
  file(STRINGS ${file} includes REGEX "^#include (\"(kernels/|server/|\\.\\./)|<grpc)")
  foreach(line ${includes})
    set(used server/network) # gRPC's headers stay there, as they are slow to compile.
    if(line MATCHES "\"(.*)\"")
      layer_of(${CMAKE_MATCH_1} used)
    endif()
    if(NOT used IN_LIST allowed_${layer})
      message(SEND_ERROR
        "${file} has ${line}, but ${layer} may not use ${used}: move the code to a layer that may.")
    endif()
  endforeach()
endforeach()

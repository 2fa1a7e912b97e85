set(layers_file ${PROJECT_BINARY_DIR}/layers.cmake)
file(WRITE ${layers_file} "")
add_custom_target(check_layers VERBATIM
  COMMAND ${CMAKE_COMMAND} -DLAYERS=${layers_file} -P cmake/check_layers.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# starfeed_layer(TARGET FOLDER LINKED...) lets the files within FOLDER include the project's headers
# from there and from the layers that they link. The daemon's build fails on any other.
function(starfeed_layer target folder)
  set(allowed ${folder})
  list(FILTER ARGN INCLUDE REGEX "^starfeed_")
  foreach(linked ${ARGN})
    # This fails for a layer that is defined later, so there can be no cycle.
    get_target_property(theirs ${linked} STARFEED_LAYERS)
    list(APPEND allowed ${theirs})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(${target} PROPERTIES STARFEED_LAYERS "${allowed}")
  file(APPEND ${layers_file} "set(allowed_${folder} ${allowed})\n")
endfunction()

# starfeed_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes the library starfeed_NAME,
# which is the layer of its first source's folder. If that is a header, all are.
function(starfeed_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  list(GET arg_SOURCES 0 first)
  if(first MATCHES "\\.h$")
    add_library(starfeed_${name} INTERFACE)
    target_link_libraries(starfeed_${name} INTERFACE ${arg_PUBLIC})
  else()
    add_library(starfeed_${name} STATIC ${arg_SOURCES})
    target_include_directories(starfeed_${name} PUBLIC ${PROJECT_SOURCE_DIR})
    target_link_libraries(starfeed_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  endif()
  cmake_path(ABSOLUTE_PATH first)
  cmake_path(RELATIVE_PATH first BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  cmake_path(GET first PARENT_PATH folder)
  starfeed_layer(starfeed_${name} ${folder} ${arg_PUBLIC})
endfunction()

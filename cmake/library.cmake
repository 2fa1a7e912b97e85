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

# starfeed_library(NAME [FOLDERS ...] [PUBLIC ...] [PRIVATE ...]) makes the library starfeed_NAME of
# all sources in the folders, by default in NAME. The first folder is its layer.
function(starfeed_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  if(NOT arg_FOLDERS)
    set(arg_FOLDERS ${name})
  endif()
  list(TRANSFORM arg_FOLDERS APPEND /*.cc OUTPUT_VARIABLE globs)
  file(GLOB sources CONFIGURE_DEPENDS ${globs})
  list(FILTER sources EXCLUDE REGEX "(main|opencv_absent)\\.cc$")
  if(sources)
    add_library(starfeed_${name} STATIC ${sources})
    target_include_directories(starfeed_${name} PUBLIC ${PROJECT_SOURCE_DIR})
    target_link_libraries(starfeed_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  else()
    add_library(starfeed_${name} INTERFACE)
    target_link_libraries(starfeed_${name} INTERFACE ${arg_PUBLIC})
  endif()
  list(GET arg_FOLDERS 0 folder)
  cmake_path(ABSOLUTE_PATH folder)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
  starfeed_layer(starfeed_${name} ${folder} ${arg_PUBLIC})
endfunction()

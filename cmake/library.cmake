# starfeed_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes the library starfeed_NAME.
function(starfeed_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(starfeed_${name} STATIC ${arg_SOURCES})
  target_include_directories(starfeed_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(starfeed_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

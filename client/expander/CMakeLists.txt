add_library(starfeed_expander MODULE expander.cc)
target_include_directories(starfeed_expander PRIVATE ${PROJECT_SOURCE_DIR})
starfeed_layer(starfeed_expander client/expander starfeed_encoding)
target_compile_options(starfeed_expander PRIVATE -fno-exceptions)
target_link_options(starfeed_expander PRIVATE LINKER:--as-needed)
# The client looks for it in ../lib/starfeed, from the daemon's folder.
set_target_properties(starfeed_expander PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/starfeed)
add_dependencies(starfeed starfeed_expander)
install(TARGETS starfeed_expander DESTINATION ${STARFEED_PRIVATE_DIR})

add_library(starfeed_decoders MODULE decoders.cc trace_outlines.cc)
starfeed_layer(starfeed_decoders client/decoders starfeed_flow_decoder starfeed_star_decoder)
target_link_libraries(starfeed_decoders PRIVATE starfeed_flow_decoder starfeed_star_decoder)
# The user's process may have loaded an older C++ library already.
target_link_options(starfeed_decoders PRIVATE
  -static-libstdc++ LINKER:--as-needed,--exclude-libs,ALL)
set_target_properties(starfeed_decoders PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/starfeed)
add_dependencies(starfeed starfeed_decoders)
install(TARGETS starfeed_decoders DESTINATION ${STARFEED_PRIVATE_DIR})

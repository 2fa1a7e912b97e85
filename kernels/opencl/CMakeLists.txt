# The kernels are embedded as one text, in this order.
set(kernel_files kernel_params.h common.cl window.cl pointwise.cl filters.cl
                 ../plan/scene_tables.h scene_types.cl ../synthetic/shading-inl.h scene.cl
                 stardist/star_table.h stardist/completion.cl stardist/packing.cl
                 stardist/star_steps.cl stardist/probability.cl
                 dense/object_table.h dense/objects.cl dense/cellpose.cl dense/hover.cl
                 dense/unet.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(source "")
foreach(file ${kernel_files})
  file(READ ${file} text)
  string(APPEND source "#line 1 \"${file}\"\n${text}")
endforeach()
file(CONFIGURE OUTPUT opencl_source.h @ONLY
     CONTENT "inline constexpr const char* kSource = R\"opencl(@source@)opencl\";\n")

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

starfeed_library(opencl_backend
  FOLDERS .
  PUBLIC starfeed_backend OpenCL::OpenCL opencl_hpp
  PRIVATE clFFT clblast xxhash)
target_include_directories(starfeed_opencl_backend SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

starfeed_library(opencl_stardist FOLDERS stardist PUBLIC starfeed_opencl_backend starfeed_stardist)

starfeed_library(opencl_dense
  FOLDERS dense
  PUBLIC starfeed_opencl_backend starfeed_cellpose starfeed_hover starfeed_unet)

add_library(starfeed_opencl MODULE module/module.cc)
target_link_libraries(starfeed_opencl PRIVATE starfeed_opencl_stardist starfeed_opencl_dense)
starfeed_layer(starfeed_opencl kernels/opencl/module starfeed_opencl_stardist starfeed_opencl_dense)
target_link_options(starfeed_opencl PRIVATE LINKER:--no-undefined,--as-needed)
# The daemon looks for it in ../lib/starfeed, from its own folder.
set_target_properties(starfeed_opencl PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/starfeed)
install(TARGETS starfeed_opencl DESTINATION ${STARFEED_PRIVATE_DIR})

# Each layer uses only those above it.
starfeed_library(common SOURCES common/machine.cc common/text.cc PUBLIC fmt::fmt)

starfeed_library(config
  SOURCES config/config.cc config/data_config.cc config/device_config.cc config/geometric_steps.cc
          config/intensity_steps.cc config/parameters.cc config/recipe.cc config/schema.cc
          config/setting.cc config/steps.cc config/yaml.cc
  PUBLIC starfeed_common starfeed_kernels nlohmann_json::nlohmann_json
  PRIVATE yaml-cpp)

starfeed_library(data
  SOURCES data/axes.cc data/class_table.cc data/classes.cc data/cut_pieces.cc data/dataset.cc
          data/foreground_index.cc data/holes.cc data/mask.cc data/pairing.cc data/pixels.cc
          data/png_reader.cc data/psf_files.cc data/raw_array.cc data/source_image.cc data/table.cc
          data/tiff_description.cc data/tiff_file.cc data/tiff_reader.cc
  PUBLIC starfeed_config starfeed_kernels_cpu
  PRIVATE PNG::PNG TIFF::TIFF pugixml::pugixml spdlog::spdlog xxhash)

starfeed_library(pipeline
  SOURCES pipeline/batch_writer.cc pipeline/class_targets.cc pipeline/draw.cc
          pipeline/draw_geometry.cc pipeline/draw_intensity.cc pipeline/image_sampler.cc
          pipeline/optics.cc pipeline/pipeline.cc pipeline/random.cc pipeline/window_sampler.cc
  PUBLIC starfeed_data
  PRIVATE random123 xxhash)

starfeed_library(preview
  SOURCES preview/contact_sheet.cc preview/panels.cc preview/shown_sample.cc preview/star_section.cc
  PUBLIC starfeed_pipeline
  PRIVATE PNG::PNG opencv)

starfeed_library(devices
  SOURCES devices/benchmark.cc devices/child_process.cc devices/conformance.cc
          devices/data_device.cc devices/discovery.cc devices/generated_data.cc
          devices/inventory.cc devices/nvidia.cc devices/policy.cc devices/visibility.cc
  PUBLIC starfeed_pipeline
  PRIVATE spdlog::spdlog ${CMAKE_DL_LIBS})

starfeed_library(service
  SOURCES service/endpoint.cc service/engine.cc service/rpc.cc service/session.cc
          service/shared_slots.cc
  PUBLIC starfeed_devices starfeed_proto spdlog::spdlog
  PRIVATE gRPC::grpc++_reflection)

add_executable(starfeed
  cli/bench.cc cli/devices.cc cli/main.cc cli/preview.cc cli/serve.cc cli/status.cc)
target_link_libraries(starfeed PRIVATE starfeed_preview starfeed_service CLI11::CLI11)
add_dependencies(starfeed starfeed_opencl)

# In a wheel the binary is a script, which pip puts on the environment's PATH.
if(SKBUILD)
  install(TARGETS starfeed DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS starfeed)
endif()

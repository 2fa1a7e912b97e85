# Each layer can use only those above it, and of those only the ones that it links.
starfeed_library(common
  SOURCES common/host.cc common/machine.cc common/output.cc common/text.cc
  PUBLIC starfeed_kernels fmt::fmt)

starfeed_library(config
  SOURCES config/all_faults.cc config/config.cc config/data_config.cc config/device_config.cc
          config/forms.cc config/geometric_steps.cc config/intensity_steps.cc config/parameters.cc
          config/recipe.cc config/schema.cc config/service_config.cc config/setting.cc
          config/steps.cc config/yaml.cc
  PUBLIC starfeed_common nlohmann_json::nlohmann_json
  PRIVATE yaml-cpp)

starfeed_library(formats
  SOURCES formats/hdf5_reader.cc formats/jpeg_reader.cc formats/npy_reader.cc formats/png_reader.cc
          formats/raw_array.cc formats/readers.cc formats/table.cc formats/tiff_description.cc
          formats/tiff_file.cc formats/tiff_reader.cc formats/zarr_metadata.cc
          formats/zarr_reader.cc
  PUBLIC starfeed_common
  PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB PkgConfig::blosc PkgConfig::libzstd
          nlohmann_json::nlohmann_json pugixml::pugixml)

add_executable(starfeed_hdf5 formats/hdf5_main.cc)
target_include_directories(starfeed_hdf5 PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(starfeed_hdf5 PRIVATE HDF5::HDF5 PkgConfig::blosc PkgConfig::liblzf)
set_target_properties(starfeed_hdf5 PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/starfeed)
install(TARGETS starfeed_hdf5 DESTINATION ${STARFEED_PRIVATE_DIR})

starfeed_library(data
  SOURCES data/axes.cc data/class_table.cc data/classes.cc data/cut_pieces.cc data/data_files.cc
          data/file_listing.cc data/foreground_index.cc data/guesses.cc data/holes.cc
          data/load_pair.cc data/mask.cc data/mask_forms.cc data/name_affixes.cc data/pairing.cc
          data/pixels.cc data/psf_files.cc data/record_budget.cc data/source_image.cc
  PUBLIC starfeed_config starfeed_formats starfeed_kernels_cpu
  PRIVATE spdlog::spdlog xxhash)

starfeed_library(cache
  SOURCES cache/cache.cc cache/chunks.cc cache/entry_index.cc cache/spill.cc
  PUBLIC starfeed_data
  PRIVATE spdlog::spdlog xxhash)

starfeed_library(pipeline
  SOURCES pipeline/batch_layout.cc pipeline/batch_writer.cc pipeline/class_targets.cc
          pipeline/dataset.cc pipeline/draw.cc pipeline/draw_geometry.cc pipeline/draw_intensity.cc
          pipeline/fingerprint.cc pipeline/given_labels.cc pipeline/image_sampler.cc
          pipeline/load_frames.cc pipeline/optics.cc pipeline/pipeline.cc pipeline/random.cc
          pipeline/window_sampler.cc
  PUBLIC starfeed_cache
  PRIVATE random123 spdlog::spdlog xxhash)

starfeed_library(preview
  SOURCES preview/contact_sheet.cc preview/panels.cc preview/shown_sample.cc
  PUBLIC starfeed_pipeline
  PRIVATE PNG::PNG opencv)

starfeed_library(survey
  SOURCES survey/advice.cc survey/dimensions.cc survey/layout.cc survey/star_fit.cc survey/survey.cc
  PUBLIC starfeed_pipeline
  PRIVATE spdlog::spdlog)

starfeed_library(devices
  SOURCES devices/benchmark.cc devices/child_process.cc devices/conformance.cc
          devices/conformance_cases.cc devices/data_device.cc devices/discovery.cc
          devices/generated_data.cc devices/inventory.cc devices/nvidia.cc devices/policy.cc
          devices/visibility.cc
  PUBLIC starfeed_pipeline
  PRIVATE spdlog::spdlog ${CMAKE_DL_LIBS})

starfeed_library(service
  SOURCES service/access.cc service/admission.cc service/endpoint.cc service/engine.cc
          service/fair_queue.cc service/listener.cc service/messages.cc service/parse_request.cc
          service/roster.cc service/send_image.cc service/session.cc service/shared_slots.cc
          service/status.cc
  PUBLIC starfeed_devices starfeed_proto spdlog::spdlog
  PRIVATE OpenSSL::Crypto)

starfeed_library(network
  SOURCES network/ask_status.cc network/calls.cc network/grpc_setup.cc network/metrics.cc
          network/rpc.cc
  PUBLIC starfeed_service
  PRIVATE gRPC::grpc++_reflection prometheus-cpp::pull)

add_executable(starfeed
  cli/bench.cc cli/cache.cc cli/check.cc cli/devices.cc cli/events.cc cli/init.cc cli/logging.cc
  cli/main.cc cli/preview.cc cli/schema.cc cli/serve.cc cli/status.cc)
target_link_libraries(starfeed PRIVATE starfeed_network starfeed_preview starfeed_survey CLI11::CLI11)
add_dependencies(starfeed starfeed_hdf5 starfeed_opencl)

# In a wheel the binary is a script, which pip puts on the environment's PATH.
if(SKBUILD)
  install(TARGETS starfeed DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS starfeed)
endif()

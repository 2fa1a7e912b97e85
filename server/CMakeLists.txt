# Most of a file's time goes to its headers. So private names must differ within a layer.
set(CMAKE_UNITY_BUILD ${STARFEED_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 15)

# Each layer can use only those above it, and of those only the ones that it links.
starfeed_library(common
  SOURCES common/atomic_write.cc common/process_identity.cc common/resource_limits.cc common/text.cc
          common/windows_paths.cc
  PUBLIC starfeed_base fmt::fmt
  PRIVATE utfcpp)

starfeed_library(config
  SOURCES config/all_errors.cc config/config.cc config/config_node.cc config/data_config.cc
          config/device_config.cc config/geometric_steps.cc config/intensity_steps.cc
          config/parameters.cc config/presets.cc config/recipe.cc config/schema.cc
          config/service_config.cc
          config/stardist_keys.cc config/steps.cc config/targets.cc config/value_types.cc
          config/yaml.cc
  PUBLIC starfeed_common starfeed_cellpose starfeed_hover starfeed_stardist starfeed_unet
         nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::regex yaml-cpp)

starfeed_library(formats
  SOURCES formats/csv_reader.cc formats/hdf5_reader.cc formats/jpeg_reader.cc formats/json_file.cc
          formats/npy_reader.cc formats/orientation.cc
          formats/png_reader.cc formats/raw_array.cc formats/readers.cc
          formats/text_file.cc formats/tiff_description.cc formats/tiff_file.cc
          formats/tiff_reader.cc formats/volume_readers.cc formats/zarr_metadata.cc
          formats/zarr_reader.cc
  PUBLIC starfeed_common
  PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB PkgConfig::blosc PkgConfig::libisal
          PkgConfig::libzstd PkgConfig::regex nlohmann_json::nlohmann_json pugixml::pugixml utfcpp)

starfeed_library(annotations
  SOURCES annotations/annotation.cc annotations/annotation_files.cc annotations/coco.cc
          annotations/curves.cc annotations/fill.cc annotations/geojson.cc
          annotations/imagej_roi.cc annotations/imagej_sets.cc annotations/imagescope.cc
          annotations/labkit.cc
  PUBLIC starfeed_formats starfeed_cpu
  PRIVATE PkgConfig::libzip PkgConfig::regex nlohmann_json::nlohmann_json pugixml::pugixml)

add_executable(starfeed_hdf5 formats/hdf5_main.cc formats/matlab_main.cc)
target_include_directories(starfeed_hdf5 PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(starfeed_hdf5 PRIVATE HDF5::HDF5 PkgConfig::blosc PkgConfig::liblzf matio)
set_target_properties(starfeed_hdf5 PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/starfeed)
install(TARGETS starfeed_hdf5 DESTINATION ${STARFEED_PRIVATE_DIR})

starfeed_library(data
  SOURCES data/annotation_survey.cc data/axes.cc data/border_objects.cc data/canvas.cc
          data/class_table.cc data/classes.cc data/coco_index.cc data/data_files.cc
          data/drawn_objects.cc data/file_listing.cc data/finish_frame.cc data/foreground_index.cc
          data/holes.cc data/image_parts.cc data/labelled_index.cc data/load_drawn.cc
          data/load_pair.cc data/mask.cc data/mask_forms.cc data/mask_warnings.cc
          data/metadata_budget.cc data/name_affixes.cc data/pair_coco.cc data/pairing.cc
          data/pixels.cc data/psf_files.cc data/source_image.cc data/image_content.cc
          data/image_orientation.cc data/outline_uses.cc data/outlines_beside.cc
          data/partial_masks.cc data/picture.cc
  PUBLIC starfeed_annotations starfeed_config
  PRIVATE PkgConfig::regex spdlog::spdlog xxhash)

starfeed_library(cache
  SOURCES cache/cache.cc cache/chunks.cc cache/entry_index.cc cache/spill.cc
  PUBLIC starfeed_data
  PRIVATE cereal spdlog::spdlog xxhash)

starfeed_library(pipeline
  SOURCES pipeline/batch_layout.cc pipeline/batch_writer.cc pipeline/class_balance.cc
          pipeline/copies.cc pipeline/folds.cc pipeline/warped_window.cc
          pipeline/dataset.cc pipeline/draw.cc pipeline/draw_geometry.cc pipeline/draw_intensity.cc
          pipeline/fingerprint.cc pipeline/given_labels.cc pipeline/hold_out.cc
          pipeline/image_kind.cc pipeline/image_sampler.cc pipeline/load_dataset.cc
          pipeline/load_images.cc pipeline/object_editor.cc pipeline/optics.cc pipeline/pipeline.cc
          pipeline/plan_parts.cc pipeline/random.cc pipeline/window_sampler.cc
          pipeline/unlabelled_frames.cc
  PUBLIC starfeed_cache
  PRIVATE random123 spdlog::spdlog xxhash)

starfeed_library(preview
  SOURCES preview/contact_sheet.cc preview/encode.cc preview/frame_picture.cc preview/panels.cc
          preview/shown_sample.cc
  PUBLIC starfeed_pipeline
  PRIVATE JPEG::JPEG PNG::PNG opencv)

starfeed_library(audit
  SOURCES audit/audit.cc audit/cells.cc audit/crop.cc audit/frame_facts.cc
          audit/mask_fit.cc audit/pieces.cc audit/unlabelled.cc
  PUBLIC starfeed_pipeline
  PRIVATE opencv)

starfeed_library(survey
  SOURCES survey/advice.cc survey/dimensions.cc survey/drawn_keys.cc survey/file_sets.cc
          survey/layout.cc survey/pair_fit.cc survey/served_classes.cc survey/star_fit.cc
          survey/survey.cc
  PUBLIC starfeed_pipeline
  PRIVATE spdlog::spdlog)

starfeed_library(report
  SOURCES report/figures.cc report/page.cc report/pair_rows.cc report/summary.cc
  PUBLIC starfeed_audit starfeed_preview starfeed_survey
  PRIVATE absl::strings opencv pugixml::pugixml)

starfeed_library(devices
  SOURCES devices/benchmark.cc devices/child_process.cc devices/conformance.cc
          devices/conformance_cases.cc devices/data_device.cc devices/discovery.cc
          devices/generated_data.cc devices/inventory.cc devices/nvidia.cc devices/policy.cc
          devices/visibility.cc
  PUBLIC starfeed_pipeline
  PRIVATE spdlog::spdlog ${CMAKE_DL_LIBS})

starfeed_library(service
  SOURCES service/admission.cc service/batch_maker.cc service/data_summary.cc
          service/engine.cc service/fair_queue.cc
          service/messages.cc service/parse_request.cc service/send_image.cc service/session.cc
          service/shared_slots.cc service/status.cc
  PUBLIC starfeed_devices starfeed_proto spdlog::spdlog)

starfeed_library(network
  SOURCES network/access.cc network/announcement.cc network/ask_status.cc network/call.cc
          network/endpoint.cc network/grpc_service.cc network/grpc_setup.cc network/listener.cc
          network/metrics.cc network/metrics_server.cc network/own_certificate.cc
          network/own_connection.cc network/rpc.cc
  PUBLIC starfeed_service
  PRIVATE absl::strings OpenSSL::SSL gRPC::grpc++_reflection prometheus-cpp::core)

starfeed_library(cli
  SOURCES cli/bench.cc cli/cache.cc cli/check.cc cli/devices.cc cli/init.cc cli/logging.cc
          cli/preview.cc cli/recorded_run.cc cli/schema.cc cli/serve.cc cli/signals.cc cli/status.cc
  PUBLIC starfeed_network starfeed_report)

# A test links it with a target of its own.
add_library(starfeed_main OBJECT cli/main.cc)
target_link_libraries(starfeed_main PUBLIC starfeed_cli PRIVATE CLI11::CLI11)
add_executable(starfeed)
target_link_libraries(starfeed PRIVATE starfeed_main)
add_dependencies(starfeed check_layers starfeed_hdf5 starfeed_opencl)

# In a wheel the binary is a script, which pip puts on the environment's PATH.
if(SKBUILD)
  install(TARGETS starfeed DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS starfeed)
endif()

# Most of a file's time goes to its headers. So private names must differ within a layer.
set(CMAKE_UNITY_BUILD ${STARFEED_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 15)

# Each layer can use only those above it, and of those only the ones that it links.
starfeed_library(common PUBLIC starfeed_base fmt::fmt PRIVATE PkgConfig::regex utfcpp)

starfeed_library(storage
  PUBLIC starfeed_common
  PRIVATE PkgConfig::regex absl::strings pugixml::pugixml spdlog::spdlog xxhash ${CMAKE_DL_LIBS})
add_library(starfeed_http MODULE storage/curl/module.cc)
target_include_directories(starfeed_http PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(starfeed_http PRIVATE PkgConfig::libcurl)
set_target_properties(starfeed_http PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/starfeed)
install(TARGETS starfeed_http DESTINATION ${STARFEED_PRIVATE_DIR})

starfeed_library(config
  FOLDERS config config/steps config/targets
  PUBLIC starfeed_storage starfeed_cellpose starfeed_hover starfeed_stardist starfeed_unet
         nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::regex yaml-cpp)

starfeed_library(formats
  PUBLIC starfeed_storage PkgConfig::libzip
  PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB PkgConfig::blosc PkgConfig::libisal
          PkgConfig::libzstd PkgConfig::regex absl::strings
          nlohmann_json::nlohmann_json pugixml::pugixml utfcpp)

starfeed_library(annotations
  PUBLIC starfeed_formats starfeed_cpu
  PRIVATE PkgConfig::regex absl::strings nlohmann_json::nlohmann_json pugixml::pugixml yaml-cpp)

add_executable(starfeed_hdf5 formats/hdf5_helper/main.cc formats/hdf5_helper/matlab.cc)
target_include_directories(starfeed_hdf5 PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(starfeed_hdf5 PRIVATE HDF5::HDF5 PkgConfig::blosc PkgConfig::liblzf matio)
set_target_properties(starfeed_hdf5 PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/starfeed)
install(TARGETS starfeed_hdf5 DESTINATION ${STARFEED_PRIVATE_DIR})

starfeed_library(pairing
  PUBLIC starfeed_annotations starfeed_config
  PRIVATE PkgConfig::regex spdlog::spdlog)
starfeed_library(image PUBLIC starfeed_config starfeed_formats PRIVATE xxhash)
starfeed_library(loading
  FOLDERS loading loading/outlines
  PUBLIC starfeed_image starfeed_pairing
  PRIVATE spdlog::spdlog xxhash)
starfeed_library(cache PUBLIC starfeed_loading PRIVATE cereal spdlog::spdlog xxhash)
starfeed_library(augment PUBLIC starfeed_loading PRIVATE random123 xxhash)
starfeed_library(generator FOLDERS synthetic PUBLIC starfeed_augment)
starfeed_library(dataset PUBLIC starfeed_cache starfeed_generator PRIVATE spdlog::spdlog xxhash)
starfeed_library(pipeline PUBLIC starfeed_dataset PRIVATE xxhash)

starfeed_library(devices
  PUBLIC starfeed_config starfeed_cpu
  PRIVATE spdlog::spdlog ${CMAKE_DL_LIBS})
starfeed_library(self_test PUBLIC starfeed_devices starfeed_pipeline)

starfeed_library(preview PUBLIC starfeed_pipeline PRIVATE JPEG::JPEG PNG::PNG opencv)
starfeed_library(init PUBLIC starfeed_dataset PRIVATE PkgConfig::regex spdlog::spdlog)
starfeed_library(check
  FOLDERS check check/faults
  PUBLIC starfeed_devices starfeed_preview
  PRIVATE absl::strings opencv pugixml::pugixml spdlog::spdlog)

starfeed_library(service PUBLIC starfeed_proto starfeed_self_test spdlog::spdlog)

starfeed_library(network
  PUBLIC starfeed_service
  PRIVATE absl::strings OpenSSL::SSL gRPC::grpc++_reflection prometheus-cpp::core)

starfeed_library(cli PUBLIC starfeed_check starfeed_init starfeed_network)

# A test links it with a target of its own.
add_library(starfeed_main OBJECT cli/main.cc)
target_link_libraries(starfeed_main PUBLIC starfeed_cli PRIVATE CLI11::CLI11)
add_executable(starfeed)
target_link_libraries(starfeed PRIVATE starfeed_main)
add_dependencies(starfeed check_layers starfeed_hdf5 starfeed_http starfeed_opencl)

# In a wheel the binary is a script, which pip puts on the environment's PATH.
if(SKBUILD)
  install(TARGETS starfeed DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS starfeed)
endif()

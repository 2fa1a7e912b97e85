cmake_minimum_required(VERSION 3.25)
file(STRINGS ../../pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(StarfeedClient VERSION ${version} LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(GNUInstallDirs)
find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)

# Messages only: calls go through gRPC's generic stub, so just one file pays for its headers.
cmake_path(SET protos NORMALIZE ${PROJECT_SOURCE_DIR}/../../proto)
set(messages ${PROJECT_BINARY_DIR}/starfeed/v1/starfeed.pb)
add_custom_command(
  OUTPUT ${messages}.h ${messages}.cc
  COMMAND protobuf::protoc -I${protos} --cpp_out=${PROJECT_BINARY_DIR} starfeed/v1/starfeed.proto
  DEPENDS ${protos}/starfeed/v1/starfeed.proto)
add_custom_target(starfeed_client_messages DEPENDS ${messages}.h)

set(sources src/client.cc src/connection.cc src/layout.cc src/slots.cc src/training_devices.cc)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra")
add_library(starfeed_client STATIC ${sources} ${messages}.cc)
add_library(Starfeed::client ALIAS starfeed_client)
add_dependencies(starfeed_client starfeed_client_messages)
set_target_properties(starfeed_client PROPERTIES EXPORT_NAME client)
target_compile_features(starfeed_client PUBLIC cxx_std_20)
target_compile_definitions(starfeed_client PRIVATE STARFEED_VERSION="${PROJECT_VERSION}")
target_sources(starfeed_client PUBLIC FILE_SET HEADERS BASE_DIRS include
                                      FILES include/starfeed/client.h)
target_include_directories(starfeed_client SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
# For the daemon's expander, mutex, descriptors and checks of who answers, which are headers alone.
target_include_directories(starfeed_client PRIVATE ${PROJECT_SOURCE_DIR}/../..)
target_link_libraries(starfeed_client PRIVATE gRPC::grpc++ protobuf::libprotobuf ${CMAKE_DL_LIBS})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Starfeed)
install(TARGETS starfeed_client EXPORT StarfeedTargets FILE_SET HEADERS
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT StarfeedTargets NAMESPACE Starfeed:: DESTINATION ${package})
install(FILES StarfeedConfig.cmake DESTINATION ${package})

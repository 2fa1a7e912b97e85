starfeed_find(GTest CONFIG)
include(GoogleTest)

function(starfeed_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O1)  # Builds in half the time.
  gtest_discover_tests(${name} DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

starfeed_test(kernel_tests
  SOURCES kernels/base/half_test.cc kernels/base/thread_pool_test.cc kernels/cpu/intensity_test.cc
          kernels/cpu/warp_test.cc kernels/cpu/window_test.cc kernels/encoding/expand_test.cc
          kernels/synthetic/render_scene_test.cc kernels/targets/dense_test.cc kernels/targets/stardist_test.cc
  LIBRARIES starfeed_cellpose starfeed_cpu starfeed_hover starfeed_stardist starfeed_unet random123)

starfeed_test(server_tests
  SOURCES server/common/common_test.cc server/config/config_test.cc server/devices/policy_test.cc
          server/network/announcement_test.cc server/pipeline/sampling_test.cc
          server/service/service_test.cc server/synthetic/generated_sample_test.cc
  LIBRARIES starfeed_network)

set(client ${PROJECT_SOURCE_DIR}/client/cpp)
starfeed_test(client_tests
  SOURCES client/cpp/client_test.cc ${client}/src/client.cc ${client}/src/layout.cc
          ${client}/src/slots.cc ${client}/src/training_devices.cc
  LIBRARIES starfeed_service)
target_include_directories(client_tests PRIVATE ${client}/include)

add_custom_target(cpp_tests DEPENDS kernel_tests server_tests client_tests)

add_executable(starfeed_with_example_target example_target/inside_target.cc)
target_link_libraries(starfeed_with_example_target PRIVATE starfeed_main)

# Other builds only compile it, so that it cannot rot.
if(STARFEED_FUZZ)
  add_executable(fuzz_parsers fuzz/parsers.cc)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz_parsers OBJECT fuzz/parsers.cc)
  target_compile_options(fuzz_parsers PRIVATE -O1)
endif()
target_link_libraries(fuzz_parsers PRIVATE starfeed_network)

# Drivers that pose as a host with several GPUs, and faults for a real driver.
add_library(fake_drivers MODULE support/fake_drivers/nvidia.cc support/fake_drivers/opencl.cc)
add_library(opencl_faults MODULE support/fake_drivers/faults.cc)
foreach(fake fake_drivers opencl_faults)
  target_include_directories(${fake} PRIVATE ${PROJECT_SOURCE_DIR} ${OpenCL_INCLUDE_DIRS})
  target_compile_definitions(${fake} PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_compile_options(${fake} PRIVATE -O1)
  target_link_libraries(${fake} PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
endforeach()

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
  SOURCES kernels/expand_test.cc kernels/intensity_test.cc kernels/targets_test.cc
          kernels/thread_pool_test.cc kernels/warp_test.cc kernels/window_test.cc
  LIBRARIES starfeed_kernels_cpu random123)

starfeed_test(server_tests
  SOURCES server/common_test.cc server/config_test.cc server/sampling_test.cc
  LIBRARIES starfeed_pipeline)

starfeed_test(service_tests SOURCES service/service_test.cc LIBRARIES starfeed_service)

starfeed_test(device_tests SOURCES devices/policy_test.cc LIBRARIES starfeed_devices)

add_custom_target(cpp_tests DEPENDS kernel_tests server_tests service_tests device_tests)

# Other builds only compile it, so that it cannot rot.
if(STARFEED_FUZZ)
  add_executable(fuzz_parsers fuzz/parsers.cc)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz_parsers OBJECT fuzz/parsers.cc)
  target_compile_options(fuzz_parsers PRIVATE -O1)
endif()
target_link_libraries(fuzz_parsers PRIVATE starfeed_service)

# For tests/devices: drivers that pose as a host with several GPUs, and faults for a real driver.
add_library(fake_drivers MODULE devices/fakes/nvidia.cc devices/fakes/opencl.cc)
add_library(opencl_faults MODULE devices/fakes/faults.cc)
foreach(fake fake_drivers opencl_faults)
  target_include_directories(${fake} PRIVATE ${PROJECT_SOURCE_DIR} ${OpenCL_INCLUDE_DIRS})
  target_compile_definitions(${fake} PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_compile_options(${fake} PRIVATE -O1)
  target_link_libraries(${fake} PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
endforeach()

cmake_minimum_required(VERSION 3.22)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

project(starfeed VERSION ${version} LANGUAGES C CXX)

option(STARFEED_TESTS "Build the C++ tests" ON)
option(STARFEED_FUZZ "Instrument for libFuzzer, ASan and UBSan; needs Clang" OFF)
set(STARFEED_SANITIZE "" CACHE STRING "Sanitizers to build with, e.g. address,undefined")
option(STARFEED_UNITY "Compile each of the server's layers in a few large units, which is faster" ON)
option(STARFEED_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# A fused multiply-add rounds differently, so it would make the bytes depend on the machine.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra
                    $<$<BOOL:${STARFEED_WERROR}>:-Werror>)

if(STARFEED_FUZZ)
  set(STARFEED_SANITIZE address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(STARFEED_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${STARFEED_SANITIZE} -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${STARFEED_SANITIZE})
endif()
# Races and parsers' faults do not depend on the vector width.
if(STARFEED_FUZZ OR STARFEED_SANITIZE STREQUAL thread)
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
endif()

set(STARFEED_PRIVATE_DIR lib/starfeed)
if(SKBUILD)
  set(STARFEED_PRIVATE_DIR ${SKBUILD_DATA_DIR}/lib/starfeed)
endif()

include(cmake/dependencies.cmake)
include(cmake/library.cmake)
include(cmake/opencv.cmake)

add_subdirectory(kernels)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client/decoders)
add_subdirectory(client/expander)

if(STARFEED_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

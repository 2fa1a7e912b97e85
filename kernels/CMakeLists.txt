# Each layer can use only those above it, and of those only the ones that it links.

# The kernels keep vectors in arrays, which vectors of unknown length do not allow. The
# bits below HWY_AVX3 are later variants of it, which add nothing that the kernels use.
add_library(highway INTERFACE)
target_link_libraries(highway INTERFACE hwy::hwy)
target_compile_definitions(highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|(HWY_AVX3-1))")

starfeed_library(base PUBLIC Threads::Threads absl::core_headers PRIVATE highway imath)
target_compile_definitions(starfeed_base PUBLIC STARFEED_VERSION="${PROJECT_VERSION}")

starfeed_library(encoding)

starfeed_library(plan PUBLIC starfeed_base)

starfeed_library(labels PUBLIC starfeed_base PRIVATE highway)

starfeed_library(targets PUBLIC starfeed_encoding starfeed_labels starfeed_plan)

starfeed_library(stardist
  FOLDERS targets/stardist
  PUBLIC starfeed_targets
  PRIVATE highway PkgConfig::qhull_r)

starfeed_library(foreground FOLDERS targets/foreground PUBLIC starfeed_targets)

starfeed_library(cellpose FOLDERS targets/cellpose PUBLIC starfeed_foreground PRIVATE highway)

# The Python client loads these, also on Windows, so they use nothing but headers of the base.
starfeed_library(star_decoder FOLDERS targets/stardist/decoder PUBLIC starfeed_base)
starfeed_library(flow_decoder FOLDERS targets/cellpose/decoder PUBLIC starfeed_base)

starfeed_library(hover FOLDERS targets/hover PUBLIC starfeed_foreground)

starfeed_library(unet FOLDERS targets/unet PUBLIC starfeed_foreground PRIVATE highway)

starfeed_library(backend PUBLIC starfeed_targets)

starfeed_library(synthetic PUBLIC starfeed_plan PRIVATE highway)

starfeed_library(cpu PUBLIC starfeed_backend starfeed_synthetic PRIVATE highway opencv)
target_compile_definitions(starfeed_cpu PRIVATE STARFEED_PROCESSOR="${CMAKE_SYSTEM_PROCESSOR}")

# Modules link these.
set_target_properties(starfeed_base starfeed_plan starfeed_stardist starfeed_flow_decoder
  starfeed_star_decoder PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_subdirectory(opencl)

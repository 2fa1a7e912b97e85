# Each layer can use only those above it, and of those only the ones that it links.

# The kernels keep vectors in arrays, which vectors of unknown length do not allow. The
# bits below HWY_AVX3 are later variants of it, which add nothing that the kernels use.
add_library(highway INTERFACE)
target_link_libraries(highway INTERFACE hwy::hwy)
target_compile_definitions(highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|(HWY_AVX3-1))")

starfeed_library(base
  SOURCES base/half.cc base/simd.cc base/thread_pool.cc
  PUBLIC Threads::Threads absl::core_headers
  PRIVATE highway imath)
target_compile_definitions(starfeed_base PUBLIC STARFEED_VERSION="${PROJECT_VERSION}")

starfeed_library(encoding SOURCES encoding/expand_sparse.h encoding/encoding.h encoding/expand.h)

starfeed_library(plan SOURCES plan/geometry.cc plan/smooth_field.cc PUBLIC starfeed_base)

starfeed_library(labels
  SOURCES labels/components.cc labels/distance_transform.cc labels/runs.cc
  PUBLIC starfeed_base
  PRIVATE highway)

starfeed_library(targets
  SOURCES targets/target.h
  PUBLIC starfeed_encoding starfeed_labels starfeed_plan)

starfeed_library(stardist
  SOURCES targets/stardist/class_runs.cc targets/stardist/completion.cc
          targets/stardist/component_mask.cc targets/stardist/distances_and_prob.cc
          targets/stardist/ray_faces.cc targets/stardist/ray_table.cc targets/stardist/rays.cc
          targets/stardist/star_steps.cc targets/stardist/stardist_target.cc
  PUBLIC starfeed_targets
  PRIVATE highway PkgConfig::qhull_r)

starfeed_library(foreground
  SOURCES targets/foreground/foreground_target.cc targets/foreground/patch_objects.cc
  PUBLIC starfeed_targets)

starfeed_library(cellpose
  SOURCES targets/cellpose/cellpose_target.cc targets/cellpose/diffusion.cc
  PUBLIC starfeed_foreground
  PRIVATE highway)

starfeed_library(hover SOURCES targets/hover/hover_target.cc PUBLIC starfeed_foreground)

starfeed_library(unet
  SOURCES targets/unet/nearest_objects.cc targets/unet/unet_target.cc
  PUBLIC starfeed_foreground
  PRIVATE highway)

starfeed_library(backend SOURCES backend/sample_maker.cc PUBLIC starfeed_targets)

starfeed_library(cpu
  SOURCES cpu/cpu_backend.cc cpu/filters.cc cpu/intensity.cc cpu/noise.cc cpu/pointwise.cc
          cpu/warp.cc cpu/window.cc
  PUBLIC starfeed_backend
  PRIVATE highway opencv)
target_compile_definitions(starfeed_cpu PRIVATE STARFEED_PROCESSOR="${CMAKE_SYSTEM_PROCESSOR}")

# The module links these.
set_target_properties(starfeed_base starfeed_plan starfeed_stardist PROPERTIES
  POSITION_INDEPENDENT_CODE ON)
add_subdirectory(opencl)

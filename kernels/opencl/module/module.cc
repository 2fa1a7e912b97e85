// The module's entry, and the list of the targets that have OpenCL kernels.
#include <string_view>

#include "kernels/opencl/dense/device_dense.h"
#include "kernels/opencl/opencl_backend.h"
#include "kernels/opencl/stardist/device_stardist.h"
#include "kernels/targets/cellpose/cellpose_target.h"
#include "kernels/targets/hover/hover_target.h"
#include "kernels/targets/unet/unet_target.h"

namespace starfeed::opencl {
namespace {

std::unique_ptr<Backend> make_backend_with_targets(const DeviceInfo& info, const Options& options,
                                                   ThreadPool& pool) {
  return make_backend(info, options, pool,
                      {{stardist::kName, {make_device_stardist}},
                       {cellpose::kName, {.make = make_device_cellpose, .needs_doubles = true}},
                       {hover::kName, {make_device_hover}},
                       {unet::kName, {make_device_unet}}});
}

constexpr Module kModule{list_devices, make_backend_with_targets};

}  // namespace
}  // namespace starfeed::opencl

extern "C" [[gnu::visibility("default")]] const starfeed::opencl::Module* starfeed_opencl_module(
    const char* version) {
  return std::string_view(version) == STARFEED_VERSION ? &starfeed::opencl::kModule : nullptr;
}

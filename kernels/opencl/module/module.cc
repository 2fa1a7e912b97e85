// The module's entry, and the list of the targets that have OpenCL kernels.
#include <string_view>

#include "kernels/opencl/discovery.h"
#include "kernels/opencl/opencl_backend.h"
#include "kernels/opencl/stardist/device_stardist.h"

namespace starfeed::opencl {
namespace {

std::unique_ptr<Backend> make_backend_with_targets(const DeviceInfo& info, const Options& options,
                                                   ThreadPool& pool) {
  return make_backend(info, options, pool, {{stardist::kName, make_device_stardist}});
}

constexpr Module kModule{list_devices, make_backend_with_targets};

}  // namespace
}  // namespace starfeed::opencl

extern "C" [[gnu::visibility("default")]] const starfeed::opencl::Module* starfeed_opencl_module(
    const char* version) {
  return std::string_view(version) == STARFEED_VERSION ? &starfeed::opencl::kModule : nullptr;
}

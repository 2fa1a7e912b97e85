#include "server/devices/discovery.h"

#include <dlfcn.h>
#include <sys/utsname.h>

#include <fstream>

#include "server/common/errors.h"
#include "server/common/process_identity.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

fs::path module_path() { return installed_file("libstarfeed_opencl.so"); }

bool runs_in_wsl() {
  utsname system{};
  return uname(&system) == 0 && lower_case(system.release).find("microsoft") != std::string::npos;
}

}  // namespace

bool has_opencl_module() {
  std::error_code error;
  return fs::exists(module_path(), error);
}

const opencl::Module& opencl_module() {
  const std::string path = module_path();
  if (!has_opencl_module()) {
    throw DeviceError("the OpenCL back end ({}) is missing: install Starfeed again", path);
  }
  // Never closed: drivers leave threads behind.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string_view reason = dlerror();
    if (reason.find("libOpenCL") == std::string::npos) {
      throw DeviceError("the OpenCL back end cannot be loaded ({}): install Starfeed again",
                        reason);
    }
    throw DeviceError(
        "there is no OpenCL loader ({}): install ocl-icd-libopencl1 (Debian, Ubuntu) or ocl-icd "
        "(Rocky, conda)",
        reason);
  }
  const auto entry = reinterpret_cast<opencl::Entry>(dlsym(library, opencl::kEntryName));
  const opencl::Module* module = entry == nullptr ? nullptr : entry(STARFEED_VERSION);
  if (module == nullptr) {
    throw DeviceError("{} is from another version: install Starfeed again", path);
  }
  return *module;
}

DriverReport discover() {
  DriverReport findings;
  // Before OpenCL, whose drivers start threads.
  findings.nvml = ask_nvml();
  findings.cuda = ask_cuda();
  findings.cuda_visible_devices = environment_variable("CUDA_VISIBLE_DEVICES");
  findings.hip_visible_devices = environment_variable("HIP_VISIBLE_DEVICES");
  findings.rocr_visible_devices = environment_variable("ROCR_VISIBLE_DEVICES");
  findings.ze_affinity_mask = environment_variable("ZE_AFFINITY_MASK");
  findings.oneapi_device_selector = environment_variable("ONEAPI_DEVICE_SELECTOR");
  findings.cuda_orders_by_pci = environment_variable("CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  findings.wsl = runs_in_wsl();
  try {
    findings.opencl = opencl_module().list_devices();
  } catch (const DeviceError& error) {
    findings.opencl_problem = error.what();
  } catch (const DeviceFailure& failure) {
    findings.opencl_problem = fmt::format("OpenCL failed ({}): check the driver", failure.what());
  }
  for (const opencl::DeviceInfo& info : findings.opencl.devices) {
    std::string id;
    if (info.pci &&
        std::ifstream("/sys/bus/pci/devices/" + format_pci(*info.pci) + "/unique_id") >> id)
      findings.amd_unique_ids[*info.pci] = id;
  }
  return findings;
}

}  // namespace starfeed

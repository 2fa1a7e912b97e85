// Asks this host's drivers what there is. Nothing here judges the answers.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "kernels/backend/opencl_module.h"
#include "server/devices/nvidia.h"

namespace starfeed {

struct DriverReport {
  NvidiaGpus nvml;
  NvidiaGpus cuda;
  opencl::Listing opencl;
  std::string opencl_problem;  // Why OpenCL could not be asked at all, with the remedy.
  std::optional<std::string> cuda_visible_devices;
  std::optional<std::string> hip_visible_devices;
  std::optional<std::string> rocr_visible_devices;
  std::optional<std::string> ze_affinity_mask;
  std::optional<std::string> oneapi_device_selector;
  std::map<PciAddress, std::string> amd_unique_ids;  // From the kernel, where a card has one.
  bool cuda_orders_by_pci = false;
  bool wsl = false;
};

// Loads every OpenCL driver. Precondition: this process has no other thread.
DriverReport discover();

// Whether the module is installed. Loads nothing.
bool has_opencl_module();

// Throws DeviceError.
const opencl::Module& opencl_module();

}  // namespace starfeed

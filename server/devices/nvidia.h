// What NVIDIA's driver says about its GPUs. It is asked in forked processes, so this process must
// have no other thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/config/device_config.h"

namespace starfeed {

struct NvidiaGpu {
  std::string uuid;
  std::optional<PciAddress> pci;
  uint64_t memory_bytes = 0;
  std::string name;
  std::vector<std::string> mig_uuids;
};

using NvidiaGpus = std::optional<std::vector<NvidiaGpu>>;  // Absent if there is nobody to ask.

// All GPUs, whatever CUDA_VISIBLE_DEVICES says: from NVML, or else from nvidia-smi.
NvidiaGpus ask_nvml();

// The GPUs that a CUDA program sees in this environment, in its order.
NvidiaGpus ask_cuda();

// "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"
std::string format_uuid(const std::array<uint8_t, 16>& bytes);

}  // namespace starfeed

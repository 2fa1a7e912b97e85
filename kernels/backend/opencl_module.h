// The OpenCL back end is a module that is loaded on demand, so that the daemon starts where no
// OpenCL library is installed, and `cpu` loads no driver. This is all that the daemon sees of it.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/base/thread_pool.h"

namespace starfeed::opencl {

struct DeviceInfo {
  enum class Type { kGpu, kCpu, kOther };

  void* handle = nullptr;
  std::string name;
  std::string platform;
  int platform_index = 0;  // Two versions of one driver have the same name.
  Type type = Type::kOther;
  uint32_t vendor_id = 0;
  uint64_t memory_bytes = 0;
  std::optional<std::array<uint8_t, 16>> uuid;
  std::optional<std::array<uint32_t, 4>> pci;  // Domain, bus, device, function.
};

struct Listing {
  int platforms = 0;
  std::vector<DeviceInfo> devices;
  std::vector<std::string> problems;  // Of drivers and devices that had to be left out.
};

struct Options {
  uint64_t memory_bytes = 0;  // For all buffers on the device.
  bool may_stretch = false;   // A patch that needs more may take a quarter of the device's memory.
  std::chrono::duration<double> timeout{};  // A launch that takes longer has hung.
  std::filesystem::path cache_folder;       // For compiled programs.
  std::function<void(const std::string&)> warn;
};

// Both throw DeviceFailure.
struct Module {
  // Loads every driver, but makes no context.
  Listing (*list_devices)();
  // Makes a context and compiles the kernels. The pool must outlive the back end.
  std::unique_ptr<Backend> (*make_backend)(const DeviceInfo& device, const Options& options,
                                           ThreadPool& pool);
};

// The module's one exported function. It gives null unless `version` is its own.
using Entry = const Module* (*)(const char* version);
inline constexpr const char* kEntryName = "starfeed_opencl_module";

}  // namespace starfeed::opencl

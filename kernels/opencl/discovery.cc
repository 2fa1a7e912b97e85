#include "kernels/opencl/driver_thread.h"
#include "kernels/opencl/opencl_backend.h"

namespace starfeed::opencl {
namespace {

constexpr cl_device_info kNvidiaBus = 0x4008;
constexpr cl_device_info kNvidiaSlot = 0x4009;
constexpr cl_device_info kNvidiaDomain = 0x400A;
constexpr cl_uint kAmdPcie = 1;  // Only some versions of the headers name it.

struct AmdTopology {
  cl_uint type;
  std::array<uint8_t, 17> unused;
  uint8_t bus;
  uint8_t device;
  uint8_t function;
};

template <class T>
std::optional<T> ask(const cl::Device& device, cl_device_info what) {
  T value{};
  if (clGetDeviceInfo(device(), what, sizeof value, &value, nullptr) != CL_SUCCESS) return {};
  return value;
}

std::optional<std::array<uint32_t, 4>> pci_address(const cl::Device& device,
                                                   const std::string& extensions) {
  if (extensions.find("cl_khr_pci_bus_info") != std::string::npos) {
    if (const auto pci = ask<std::array<uint32_t, 4>>(device, CL_DEVICE_PCI_BUS_INFO_KHR))
      return pci;
  }
  if (extensions.find("cl_nv_device_attribute_query") != std::string::npos) {
    // Without the domain it is no identity: cloud hosts put every GPU at bus 0 of its own domain.
    const auto domain = ask<cl_uint>(device, kNvidiaDomain);
    const auto bus = ask<cl_uint>(device, kNvidiaBus);
    const auto slot = ask<cl_uint>(device, kNvidiaSlot);
    if (domain && bus && slot) return {{*domain, *bus & 0xFF, *slot >> 3, *slot & 7}};
  }
  if (extensions.find("cl_amd_device_attribute_query") != std::string::npos) {
    const auto place = ask<AmdTopology>(device, CL_DEVICE_TOPOLOGY_AMD);
    if (place && place->type == kAmdPcie) {
      return {{0, place->bus, place->device, place->function}};
    }
  }
  return std::nullopt;
}

DeviceInfo describe_device(const cl::Platform& platform, const cl::Device& device) {
  DeviceInfo info;
  info.handle = device();
  info.name = device.getInfo<CL_DEVICE_NAME>();
  info.platform = platform.getInfo<CL_PLATFORM_NAME>();
  const cl_device_type type = device.getInfo<CL_DEVICE_TYPE>();
  if ((type & CL_DEVICE_TYPE_GPU) != 0) info.type = DeviceInfo::Type::kGpu;
  // Simulators claim every type.
  if ((type & CL_DEVICE_TYPE_CPU) != 0) info.type = DeviceInfo::Type::kCpu;
  info.vendor_id = device.getInfo<CL_DEVICE_VENDOR_ID>();
  info.memory_bytes = device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>();
  const std::string extensions = device.getInfo<CL_DEVICE_EXTENSIONS>();
  info.pci = pci_address(device, extensions);
  if (extensions.find("cl_khr_device_uuid") != std::string::npos) {
    info.uuid = ask<std::array<uint8_t, 16>>(device, CL_DEVICE_UUID_KHR);
    if (info.uuid == std::array<uint8_t, 16>{}) info.uuid.reset();
  }
  return info;
}

Listing list_platforms() {
  Listing listing;
  std::vector<cl::Platform> platforms;
  try {
    cl::Platform::get(&platforms);
  } catch (const cl::Error& error) {
    if (error.err() != CL_PLATFORM_NOT_FOUND_KHR) throw;
  }
  // One broken driver must not hide the others.
  for (const cl::Platform& platform : platforms) {
    std::string name = "platform " + std::to_string(listing.platforms++);
    try {
      name = platform.getInfo<CL_PLATFORM_NAME>();
      std::vector<cl::Device> devices;
      platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
      for (const cl::Device& device : devices) {
        listing.devices.push_back(describe_device(platform, device));
        listing.devices.back().platform_index = listing.platforms - 1;
      }
    } catch (const cl::Error& error) {
      if (error.err() != CL_DEVICE_NOT_FOUND)
        listing.problems.push_back(name + ": " + describe(error));
    }
  }
  return listing;
}

}  // namespace

Listing list_devices() { return DriverThread().within(std::chrono::minutes(2), list_platforms); }

}  // namespace starfeed::opencl

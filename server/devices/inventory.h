// This host's devices, as one list. CUDA, NVML and OpenCL each number them differently, and one GPU
// can be on two OpenCL platforms, so they are matched by UUID or PCI address. All of this is pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/config/device_config.h"
#include "server/devices/discovery.h"

namespace starfeed {

// In the order in which a framework would pick them for training.
enum class Vendor { kNvidia, kAmd, kOther };

struct Device {
  using Type = opencl::DeviceInfo::Type;

  int index = 0;
  std::string name{};
  Type type = Type::kGpu;
  Vendor vendor = Vendor::kOther;
  uint64_t memory_bytes = 0;
  std::string uuid{};  // May be empty.
  std::optional<PciAddress> pci{};
  std::vector<std::string> mig_uuids{};  // A GPU counts as one device, however it is sliced.
  std::string hip_uuid{};                // As rocminfo shows it. Only some cards have one.
  std::optional<opencl::DeviceInfo> opencl{};
  size_t opencl_position = 0;  // Where OpenCL lists it.
  // Its number in CUDA, HIP or oneAPI under their variables; absent if those hide it.
  std::optional<int> visible_as{};
  bool may_be_first = false;  // Where it cannot be told which GPU those variables put first.
  // What to put in those variables to show it alone.
  std::string selector{};

  bool is_gpu() const { return type == Type::kGpu; }
  bool is_intel_gpu() const { return is_gpu() && opencl && opencl->vendor_id == 0x8086; }
  // Whether its OpenCL driver is one for many vendors' GPUs, and so not the frameworks' own.
  bool has_generic_driver() const;
  bool has_identity() const { return !uuid.empty() || pci; }
  // A name that means the same in every process on the host, if it has an identity.
  std::string id() const;
};

struct Inventory {
  std::vector<Device> devices;     // NVIDIA's GPUs in nvidia-smi's order, other GPUs, the rest.
  std::vector<std::string> notes;  // What is missing or uncertain, with remedies.

  // Null unless exactly one device has that id.
  const Device* find(const DeviceId& id) const;
};

// The one device whose UUID, or one of whose slices' UUIDs, starts with `prefix`.
std::optional<size_t> find_by_uuid(const std::vector<Device>& devices, const std::string& prefix);

// These drive many vendors' GPUs, and the vendor's own platform is the better tested.
bool is_generic(const opencl::DeviceInfo& info);

Inventory make_inventory(const DriverReport& findings);

// Sets each device's `visible_as` and `selector`. Where CUDA itself was asked, its answer stands.
void settle_visibility(const DriverReport& findings, Inventory& inventory);

}  // namespace starfeed

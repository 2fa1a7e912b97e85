#include "server/devices/inventory.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/common/text.h"

namespace starfeed {
namespace {

Device* find_same(std::vector<Device>& devices, const Device& wanted) {
  for (Device& device : devices) {
    if (!wanted.uuid.empty() && device.uuid == wanted.uuid) return &device;
  }
  for (Device& device : devices) {
    if (wanted.pci && device.pci == wanted.pci) return &device;
  }
  return nullptr;
}

Device& merge(std::vector<Device>& devices, const Device& found) {
  Device* known = found.is_gpu() ? find_same(devices, found) : nullptr;
  if (known == nullptr) return devices.emplace_back(found);
  if (known->uuid.empty()) known->uuid = found.uuid;
  if (!known->pci) known->pci = found.pci;
  if (known->memory_bytes == 0) known->memory_bytes = found.memory_bytes;
  return *known;
}

Device from_nvidia(const NvidiaGpu& gpu) {
  return {.name = gpu.name,
          .vendor = Vendor::kNvidia,
          .memory_bytes = gpu.memory_bytes,
          .uuid = gpu.uuid,
          .pci = gpu.pci,
          .mig_uuids = gpu.mig_uuids};
}

// AMD's own query gives no domain, and cloud hosts' GPUs differ in nothing else.
bool shares_address(const opencl::DeviceInfo& info, const opencl::Listing& listing) {
  return std::ranges::count_if(listing.devices, [&](const auto& other) {
           return other.platform_index == info.platform_index && other.pci == info.pci;
         }) > 1;
}

// The kernel has it, and some versions of AMD's OpenCL give its digits as the UUID's bytes.
std::string hip_uuid_of(const opencl::DeviceInfo& info, const DriverReport& findings) {
  std::string digits = info.uuid ? std::string(info.uuid->begin(), info.uuid->end()) : "";
  if (info.pci && findings.amd_unique_ids.contains(*info.pci))
    digits = findings.amd_unique_ids.at(*info.pci);
  const std::optional<uint64_t> id = parse_number<uint64_t>(digits, 16);
  return id && *id != 0 ? fmt::format("GPU-{:016x}", *id) : "";
}

void add_opencl(const DriverReport& findings, size_t position, std::vector<Device>& devices) {
  const opencl::Listing& listing = findings.opencl;
  const opencl::DeviceInfo& info = listing.devices[position];
  Device found{.name = info.name, .type = info.type, .memory_bytes = info.memory_bytes};
  if (found.is_gpu() && info.vendor_id == 0x10DE) found.vendor = Vendor::kNvidia;
  if (found.is_gpu() && info.vendor_id == 0x1002) found.vendor = Vendor::kAmd;
  // NVIDIA's slices of one GPU do share theirs.
  if (found.vendor == Vendor::kNvidia || !shares_address(info, listing)) found.pci = info.pci;
  // Other vendors' UUIDs can be the same for two cards of one model.
  if (info.uuid && found.vendor == Vendor::kNvidia) found.uuid = format_uuid(*info.uuid);
  Device& device = merge(devices, found);
  if (found.vendor == Vendor::kAmd && device.hip_uuid.empty())
    device.hip_uuid = hip_uuid_of(info, findings);
  if (!device.opencl || (is_generic(*device.opencl) && !is_generic(info))) {
    device.opencl = info;
    device.opencl_position = position;
  }
}

void add_notes(const DriverReport& findings, Inventory& inventory) {
  std::vector<std::string>& notes = inventory.notes;
  notes.insert(notes.end(), findings.opencl.problems.begin(), findings.opencl.problems.end());
  if (!findings.opencl_problem.empty()) {
    notes.push_back(findings.opencl_problem);
  } else if (findings.opencl.platforms == 0) {
    notes.emplace_back("there is no OpenCL platform: install the OpenCL driver of your GPU");
  }
  const auto any = [&](const auto& test) { return std::ranges::any_of(inventory.devices, test); };
  const bool opencl_has_no_gpu = !any([](const Device& d) { return d.is_gpu() && d.opencl; });
  const bool opencl_lacks_nvidia =
      any([](const Device& d) { return d.vendor == Vendor::kNvidia && d.visible_as && !d.opencl; });
  if (opencl_has_no_gpu || opencl_lacks_nvidia) {
    notes.emplace_back(findings.wsl ? "this is WSL2, which has no OpenCL for NVIDIA GPUs: use cpu"
                                    : "for NVIDIA GPUs, /etc/OpenCL/vendors/nvidia.icd must hold "
                                      "the line libnvidia-opencl.so.1; containers often lack that "
                                      "file, and WSL2 has no such driver");
  }
  if (opencl_has_no_gpu)
    notes.emplace_back(
        "Mesa's Rusticl shows no GPU unless RUSTICL_ENABLE is set, e.g. to radeonsi or iris");
  for (const Device& device : inventory.devices) {
    if (!device.is_gpu() || device.has_identity()) continue;
    notes.push_back(fmt::format(
        "device {} gives neither a UUID nor a PCI address, so only its index can name it",
        device.index));
  }
}

}  // namespace

bool is_generic(const opencl::DeviceInfo& info) {
  return info.platform == "Portable Computing Language" || info.platform == "rusticl" ||
         info.platform == "Clover";
}

bool Device::has_generic_driver() const { return opencl && is_generic(*opencl); }

std::string Device::id() const {
  if (!uuid.empty()) return uuid;
  return pci ? format_pci(*pci) : std::to_string(index);
}

std::optional<size_t> find_by_uuid(const std::vector<Device>& devices, const std::string& prefix) {
  std::string wanted = lower_case(prefix);
  // Older drivers name a slice MIG-<its GPU's UUID>/<instance>/<instance>.
  if (wanted.starts_with("mig-gpu-")) wanted = wanted.substr(4, wanted.find('/') - 4);
  const auto matches = [&](const std::string& uuid) {
    return lower_case(uuid).starts_with(wanted);
  };
  std::optional<size_t> found;
  for (size_t i = 0; i < devices.size(); ++i) {
    if (!matches(devices[i].uuid) && !matches(devices[i].hip_uuid) &&
        std::ranges::none_of(devices[i].mig_uuids, matches))
      continue;
    if (found) return std::nullopt;
    found = i;
  }
  return found;
}

const Device* Inventory::find(const DeviceId& id) const {
  if (!id.index && !id.pci) {
    const std::optional<size_t> found = find_by_uuid(devices, id.text);
    return found ? &devices[*found] : nullptr;
  }
  const auto found = std::ranges::find_if(devices, [&](const Device& device) {
    return id.index ? device.index == *id.index : device.pci == id.pci;
  });
  return found == devices.end() ? nullptr : &*found;
}

Inventory make_inventory(const DriverReport& findings) {
  Inventory inventory;
  std::vector<Device>& devices = inventory.devices;
  for (const NvidiaGpu& gpu : findings.nvml.value_or(std::vector<NvidiaGpu>())) {
    devices.push_back(from_nvidia(gpu));
  }
  int ordinal = 0;
  for (const NvidiaGpu& gpu : findings.cuda.value_or(std::vector<NvidiaGpu>())) {
    Device& device = merge(devices, from_nvidia(gpu));
    device.visible_as = device.visible_as.value_or(ordinal++);
  }
  for (size_t i = 0; i < findings.opencl.devices.size(); ++i) add_opencl(findings, i, devices);

  const auto place = [](const Device& d) { return std::tuple(d.type, d.vendor, !d.pci, d.pci); };
  std::ranges::stable_sort(devices, {}, place);
  for (size_t i = 0; i < devices.size(); ++i) devices[i].index = static_cast<int>(i);
  settle_visibility(findings, inventory);
  add_notes(findings, inventory);
  return inventory;
}

}  // namespace starfeed

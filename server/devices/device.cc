#include "server/devices/device.h"

#include <algorithm>

#include "server/common/text.h"

namespace starfeed {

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
    const std::vector<std::string>& slices = devices[i].mig_uuids;
    if (!matches(devices[i].uuid) && !matches(devices[i].hip_uuid) &&
        std::none_of(slices.begin(), slices.end(), matches))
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
  const auto found = std::find_if(devices.begin(), devices.end(), [&](const Device& device) {
    return id.index ? device.index == *id.index : device.pci == id.pci;
  });
  return found == devices.end() ? nullptr : &*found;
}

}  // namespace starfeed

// Which GPUs the *_VISIBLE_DEVICES variables and Intel's leave to this process. A scheduler's
// allocation is stated in them, so a hidden GPU is never used, whether or not OpenCL shows it.
#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <sstream>

#include "server/common/text.h"
#include "server/devices/inventory.h"

namespace starfeed {
namespace {

// The entries up to the first that is neither an index nor a UUID.
std::vector<DeviceId> entries_of(const std::string& list) {
  std::vector<DeviceId> entries;
  std::istringstream stream(list);
  for (std::string text; std::getline(stream >> std::ws, text, ',');) {
    const std::optional<DeviceId> id = parse_device_id(text.substr(0, text.find(' ')));
    if (!id || id->pci) break;
    entries.push_back(*id);
  }
  return entries;
}

// A driver that obeys the variable shows only the listed GPUs, so "2,3" then means those two.
void renumber_if_filtered(std::vector<DeviceId>& entries, size_t gpus) {
  std::vector<int> indices;
  for (const DeviceId& entry : entries) {
    if (entry.index) indices.push_back(*entry.index);
  }
  if (indices.size() != entries.size() || indices.size() != gpus) return;
  for (DeviceId& entry : entries) {
    entry.index = std::ranges::count_if(indices, [&](int i) { return i < entry.index; });
  }
}

// `gpus` is one vendor's, in the order that the indices count.
void apply(const std::optional<std::string>& list, bool may_be_filtered,
           const std::vector<Device*>& gpus, std::vector<Device>& all) {
  int ordinal = 0;
  if (!list) {
    for (Device* gpu : gpus) gpu->visible_as = ordinal++;
    return;
  }
  std::vector<DeviceId> entries = entries_of(*list);
  if (may_be_filtered) renumber_if_filtered(entries, gpus.size());
  for (const DeviceId& entry : entries) {
    Device* gpu = nullptr;
    if (entry.index) {
      gpu = *entry.index < std::ssize(gpus) ? gpus[*entry.index] : nullptr;
    } else if (const std::optional<size_t> found = find_by_uuid(all, entry.text)) {
      gpu = &all[*found];
    }
    if (gpu == nullptr) return;
    if (!gpu->visible_as) gpu->visible_as = ordinal++;
  }
}

void settle_nvidia(const DriverReport& findings, std::vector<Device*> gpus, Inventory& inventory) {
  // The drivers have listed all of their GPUs, so one without an identity is the twin of one of
  // those. It counts as visible only if it cannot be a hidden one.
  std::vector<Device*> twins;
  if (findings.nvml || findings.cuda) {
    while (!gpus.empty() && !gpus.back()->has_identity()) {
      twins.push_back(gpus.back());
      gpus.pop_back();
    }
  }
  if (!findings.cuda) {
    apply(findings.cuda_visible_devices, !findings.nvml, gpus, inventory.devices);
    const bool mixed =
        std::ranges::any_of(gpus, [&](const Device* gpu) { return gpu->name != gpus[0]->name; });
    if (mixed && !findings.cuda_orders_by_pci) {
      inventory.notes.emplace_back(
          "CUDA could not be asked, and may number these unlike GPUs in another order: set "
          "CUDA_DEVICE_ORDER=PCI_BUS_ID, or give UUIDs");
    }
  }
  int ordinal = static_cast<int>(gpus.size());
  for (Device* twin : twins) {
    if (!findings.cuda_visible_devices) twin->visible_as = ordinal++;
  }

  for (Device* gpu : gpus) gpu->selector = gpu->uuid;
  // Naming the whole GPU would reach beyond a slice of it.
  const std::vector<DeviceId> entries = entries_of(findings.cuda_visible_devices.value_or(""));
  for (Device* gpu : gpus) {
    if (!gpu->visible_as || *gpu->visible_as >= std::ssize(entries)) continue;
    const std::string& entry = entries[*gpu->visible_as].text;
    if (entry.starts_with("MIG-") || gpu->uuid.empty()) gpu->selector = entry;
  }
}

// Those of `gpus` that are visible, in their order, and hidden again for the next variable.
std::vector<Device*> take_visible(std::vector<Device*> gpus) {
  std::erase_if(gpus, [](const Device* gpu) { return !gpu->visible_as; });
  std::ranges::sort(gpus, {}, &Device::visible_as);
  for (Device* gpu : gpus) gpu->visible_as.reset();
  return gpus;
}

// HIP counts as AMD's own OpenCL does, which need not be by PCI address. Mesa's drivers list the
// same cards again, and obey no variable.
void settle_amd(const DriverReport& findings, const std::optional<std::string>& hip,
                std::vector<Device*> gpus, Inventory& inventory) {
  if (gpus.empty()) return;
  const auto rank = [](const Device* gpu) {
    return std::tuple(gpu->has_generic_driver(), !gpu->has_identity(), gpu->opencl_position);
  };
  const Device& best = **std::ranges::min_element(gpus, {}, rank);
  std::ranges::sort(gpus, {}, &Device::opencl_position);
  const auto extras = std::stable_partition(gpus.begin(), gpus.end(), [&](const Device* gpu) {
    return best.has_generic_driver() ? gpu->opencl->platform_index == best.opencl->platform_index
                                     : !gpu->has_generic_driver();
  });
  std::vector<Device*> counted(gpus.begin(), extras);
  // AMD's OpenCL has already applied this variable, and GPU_DEVICE_ORDINAL, which HIP ignores.
  const auto rocr = best.has_generic_driver() ? findings.rocr_visible_devices : std::nullopt;
  apply(rocr, false, counted, inventory.devices);
  counted = take_visible(counted);
  apply(hip, false, counted, inventory.devices);
  int ordinal = 0;
  for (Device* gpu : counted) gpu->selector = std::to_string(ordinal++);
  for (Device* extra : std::span(extras, gpus.end())) {
    if (!hip && !findings.rocr_visible_devices) extra->visible_as = ordinal++;
  }

  for (const auto& list : {rocr, hip}) {
    const std::vector<DeviceId> entries = entries_of(list.value_or(""));
    if (entries.empty() || entries[0].index || find_by_uuid(inventory.devices, entries[0].text))
      continue;
    bool is_unknown = false;
    for (Device* gpu : gpus) is_unknown |= gpu->may_be_first = gpu->hip_uuid.empty();
    if (!is_unknown) continue;
    inventory.notes.push_back(fmt::format(
        "no driver tells which AMD GPU is {}, so each counts as training: select it by its index, "
        "or set training_devices",
        entries[0].text));
  }
}

// As in "level_zero:0,1;!level_zero:1". Nothing if it counts GPUs as only its OpenCL back end does,
// among CPUs.
std::optional<bool> oneapi_selects(const std::string& selector, int ordinal) {
  bool has_choice = false;
  bool is_chosen = false;
  std::istringstream terms(lower_case(selector));
  for (std::string term; std::getline(terms >> std::ws, term, ';');) {
    const bool discards = term.starts_with('!');
    has_choice = has_choice || !discards;
    std::istringstream parts(term.substr(discards ? 1 : 0));
    std::string backend;
    std::getline(parts, backend, ':');
    if (backend != "*" && !backend.ends_with("level_zero") && (backend != "opencl" || discards))
      continue;
    for (std::string device; std::getline(parts >> std::ws, device, ',');) {
      device = device.substr(0, device.find('.'));  // A tile stands for its card.
      const std::optional<int> number = parse_number<int>(device);
      if (number && backend == "opencl") return std::nullopt;
      if (device != "*" && device != "gpu" && number != ordinal) continue;
      if (discards) return false;
      is_chosen = true;
    }
  }
  return is_chosen || !has_choice;
}

// Returns how many are visible.
int settle_intel(const DriverReport& findings, std::vector<Device*> gpus, Inventory& inventory) {
  // The frameworks put a card before the processor's own GPU, which is always on bus 0.
  std::stable_partition(gpus.begin(), gpus.end(),
                        [](const Device* gpu) { return gpu->pci && (*gpu->pci)[1] != 0; });
  std::optional<std::string> cards;
  std::istringstream mask(findings.ze_affinity_mask.value_or(""));
  std::vector<std::string> seen;
  for (std::string entry; std::getline(mask >> std::ws, entry, ',');) {
    entry = entry.substr(0, entry.find('.'));
    if (entry == "default" || std::ranges::count(seen, entry) > 0) continue;
    seen.push_back(entry);
    cards = cards.value_or("") + entry + ",";
  }
  apply(cards, true, gpus, inventory.devices);  // Intel's own OpenCL obeys the mask.
  // Unlike CUDA's variable, neither of these changes the order.
  std::erase_if(gpus, [](Device* gpu) { return !std::exchange(gpu->visible_as, std::nullopt); });
  int visible = 0;
  for (int i = 0; i < std::ssize(gpus); ++i) {
    const auto selected = oneapi_selects(findings.oneapi_device_selector.value_or(""), i);
    gpus[i]->may_be_first = !selected.has_value();
    if (selected.value_or(true)) gpus[i]->visible_as = visible++;
  }
  return visible;
}

}  // namespace

void settle_visibility(const DriverReport& findings, Inventory& inventory) {
  std::vector<Device*> nvidia;
  std::vector<Device*> amd;
  std::vector<Device*> intel;
  std::vector<Device*> others;
  for (Device& device : inventory.devices) {
    (device.vendor == Vendor::kNvidia ? nvidia
     : device.vendor == Vendor::kAmd  ? amd
     : device.is_intel_gpu()          ? intel
                                      : others)
        .push_back(&device);
  }
  settle_nvidia(findings, nvidia, inventory);
  // HIP also obeys CUDA's variable, which on a host with both vendors is meant for NVIDIA's.
  const bool follows_cuda = !findings.hip_visible_devices && nvidia.empty();
  settle_amd(findings, follows_cuda ? findings.cuda_visible_devices : findings.hip_visible_devices,
             amd, inventory);
  int ordinal = settle_intel(findings, intel, inventory);
  for (Device* device : others) device->visible_as = ordinal++;
}

}  // namespace starfeed

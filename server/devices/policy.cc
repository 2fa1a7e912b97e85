#include "server/devices/policy.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/common/errors.h"

namespace starfeed {
namespace {

using Kind = DeviceSpec::Kind;

std::string list_devices(const Inventory& inventory, const Devices& training,
                         const DeviceConfig& config) {
  std::vector<std::string> lines;
  for (const Device& device : inventory.devices) {
    const std::optional<std::string> why = obstacle(device, training, config);
    lines.push_back(fmt::format("[{}] {} ({})", device.index, device.name,
                                why.value_or(device.is_gpu() ? "free" : "not a GPU")));
  }
  return lines.empty() ? "no device" : fmt::format("{}", fmt::join(lines, ", "));
}

[[noreturn]] void refuse(std::string_view reason, const Inventory& inventory,
                         const Devices& training, const DeviceConfig& config) {
  std::vector<std::string> remedies = inventory.notes;
  const auto is_hidden_gpu = [](const Device& d) { return d.is_gpu() && !d.visible_as; };
  if (std::ranges::any_of(inventory.devices, is_hidden_gpu)) {
    remedies.emplace_back(
        "a hidden GPU may be another job's: if it is yours, add it to CUDA_VISIBLE_DEVICES, and "
        "confine the trainer with starfeed.pin_training_device instead");
  }
  if (!training.empty() && !config.share_training_device) {
    remedies.emplace_back(
        "to use the training GPU too, set share_training_device: true, or training_devices: [] if "
        "nothing trains on this host");
  }
  if (config.spec.kind == Kind::kOpenclCpu) {
    remedies.emplace_back("PoCL (pocl-opencl-icd) runs OpenCL on the CPU");
  }
  remedies.emplace_back("or set data_gen_device: cpu");
  throw DeviceError("{}data_gen_device is {}, but {}. Found: {}. Remedies: {}.", config.spec.place,
                    config.spec.text, reason, list_devices(inventory, training, config),
                    fmt::join(remedies, "; "));
}

}  // namespace

Devices training_devices(const Inventory& inventory, const DeviceConfig& config) {
  Devices training;
  if (!config.training) {
    const auto first = std::ranges::find_if(
        inventory.devices, [](const Device& d) { return d.is_gpu() && d.visible_as == 0; });
    if (first != inventory.devices.end()) training.push_back(&*first);
    for (const Device& device : inventory.devices) {
      if (device.may_be_first && &device != std::to_address(first)) training.push_back(&device);
    }
    return training;
  }
  for (const DeviceId& id : *config.training) {
    const Device* device = inventory.find(id);
    if (device == nullptr || !device->is_gpu()) {
      throw DeviceError(
          "training_devices lists {}, which is not one GPU of this host: use an index, UUID or PCI "
          "address from `starfeed devices`, or [] if the trainer's GPU is not visible here. "
          "Found: {}.",
          id.text, list_devices(inventory, {}, config));
    }
    training.push_back(device);
  }
  return training;
}

bool may_be_training(const Device& device, const Devices& training) {
  return std::ranges::any_of(training, [&](const Device* other) {
    const bool one_platform = device.opencl && other->opencl &&
                              device.opencl->platform_index == other->opencl->platform_index;
    const bool distinct = one_platform || (!device.uuid.empty() && !other->uuid.empty()) ||
                          (device.pci && other->pci);
    return other == &device || (device.is_gpu() && device.vendor == other->vendor && !distinct);
  });
}

std::optional<std::string> obstacle(const Device& device, const Devices& training,
                                    const DeviceConfig& config) {
  if (!device.visible_as) {
    if (device.is_intel_gpu()) return "hidden by ONEAPI_DEVICE_SELECTOR or ZE_AFFINITY_MASK";
    return fmt::format("hidden by {}_VISIBLE_DEVICES",
                       device.vendor == Vendor::kAmd ? "HIP" : "CUDA");
  }
  if (!device.opencl) return "without an OpenCL driver";
  if (config.share_training_device || !may_be_training(device, training)) return std::nullopt;
  const bool known = std::ranges::count(training, &device) > 0;
  return known ? "reserved for training" : "of unknown identity, and may be the training GPU";
}

const Device& choose_device(const Inventory& inventory, const DeviceConfig& config) {
  const Devices training = training_devices(inventory, config);
  const DeviceSpec& spec = config.spec;
  if (spec.kind == Kind::kNamed) {
    const Device* device = inventory.find(spec.id);
    if (device == nullptr)
      refuse("that is not one device of this host", inventory, training, config);
    if (const auto why = obstacle(*device, training, config)) {
      refuse("that device is " + *why, inventory, training, config);
    }
    return *device;
  }

  const Device::Type type = spec.kind == Kind::kFreeGpu ? Device::Type::kGpu : Device::Type::kCpu;
  Devices usable;
  for (const Device& device : inventory.devices) {
    if (device.type == type && !obstacle(device, training, config)) usable.push_back(&device);
  }
  if (usable.empty()) {
    refuse(type == Device::Type::kGpu ? "no GPU is free for it" : "OpenCL has no CPU device",
           inventory, training, config);
  }
  // Trainers take GPUs from the first on, so the last is the likeliest to stay free.
  const auto rank = [&](const Device* d) {
    return std::tuple(may_be_training(*d, training), d->vendor, d->is_gpu() ? -*d->visible_as : 0);
  };
  return *std::ranges::min(usable, {}, rank);
}

std::optional<std::string> conflict_with_client(const Inventory& inventory, const Device& device,
                                                const DeviceConfig& config,
                                                std::span<const std::string> client_ids) {
  Devices training;
  for (const std::string& text : client_ids) {
    // A GPU that this daemon does not know is another container's, and no concern of it.
    const std::optional<DeviceId> id = parse_device_id(text);
    if (const Device* found = id ? inventory.find(*id) : nullptr) training.push_back(found);
  }
  if (config.share_training_device || !may_be_training(device, training)) return std::nullopt;
  return fmt::format(
      "this client trains on the GPU that the daemon makes batches on ({}, {}): move the trainer "
      "with starfeed.pin_training_device, say where it trains with training_devices=, or give the "
      "daemon another data_gen_device or share_training_device: true.",
      device.name, device.id());
}

}  // namespace starfeed

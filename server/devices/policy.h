// Which device may make batches: pure functions of an inventory.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/devices/inventory.h"

namespace starfeed {

using Devices = std::vector<const Device*>;

// The GPUs to stay off: those listed, or for auto the first visible one. Throws DeviceError.
Devices training_devices(const Inventory& inventory, const DeviceConfig& config);

// Whether `device` is one of `training`, or cannot be told from one.
bool may_be_training(const Device& device, const Devices& training);

// Why the device may not make batches, or nothing.
std::optional<std::string> obstacle(const Device& device, const Devices& training,
                                    const DeviceConfig& config);

// The OpenCL device for config.spec, which is not `cpu`. Never another kind of device than was
// asked for. Throws a DeviceError that lists what was found and what to do.
const Device& choose_device(const Inventory& inventory, const DeviceConfig& config);

// Why a client that trains on these GPUs may not use a daemon on `device`, or nothing.
std::optional<std::string> conflict_with_client(const Inventory& inventory, const Device& device,
                                                const DeviceConfig& config,
                                                std::span<const std::string> client_ids);

}  // namespace starfeed

// The keys that choose the device that makes batches.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/config/config_node.h"

namespace starfeed {

using PciAddress = std::array<uint32_t, 4>;  // Domain, bus, device, function.

// "[domain:]bus:device.function", in hexadecimal of any width and case.
std::optional<PciAddress> parse_pci(std::string_view text);
std::string format_pci(const PciAddress& address);

// An index of `starfeed devices`, a PCI address, or else a UUID or the start of one.
struct DeviceId {
  std::string text;
  std::optional<int> index;
  std::optional<PciAddress> pci;
};

std::optional<DeviceId> parse_device_id(const std::string& text);

struct DeviceSpec {
  enum class Kind { kCpu, kFreeGpu, kOpenclCpu, kNamed };

  Kind kind = Kind::kCpu;
  DeviceId id;  // If kNamed.
  std::string text = "cpu";
  std::string place;  // "config.yaml:1: ", or nothing.
};

struct DeviceConfig {
  DeviceSpec spec;
  std::optional<std::vector<DeviceId>> training;  // Absent for auto.
  bool share_training_device = false;
  static constexpr uint64_t kUsualMemory = uint64_t{1} << 30;
  std::optional<uint64_t> memory_bytes;
  double timeout_seconds = 60;
  std::filesystem::path cache_dir = default_cache_dir();

  static std::filesystem::path default_cache_dir();
};

// Each throws ConfigError.
DeviceSpec read_device_spec(const ConfigNode& value);
DeviceSpec parse_device_spec(const std::string& text);
std::optional<std::vector<DeviceId>> read_training_devices(const ConfigNode& value);

const Schema<DeviceConfig>& device_schema();

}  // namespace starfeed

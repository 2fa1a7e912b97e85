#include "server/config/device_config.h"

#include <fmt/core.h>

#include <cstdlib>

#include "server/common/text.h"
#include "server/config/data_config.h"
#include "server/config/schema.h"

namespace starfeed {

std::optional<PciAddress> parse_pci(std::string_view text) {
  PciAddress address{};
  for (int part = 3; part >= 0; --part) {
    const size_t split = part == 0 ? std::string::npos : text.rfind(part == 3 ? '.' : ':');
    const auto number = parse_number<uint32_t>(text.substr(split + 1), 16);
    if (!number || (split == std::string::npos && part > 1)) return std::nullopt;
    address[part] = *number;
    if (split == std::string::npos) break;
    text = text.substr(0, split);
  }
  return address;
}

std::string format_pci(const PciAddress& address) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", address[0], address[1], address[2], address[3]);
}

std::optional<DeviceId> parse_device_id(const std::string& text) {
  DeviceId id{text, std::nullopt, parse_pci(text)};
  if (const auto index = parse_number<uint32_t>(text); index && *index < 1 << 16) {
    id.index = static_cast<int>(*index);
  }
  const std::string lower = lower_case(text);
  const bool uuid = text.size() > 4 && (lower.starts_with("gpu-") || lower.starts_with("mig-"));
  if (!id.index && !id.pci && !uuid) return std::nullopt;
  return id;
}

std::filesystem::path DeviceConfig::default_cache_dir() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return std::filesystem::path(cache) / "starfeed";
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home == nullptr ? "/" : home) / ".cache/starfeed";
}

DeviceSpec read_device_spec(const ConfigNode& value) {
  using Kind = DeviceSpec::Kind;
  const std::string& text = value.scalar;
  if (value.is_word("cpu")) return {Kind::kCpu, {}, text, value.prefix()};
  if (value.is_word("opencl")) return {Kind::kFreeGpu, {}, text, value.prefix()};
  if (value.is_word("opencl:cpu")) return {Kind::kOpenclCpu, {}, text, value.prefix()};
  if (text.starts_with("opencl:")) {
    if (const auto id = parse_device_id(text.substr(7))) {
      return {Kind::kNamed, *id, text, value.prefix()};
    }
  }
  value.refuse_value(
      "cpu, opencl (a GPU that is not training), opencl:cpu, or opencl: with an index, UUID or PCI "
      "address from `starfeed devices`");
}

DeviceSpec parse_device_spec(const std::string& text) {
  ConfigNode value;
  value.kind = ConfigNode::Kind::kScalar;
  value.path = "the device";
  value.scalar = text;
  return read_device_spec(value);
}

std::optional<std::vector<DeviceId>> read_training_devices(const ConfigNode& value) {
  if (value.is_word("auto")) return std::nullopt;
  std::vector<DeviceId> ids;
  for (const ConfigNode& item : value.list(0, 1024, "auto, or a list such as [0] or []")) {
    const std::optional<DeviceId> id = parse_device_id(item.scalar);
    if (!id) item.refuse_value("an index, UUID or PCI address from `starfeed devices`");
    ids.push_back(*id);
  }
  return ids;
}

const Schema<DeviceConfig>& device_schema() {
  using namespace json_schemas;
  using C = DeviceConfig;
  using S = const ConfigNode&;
  static constexpr std::string_view kUsual[] = {"cpu", "opencl", "opencl:cpu"};
  static const Schema<C> kSchema{
      {{"data_gen_device",
        "The device that makes batches: `cpu`, `opencl` (a GPU that is not training) or "
        "`opencl:ID`",
        with_default(
            either({Words{kUsual}.json_schema(), {{"type", "string"}, {"pattern", "^opencl:."}}}),
            "cpu"),
        [](S v, C& c) { c.spec = read_device_spec(v); }},
       {"training_devices",
        "The GPUs to stay off: the first visible one, or a list of indices, UUIDs or PCI addresses",
        with_default(
            either({word("auto"), list(either({Natural::json_schema(), text()}), 0, 1024)}),
            "auto"),
        [](S v, C& c) { c.training = read_training_devices(v); }},
       {"share_training_device", "Allows batches on a training GPU", Boolean(),
        &C::share_training_device},
       {"device_memory",
        "The most that the daemon's buffers take on an OpenCL device. If it is not set, a patch "
        "that needs more gets more.",
        with_default(Size::json_schema(), Size::write(C::kUsualMemory)),
        [](S v, C& c) { c.memory_bytes = Size().read(v); }},
       {"device_timeout", "The seconds after which an OpenCL launch counts as hung",
        Number{1, 86400}, &C::timeout_seconds},
       {"cache_dir",
        "The folder for data that is shared, fetched or beyond `memory_limit`, and for compiled "
        "OpenCL programs. You may delete it. The default follows `XDG_CACHE_HOME`.",
        with_default(text(), "~/.cache/starfeed"),
        [](S v, C& c) { c.cache_dir = std::filesystem::absolute(read_local_path(v)); }}}};
  return kSchema;
}

}  // namespace starfeed

#include "server/devices/data_device.h"

#include <spdlog/spdlog.h>

#include "kernels/base/simd.h"
#include "kernels/cpu/cpu_backend.h"
#include "server/common/text.h"

namespace starfeed {

DataDevice::DataDevice(const DeviceConfig& config)
    : DataDevice(config, config.spec.kind == DeviceSpec::Kind::kCpu ? Inventory()
                                                                    : make_inventory(discover())) {}

DataDevice::DataDevice(DeviceConfig config, Inventory inventory)
    : config_(std::move(config)), inventory_(std::move(inventory)) {
  if (config_.spec.kind != DeviceSpec::Kind::kCpu)
    index_ = choose_device(inventory_, config_).index;
}

std::string DataDevice::name() const {
  return is_opencl() ? fmt::format("opencl:{}", *index_) : "cpu";
}

std::string DataDevice::description(int threads) const {
  if (!is_opencl()) {
    return fmt::format("cpu ({}, {})", current_instruction_set(), count_of(threads, "thread"));
  }
  const std::string detail =
      !is_gpu() ? "not a GPU" : (device().has_identity() ? device().id() : "identity unknown");
  return printable(fmt::format("{} ({}, {})", name(), device().name, detail));
}

std::unique_ptr<Backend> DataDevice::open(ThreadPool& pool) const {
  if (!is_opencl()) return cpu::make_backend(pool);
  const opencl::Options options{
      config_.memory_bytes.value_or(DeviceConfig::kUsualMemory), !config_.memory_bytes,
      std::chrono::duration<double>(config_.timeout_seconds), config_.cache_dir / "opencl",
      [](const std::string& message) { spdlog::warn("{}", printable(message)); }};
  return opencl_module().make_backend(*device().opencl, options, pool);
}

std::optional<std::string> DataDevice::conflict(std::span<const std::string> client_ids) const {
  return is_gpu() ? conflict_with_client(inventory_, device(), config_, client_ids) : std::nullopt;
}

}  // namespace starfeed

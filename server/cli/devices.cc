#include <nlohmann/json.hpp>

#include "kernels/base/simd.h"
#include "server/cli/commands.h"
#include "server/cli/table.h"
#include "server/common/resource_limits.h"
#include "server/config/config.h"
#include "server/devices/data_device.h"
#include "server/self_test/conformance.h"

namespace starfeed {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(printable(text)); }

bool is_among(const Device& device, const Devices& devices) {
  return std::find(devices.begin(), devices.end(), &device) != devices.end();
}

void print_json(const Inventory& inventory, const Devices& training, const DeviceConfig& config) {
  constexpr const char* kVendors[] = {"nvidia", "amd", "other"};
  constexpr const char* kTypes[] = {"gpu", "cpu", "accelerator"};
  Json report{{"cpu",
               {{"simd", current_instruction_set()},
                {"threads", usable_cpus()},
                {"memory_bytes", static_cast<uint64_t>(usable_memory_bytes())}}},
              {"devices", Json::array()},
              {"training", Json::array()},
              {"notes", Json::array()}};
  for (const Device* device : training) report["training"].push_back(device->index);
  for (const Device& device : inventory.devices) {
    report["devices"].push_back(
        {{"index", device.index},
         {"id", device.id()},
         {"name", printable(device.name)},
         {"type", kTypes[static_cast<int>(device.type)]},
         {"vendor", kVendors[static_cast<int>(device.vendor)]},
         {"memory_bytes", device.memory_bytes},
         {"uuid", or_null(device.uuid)},
         {"pci", or_null(device.pci ? format_pci(*device.pci) : "")},
         {"opencl_platform", or_null(device.opencl ? device.opencl->platform : "")},
         {"visible", device.visible_as.has_value()},
         {"ordinal", device.is_gpu() ? or_null(device.visible_as) : Json()},
         {"selector", or_null(device.selector)},
         {"training", is_among(device, training)},
         {"obstacle", or_null(obstacle(device, training, config))}});
  }
  for (const std::string& note : inventory.notes) report["notes"].push_back(printable(note));
  fmt::print("{}\n", report.dump(2));
}

std::string visibility_of(const Device& device) {
  if (!device.is_gpu()) return "-";
  if (!device.visible_as) return "no";
  if (device.vendor == Vendor::kOther) return "yes";
  return fmt::format("{}:{}", device.vendor == Vendor::kAmd ? "hip" : "cuda", *device.visible_as);
}

void print_text(const Inventory& inventory, const Devices& training, const DeviceConfig& config) {
  std::vector<Row> rows{
      {"DEVICE", "NAME", "MEMORY", "OPENCL", "VISIBLE", "FOR BATCHES", "PCI", "UUID"},
      {"cpu",
       fmt::format("CPU ({}, {})", current_instruction_set(), count_of(usable_cpus(), "thread")),
       format_bytes(usable_memory_bytes()), "-", "-", "free", "-", "-"}};
  for (const Device& device : inventory.devices) {
    const std::string free = is_among(device, training)
                                 ? "shared with training"
                                 : (device.is_gpu() ? "free" : "free, not a GPU");
    rows.push_back({fmt::format("opencl:{}", device.index), device.name,
                    format_bytes(static_cast<double>(device.memory_bytes)),
                    device.opencl ? device.opencl->platform : "-", visibility_of(device),
                    obstacle(device, training, config).value_or(free),
                    device.pci ? format_pci(*device.pci) : "-",
                    device.uuid.empty() ? "-" : device.uuid});
  }
  print_table(rows);
  for (const std::string& note : inventory.notes) fmt::print("note: {}\n", printable(note));
}

void require(const DeviceConfig& config, bool json) {
  const DataDevice device(config);
  ThreadPool pool(usable_cpus());
  Json report{{"device", device.name()},
              {"description", device.description(pool.size())},
              {"passed", Json::array()}};
  run_conformance_suite(device, pool, [&](std::string_view name, const Deviation& deviation) {
    report["passed"].push_back(
        {{"case", name}, {"image_deviation", deviation.image}, {"prob_deviation", deviation.prob}});
    if (json) return;
    fmt::print("ok  {:<40} image within {:.0e}, prob within {:.0e}\n", name, deviation.image,
               deviation.prob);
  });
  fmt::print("{}\n", json ? report.dump(2) : device.description(pool.size()) + " works.");
}

}  // namespace

void devices(const DevicesOptions& options) {
  DeviceConfig config = load_device_config(options.config, options.assignments);
  if (options.require) {
    config.spec = parse_device_spec(*options.require);
    return require(config, options.json);
  }
  const Inventory inventory = make_inventory(discover());
  const Devices training = training_devices(inventory, config);
  options.json ? print_json(inventory, training, config) : print_text(inventory, training, config);
}

}  // namespace starfeed

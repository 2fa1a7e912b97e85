#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "server/cli/commands.h"
#include "server/cli/table.h"
#include "server/common/errors.h"
#include "server/dataset/load_dataset.h"
#include "server/self_test/benchmark.h"
#include "server/self_test/generated_data.h"

namespace starfeed {
namespace {

struct Result {
  const DataDevice* device;
  std::string description;
  Measurement measured;
};

// The settings of the workloads in docs/performance.md. The data's keys are never used.
std::vector<std::string> generated_settings(bool volumes) {
  std::vector<std::string> settings{"data={images: none, masks: none}"};
  if (volumes) {
    settings.insert(settings.end(), {"patch_size=[48, 96, 96]", "grid=[1, 2, 2]", "batch_size=2",
                                     "anisotropy=[2, 1, 1]", "augment=[flip_rot90, intensity]"});
  } else {
    settings.insert(settings.end(), {"patch_size=[256, 256]", "grid=[2, 2]",
                                     "augment=[flip_rot90, intensity, noise]"});
  }
  return settings;
}

Dataset generated_data(int dimensions) {
  if (dimensions == 2) return generate_dataset({.images = 16});
  return generate_dataset(
      {.shape = {100, 128, 128}, .images = 2, .objects = 90, .radius = {7, 14, 14}});
}

// The CPU, then the devices that were named, or else all that the config allows.
std::vector<DataDevice> choose_devices(const BenchOptions& options, DeviceConfig config) {
  std::vector<DeviceSpec> specs;
  specs.reserve(options.devices.size());
  for (const std::string& text : options.devices) specs.push_back(parse_device_spec(text));
  const bool only_cpu =
      !specs.empty() && std::all_of(specs.begin(), specs.end(),
                                    [](const auto& s) { return s.kind == DeviceSpec::Kind::kCpu; });
  const Inventory inventory = only_cpu ? Inventory() : make_inventory(discover());
  if (specs.empty()) {
    specs.push_back(config.spec);
    const Devices training = training_devices(inventory, config);
    for (const Device& device : inventory.devices) {
      if (const auto why = obstacle(device, training, config)) {
        spdlog::info("leaving out {}, which is {}", printable(device.name), *why);
      } else {
        specs.push_back(parse_device_spec(fmt::format("opencl:{}", device.index)));
      }
    }
  }
  specs.insert(specs.begin(), DeviceSpec());
  std::vector<DataDevice> devices;
  for (const DeviceSpec& spec : specs) {
    config.spec = spec;
    DataDevice device(config, inventory);
    const auto same = [&](const DataDevice& other) { return other.name() == device.name(); };
    if (std::none_of(devices.begin(), devices.end(), same)) devices.push_back(std::move(device));
  }
  return devices;
}

std::string verdict(std::vector<Result> results) {
  if (results.size() == 1)
    return "Only cpu was measured: `starfeed devices` shows what else there is.";
  std::sort(results.begin(), results.end(), [](const Result& a, const Result& b) {
    return a.measured.patches_per_second > b.measured.patches_per_second;
  });
  return fmt::format(
      "For this config, {} is faster: {:.2f} times the rate of {}.", results[0].device->name(),
      results[0].measured.patches_per_second / results[1].measured.patches_per_second,
      results[1].device->name());
}

void print_json(const std::vector<Result>& results) {
  using Json = nlohmann::ordered_json;
  Json report{{"devices", Json::array()}, {"verdict", verdict(results)}};
  for (const auto& [device, description, measured] : results) {
    Json stages;
    for (size_t i = 0; i < kStageCount; ++i) stages[kStageNames[i]] = measured.stages[i];
    stages["expansion"] = measured.expansion;
    report["devices"].push_back({{"device", device->name()},
                                 {"description", description},
                                 {"is_gpu", device->is_gpu()},
                                 {"warm_up_seconds", measured.warm_up_seconds},
                                 {"seconds_per_patch", stages},
                                 {"patches_per_second", measured.patches_per_second},
                                 {"image_deviation", measured.deviation.image},
                                 {"prob_deviation", measured.deviation.prob}});
  }
  fmt::print("{}\n", report.dump(2));
}

void print_text(const std::vector<Result>& results) {
  std::vector<Row> rows;
  const auto add_row = [&](std::string_view title, const auto& cell) {
    Row& row = rows.emplace_back(Row{std::string(title)});
    for (const Result& result : results) row.push_back(cell(result));
  };
  const auto milliseconds = [](double seconds) {
    return seconds == 0 ? "-" : fmt::format("{:.3f}", seconds * 1e3);
  };
  add_row("ms per patch", [](const Result& r) { return r.device->name(); });
  for (size_t i = 0; i < kStageCount; ++i) {
    add_row(fmt::format("  {}", kStageNames[i]),
            [&](const Result& r) { return milliseconds(r.measured.stages[i]); });
  }
  add_row("  expansion (host)",
          [&](const Result& r) { return milliseconds(r.measured.expansion); });
  add_row("warm-up, s",
          [](const Result& r) { return fmt::format("{:.2f}", r.measured.warm_up_seconds); });
  add_row("against the CPU", [](const Result& r) {
    const Deviation& off = r.measured.deviation;
    return r.device->is_opencl() ? fmt::format("ok ({:.0e})", std::max(off.image, off.prob)) : "-";
  });
  add_row("patches/s",
          [](const Result& r) { return fmt::format("{:.1f}", r.measured.patches_per_second); });
  for (const Result& result : results) fmt::print("{}\n", result.description);
  fmt::print("\n");
  print_table(rows);
  fmt::print(
      "\nStages are one CPU thread's time, or the device's. The rate uses all threads.\n{}\n",
      verdict(results));
}

}  // namespace

void bench(const BenchOptions& options) {
  std::vector<std::string> assignments;
  if (options.generated) assignments = generated_settings(options.generated == "3d");
  assignments.insert(assignments.end(), options.assignments.begin(), options.assignments.end());
  const Config config = load_config(options.config, assignments);
  const std::vector<DataDevice> devices = choose_devices(options, config.device);

  ThreadPool pool(config.thread_count());
  const Dataset data =
      options.generated ? generated_data(config.dimensions) : load_dataset(config, pool);
  const Recipe recipe = stream_recipe(config, "", data.facts);
  std::vector<Result> results;
  std::vector<std::string> failed;
  for (const DataDevice& device : devices) {
    const std::string description = device.description(pool.size());
    spdlog::info("measuring {}", description);
    try {
      results.push_back(
          {&device, description, measure(device, data, recipe, pool, options.seconds)});
    } catch (const std::exception& exception) {
      if (!device.is_opencl()) throw;
      spdlog::error("{}", as_error(exception).what());
      failed.push_back(device.name());
    }
  }
  options.json ? print_json(results) : print_text(results);
  if (!failed.empty()) {
    throw DeviceError("{} could not be measured: see above.", fmt::join(failed, " and "));
  }
}

}  // namespace starfeed

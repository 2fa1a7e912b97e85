// The whole config: the daemon's own keys, `data` and the recipe.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>

#include "server/config/data_config.h"
#include "server/config/device_config.h"
#include "server/config/recipe_keys.h"
#include "server/config/service_config.h"
#include "server/storage/options.h"

namespace starfeed {

struct Config {
  DeviceConfig device;
  ServiceConfig service;
  StorageOptions storage;
  int threads = 0;  // 0 stands for auto.
  uint64_t memory_limit = uint64_t{4} << 30;
  std::optional<bool> shares_data;  // Nothing stands for auto.
  DataConfig data;
  bool has_files = true;  // Or else it has no `data`, and all samples are generated.
  int dimensions = 2;
  // As it was written: a recipe is read from it for each stream, once the data is known.
  ConfigNode settings;

  int thread_count() const;
  // Those that need no file.
  DataFacts declared_facts() const;
};

// Those about where a daemon listens, and to whom. Returns one that was in use, if any was.
std::optional<std::string_view> remove_serving_keys(ConfigNode& settings);

// Without the recipe, and so without `dimensions` and `settings`.
Config read_daemon_keys(const ConfigNode& settings);
Config read_config(ConfigNode settings);

// Each assignment is "key=value", with a dotted key and a YAML value, and wins over the file.
void apply_assignments(std::span<const std::string> assignments, ConfigNode& settings);
ConfigNode load_settings(const std::optional<std::filesystem::path>& file,
                         std::span<const std::string> assignments);
Config load_config(const std::optional<std::filesystem::path>& file,
                   std::span<const std::string> assignments);

// The same for the keys about devices alone, so nothing is required.
DeviceConfig load_device_config(const std::optional<std::filesystem::path>& file,
                                std::span<const std::string> assignments);

// For a command that reads data without a config. It takes the keys about storage from these.
void use_storage_keys(std::span<const std::string> assignments);

// The config's recipe with a client's overrides, which are a YAML or JSON map, or empty. It is
// within the config's limits.
Recipe stream_recipe(const Config& config, const std::string& overrides, const DataFacts& facts);

// As it was written, but with absolute paths, and without the keys about serving.
nlohmann::ordered_json config_as_json(const Config& config);

// For editors. It knows the keys and their forms, but not how they must fit one another.
std::string config_json_schema();

}  // namespace starfeed

#include "server/config/config.h"

#include <algorithm>

#include "server/common/errors.h"
#include "server/common/machine.h"
#include "server/config/schema.h"

namespace starfeed {
namespace {

using S = const Setting&;

void read_cache_dir(S value, Config& config) {
  const FilePattern folder = read_file_pattern(value);
  config.device.cache_dir = std::filesystem::absolute(folder.path());
}

// StarDist's own key.
void refuse_use_gpu(S map) {
  for (S entry : map.children) {
    if (entry.name != "use_gpu") continue;
    entry.refuse(
        "is not a key here. In StarDist it only moves the data generator to OpenCL, never the "
        "training. Remove it: data_gen_device (cpu or opencl) says where batches are made, and "
        "your framework or starfeed.pin_training_device says where the network trains");
  }
}

void read_threads(S value, Config& config) {
  if (!value.is_word("auto")) config.threads = static_cast<int>(value.integer(1, 1024));
}

void read_memory_limit(S value, Config& config) {
  config.memory_limit = value.bytes();
  if (config.memory_limit < 1 << 20) value.refuse_value("at least 1MiB");
}

const Schema<Config>& daemon_schema() {
  static const Schema<Config> kSchema{
      {{"data", [](S v, Config& c) { c.data = read_data_config(v); }},
       {"data_gen_device", [](S v, Config& c) { c.device.spec = read_device_spec(v); }},
       {"training_devices", [](S v, Config& c) { c.device.training = read_training_devices(v); }},
       {"share_training_device",
        [](S v, Config& c) { c.device.share_training_device = v.boolean(); }},
       {"device_memory", [](S v, Config& c) { c.device.memory_bytes = v.bytes(); }},
       {"device_timeout", [](S v, Config& c) { c.device.timeout_seconds = v.number(1, 86400); }},
       {"cache_dir", read_cache_dir},
       {"listen", [](S v, Config& c) { c.service.listen = read_listen_address(v); }},
       {"metrics", [](S v, Config& c) { c.service.metrics = read_metrics_address(v); }},
       {"tls", [](S v, Config& c) { c.service.tls = read_tls(v); }},
       {"token_file", [](S v, Config& c) { c.service.token_file = read_file_pattern(v).path(); }},
       {"insecure", [](S v, Config& c) { c.service.insecure = v.boolean(); }},
       {"limits", [](S v, Config& c) { c.service.limits = read_limits(v); }},
       {"drain_timeout", [](S v, Config& c) { c.service.drain_seconds = v.number(0, 86400); }},
       {"client_timeout",
        [](S v, Config& c) { c.service.client_timeout_seconds = v.number(1, 1e6); }},
       {"threads", read_threads},
       {"memory_limit", read_memory_limit}}};
  return kSchema;
}

std::vector<std::string_view> joined(std::vector<std::string_view> first,
                                     std::span<const std::string_view> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// `rays` and `n_rays` say the same thing, so a later layer's replaces either.
void override_keys(Setting& map, std::span<const Setting> entries) {
  const auto meaning = [](S entry) { return entry.path == "rays" ? "n_rays" : entry.name; };
  for (S entry : entries) {
    std::erase_if(map.children, [&](S old) {
      return entry.kind == Setting::Kind::kNull ? old.name == entry.name
                                                : meaning(old) == meaning(entry);
    });
  }
  map.kind = Setting::Kind::kMap;
  map.children.insert(map.children.end(), entries.begin(), entries.end());
}

void assign(Setting& root, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos || equals == 0) {
    throw ConfigError("--set {}: write key=value, e.g. --set batch_size=8.", assignment);
  }
  const std::string path = assignment.substr(0, equals);
  Setting* map = &root;
  size_t start = 0;
  for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', start)) {
    const std::string name = path.substr(start, dot - start);
    const Setting* inner = map->find(name);
    if (inner == nullptr || inner->kind != Setting::Kind::kMap) {
      Setting section;
      section.name = name;
      section.path = path.substr(0, dot);
      override_keys(*map, {&section, 1});
    }
    map = &*std::find_if(map->children.begin(), map->children.end(),
                         [&](S child) { return child.name == name; });
    start = dot + 1;
  }
  Setting value = parse_yaml(assignment.substr(equals + 1), "", "", path);
  value.name = path.substr(start);
  override_keys(*map, {&value, 1});
}

Config read_daemon_keys(const Setting& settings) {
  if (const Setting* token = settings.find("token")) {
    token->refuse(
        "does not belong in a config, which is shared and shown: put it in a file that token_file "
        "names, or in STARFEED_TOKEN");
  }
  refuse_use_gpu(settings);
  check_keys(settings, joined(daemon_schema().names(), recipe_keys()));
  Config config;
  read_known_keys(daemon_schema(), settings, config);
  return config;
}

}  // namespace

int Config::thread_count() const { return threads > 0 ? threads : usable_cpus(); }

DataFacts Config::declared_facts() const {
  DataFacts facts{.has_classes = data.manifest.has_value()};  // Its rows may name them.
  for (const PairPatterns& source : data.sources)
    facts.has_classes = facts.has_classes || source.classes;
  for (const auto& entry : data.psfs) facts.psf_names.push_back(entry.first);
  return facts;
}

void apply_assignments(std::span<const std::string> assignments, Setting& settings) {
  if (settings.kind != Setting::Kind::kMap && settings.kind != Setting::Kind::kNull) return;
  for (const std::string& assignment : assignments) assign(settings, assignment);
}

Setting load_settings(const std::optional<std::filesystem::path>& file,
                      std::span<const std::string> assignments) {
  Setting settings = file ? load_yaml(*file) : Setting();
  apply_assignments(assignments, settings);
  return settings;
}

Config read_config(Setting settings) {
  Config config = read_daemon_keys(settings);
  require_key(settings, "data", "{images: train/images, masks: train/masks}");
  const Recipe recipe = read_recipe(settings, config.declared_facts());
  config.service.limits.check(recipe);
  config.dimensions = recipe.dimensions;
  config.settings = std::move(settings);
  return config;
}

Config load_config(const std::optional<std::filesystem::path>& file,
                   std::span<const std::string> assignments) {
  return read_config(load_settings(file, assignments));
}

DeviceConfig load_device_config(const std::optional<std::filesystem::path>& file,
                                std::span<const std::string> assignments) {
  return read_daemon_keys(load_settings(file, assignments)).device;
}

Recipe stream_recipe(const Config& config, const std::string& overrides, const DataFacts& facts) {
  const Setting layer = parse_yaml(overrides, "", "");
  for (const std::string_view key : daemon_schema().names()) {
    if (const Setting* entry = layer.find(key)) {
      entry->refuse("is not part of the recipe, so a stream cannot set it: put it in the config");
    }
  }
  refuse_use_gpu(layer);
  check_keys(layer, recipe_keys());
  Setting settings = config.settings;
  override_keys(settings, layer.children);
  Recipe recipe = read_recipe(settings, facts);
  config.service.limits.check(recipe);
  return recipe;
}

}  // namespace starfeed

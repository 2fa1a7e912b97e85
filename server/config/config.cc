#include "server/config/config.h"

#include <algorithm>
#include <cmath>

#include "server/common/errors.h"
#include "server/common/resource_limits.h"
#include "server/common/windows_paths.h"
#include "server/config/schema.h"
#include "server/config/storage_keys.h"
#include "server/storage/address.h"

namespace starfeed {
namespace {

using S = const ConfigNode&;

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

constexpr Integer kThreads{1, 1024};

const Schema<Config>& daemon_schema() {
  static const auto kSchema =
      Schema<Config>{
          {{"data", "The files, and how to read them. With `synthetic: 1` it may be left out.",
            data_schema().json_schema(), [](S v, Config& c) { c.data = read_data_config(v); }},
           {"threads",
            "All compute threads. `auto` follows the affinity, the cgroup's quota, Slurm and Ray.",
            json_schemas::with_default(
                json_schemas::either({json_schemas::word("auto"), kThreads.json_schema()}), "auto"),
            [](S v, Config& c) {
              c.threads = v.is_word("auto") ? 0 : static_cast<int>(kThreads.read(v));
            }},
           {"memory_limit",
            "The most memory that the data may take, also while it loads. If the machine has less, "
            "that is the limit.",
            Size{1 << 20}, &Config::memory_limit},
           {"share_data",
            "Read the data from the cache, so that a host's daemons hold one copy. `auto` does so "
            "for over 256 MiB, where a launcher has started several trainers.",
            json_schemas::with_default(
                json_schemas::either({json_schemas::word("auto"), Boolean::json_schema()}), "auto"),
            [](S v, Config& c) {
              if (!v.is_word("auto")) c.shares_data = v.boolean();
            }}}}
          .with(device_schema(), &Config::device)
          .with(storage_schema(), &Config::storage)
          .with(service_schema(), &Config::service);
  return kSchema;
}

std::vector<std::string_view> joined(std::vector<std::string_view> first,
                                     std::span<const std::string_view> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// `rays` and `n_rays` say the same thing, so a later layer's replaces either.
void override_keys(ConfigNode& map, std::span<const ConfigNode> entries) {
  const auto meaning = [](S entry) { return entry.path == "rays" ? "n_rays" : entry.name; };
  for (S entry : entries) {
    std::erase_if(map.children, [&](S old) {
      return entry.kind == ConfigNode::Kind::kNull ? old.name == entry.name
                                                   : meaning(old) == meaning(entry);
    });
  }
  map.kind = ConfigNode::Kind::kMap;
  map.children.insert(map.children.end(), entries.begin(), entries.end());
}

void assign(ConfigNode& root, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos || equals == 0) {
    throw ConfigError("--set {}: write key=value, e.g. --set batch_size=8.", assignment);
  }
  const std::string path = assignment.substr(0, equals);
  ConfigNode* map = &root;
  size_t start = 0;
  for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', start)) {
    const std::string name = path.substr(start, dot - start);
    const ConfigNode* inner = map->find(name);
    if (inner == nullptr || inner->kind != ConfigNode::Kind::kMap) {
      ConfigNode section;
      section.name = name;
      section.path = path.substr(0, dot);
      override_keys(*map, {&section, 1});
    }
    map = &*std::find_if(map->children.begin(), map->children.end(),
                         [&](S child) { return child.name == name; });
    start = dot + 1;
  }
  ConfigNode value = parse_yaml(assignment.substr(equals + 1), "", "", path);
  value.name = path.substr(start);
  override_keys(*map, {&value, 1});
}

// Of its first files.
std::string path_of(const SourceConfig& source) {
  const FilePattern& files = source.has_pairs()        ? source.images
                             : source.validation_files ? source.validation_files->images
                             : source.test_files       ? source.test_files->images
                                                       : source.unlabelled[0];
  return printable(absolute_path(files.path()).string());
}

Json as_json(S node) {
  if (node.kind == ConfigNode::Kind::kNull) return nullptr;
  if (node.kind != ConfigNode::Kind::kScalar) {
    const bool is_map = node.kind == ConfigNode::Kind::kMap;
    Json all = is_map ? Json::object() : Json::array();
    for (S child : node.children) (is_map ? all[child.name] : all.emplace_back()) = as_json(child);
    return all;
  }
  if (!node.exact_text.empty()) return node.exact_text;
  if (node.quoted) return node.scalar;
  const std::string word = lower_case(node.scalar.substr(node.scalar.starts_with('+') ? 1 : 0));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  if (const auto natural = parse_number<uint64_t>(word)) return *natural;
  if (const auto integer = parse_number<int64_t>(word)) return *integer;
  if (const auto number = parse_number<double>(word); number && std::isfinite(*number))
    return *number;
  return node.scalar;
}

}  // namespace

int Config::thread_count() const { return threads > 0 ? threads : usable_cpus(); }

DataFacts Config::declared_facts() const {
  DataFacts facts{.has_classes = data.manifest.has_value()};  // Its rows may name them.
  for (const SourceConfig& source : data.sources) {
    facts.has_classes |= source.classes || source.options.masks_have_classes();
    facts.has_regions |= !source.options.regions.empty();
    const bool needs_name = source.name.empty() && data.sources.size() > 1;
    std::string name = needs_name ? path_of(source) : source.name;
    if (std::ranges::count(facts.sources, name, &SourceFacts::name) > 0)
      name += fmt::format(" ({})", facts.sources.size());
    facts.sources.push_back({name, source.augment});
    if (!facts.layers.empty()) continue;
    for (const Layer& layer : source.layers) facts.layers.push_back({layer.name, layer.is_nearest});
  }
  facts.class_names = data.options.class_names;
  facts.has_classes = facts.has_classes || !facts.class_names.empty();
  facts.has_files = has_files;
  if (!has_files) facts.anisotropy.reset();
  for (const auto& entry : data.psfs) facts.psf_names.push_back(entry.first);
  return facts;
}

void apply_assignments(std::span<const std::string> assignments, ConfigNode& settings) {
  if (settings.kind != ConfigNode::Kind::kMap && settings.kind != ConfigNode::Kind::kNull) return;
  for (const std::string& assignment : assignments) assign(settings, assignment);
}

ConfigNode load_settings(const std::optional<std::filesystem::path>& file,
                         std::span<const std::string> assignments) {
  ConfigNode settings;
  if (file) {
    const std::optional<std::string> native = native_path(*file);
    if (!native) throw ConfigError("{} {}.", file->string(), kShareComplaint);
    settings = load_yaml(*native);
  }
  apply_assignments(assignments, settings);
  return settings;
}

std::optional<std::string_view> remove_serving_keys(ConfigNode& settings) {
  std::optional<std::string_view> in_use;
  for (const std::string_view key : {"listen", "metrics", "tls", "token_file", "insecure"}) {
    if (const ConfigNode* entry = settings.find(key); entry && !entry->is_word("false"))
      in_use = key;
    std::erase_if(settings.children, [&](S entry) { return entry.name == key; });
  }
  return in_use;
}

Config read_daemon_keys(const ConfigNode& settings) {
  if (const ConfigNode* token = settings.find("token")) {
    token->refuse(
        "does not belong in a config, which is shared and shown: put it in a file that token_file "
        "names, or in STARFEED_TOKEN");
  }
  refuse_use_gpu(settings);
  check_keys(settings, joined(daemon_schema().names(), recipe_schema().names()));
  Config config;
  read_known_keys(daemon_schema(), settings, config);
  return config;
}

Config read_config(ConfigNode settings) {
  Config config = read_daemon_keys(settings);
  config.has_files = settings.find("data") != nullptr;
  if (settings.find("synthetic") == nullptr)
    require_key(settings, "data", "{images: train/images, masks: train/masks}");
  // As a key of its own, so that a model without classes can still override it with null.
  const size_t named = config.data.options.class_names.size();
  if (named > 0 && std::ranges::count(settings.children, "n_classes", &ConfigNode::name) == 0)
    assign(settings, fmt::format("n_classes={}", named));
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

void use_storage_keys(std::span<const std::string> assignments) {
  ConfigNode settings = load_settings(std::nullopt, assignments);
  std::erase_if(settings.children, [](S entry) { return entry.name == "data"; });
  const Config config = read_daemon_keys(settings);
  use_storage(config.storage, config.device.cache_dir);
}

Recipe stream_recipe(const Config& config, const std::string& overrides, const DataFacts& facts) {
  const ConfigNode layer = parse_yaml(overrides, "", "");
  for (const std::string_view key : daemon_schema().names()) {
    if (const ConfigNode* entry = layer.find(key)) {
      entry->refuse("is not part of the recipe, so a stream cannot set it: put it in the config");
    }
  }
  refuse_use_gpu(layer);
  check_keys(layer, recipe_schema().names());
  ConfigNode settings = config.settings;
  DataFacts known = facts;
  // A stream's steps replace all of the config's.
  if (std::ranges::count(layer.children, "augment", &ConfigNode::name) > 0) {
    std::erase_if(settings.children, [](S entry) { return entry.name == "source_augment"; });
    for (SourceFacts& source : known.sources) source.augment.reset();
  }
  override_keys(settings, layer.children);
  Recipe recipe = read_recipe(settings, known);
  config.service.limits.check(recipe);
  return recipe;
}

Json config_as_json(const Config& config) {
  ConfigNode settings = config.settings;
  remove_serving_keys(settings);
  return as_json(settings);
}

std::string config_json_schema() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
              {"title", "Starfeed config"},
              {"required", Json::array({"patch_size"})},
              {"anyOf", {{{"required", {"data"}}}, {{"required", {"synthetic"}}}}}};
  schema.update(daemon_schema().json_schema());
  const Json recipe = recipe_schema().json_schema();
  for (const auto& entry : recipe["properties"].items()) {
    (schema["properties"][entry.key()] = entry.value())["$comment"] = "recipe";
  }
  return schema.dump(2);
}

}  // namespace starfeed

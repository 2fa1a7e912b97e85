#include "server/config/schema.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/common/errors.h"

namespace starfeed {

void refuse_name(const ConfigNode& at, std::string_view noun, std::string_view name,
                 std::span<const std::string_view> known) {
  const auto meant = likely_meant(name, known);
  throw ConfigError("{}unknown {} \"{}\"; {}", at.prefix(), noun, noun == "key" ? at.path : name,
                    meant ? fmt::format("did you mean \"{}\"?", *meant)
                          : fmt::format("use one of: {}.", fmt::join(known, ", ")))
      .about(at.path);
}

void check_keys(const ConfigNode& map, std::span<const std::string_view> known) {
  if (map.kind != ConfigNode::Kind::kMap && map.kind != ConfigNode::Kind::kNull) {
    map.refuse_value(fmt::format("a map with keys such as \"{}:\"", known.front()));
  }
  for (const ConfigNode& entry : map.children) {
    if (std::find(known.begin(), known.end(), entry.name) == known.end()) {
      refuse_name(entry, "key", entry.name, known);
    }
  }
}

void require_key(const ConfigNode& map, std::string_view key, std::string_view example) {
  if (map.find(key) != nullptr) return;
  const std::string path = fmt::format("{}{}{}", map.path, map.path.empty() ? "" : ".", key);
  throw ConfigError("{}{} is missing: add it, e.g. \"{}: {}\".", map.prefix(), path, key, example)
      .about(path);
}

}  // namespace starfeed

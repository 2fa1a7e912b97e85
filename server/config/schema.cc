#include "server/config/schema.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/common/errors.h"

namespace starfeed {

void refuse_name(const Setting& at, std::string_view noun, std::string_view name,
                 std::span<const std::string_view> known,
                 std::span<const std::string_view> planned) {
  const std::string_view shown = noun == "key" ? at.path : name;
  if (std::find(planned.begin(), planned.end(), name) != planned.end()) {
    throw ConfigError("{}the {} \"{}\" is not supported by this version yet: remove it.",
                      at.prefix(), noun, shown);
  }
  if (const auto meant = likely_meant(name, known)) {
    throw ConfigError("{}unknown {} \"{}\"; did you mean \"{}\"?", at.prefix(), noun, shown,
                      *meant);
  }
  throw ConfigError("{}unknown {} \"{}\"; use one of: {}.", at.prefix(), noun, shown,
                    fmt::join(known, ", "));
}

void check_keys(const Setting& map, std::span<const std::string_view> known,
                std::span<const std::string_view> planned) {
  if (map.kind != Setting::Kind::kMap && map.kind != Setting::Kind::kNull) {
    map.refuse_value(fmt::format("a map with keys such as \"{}:\"", known.front()));
  }
  for (const Setting& entry : map.children) {
    if (std::find(known.begin(), known.end(), entry.name) == known.end()) {
      refuse_name(entry, "key", entry.name, known, planned);
    }
  }
}

void require_key(const Setting& map, std::string_view key, std::string_view example) {
  if (map.find(key) != nullptr) return;
  throw ConfigError("{}{}{}{} is missing: add it, e.g. \"{}: {}\".", map.prefix(), map.path,
                    map.path.empty() ? "" : ".", key, key, example);
}

}  // namespace starfeed

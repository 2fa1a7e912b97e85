// A section of the config is a table of keys. The table is the only list of them: reading,
// refusing unknown keys and reporting the resolved values all go by it.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>
#include <vector>

#include "server/config/setting.h"

namespace starfeed {

using Json = nlohmann::ordered_json;

template <class T>
struct Key {
  // Runs only if the key is given, in the table's order, so it may look at earlier keys' values.
  using Read = std::function<void(const Setting&, T&)>;
  // For sections that are reported. A null leaves the key out.
  using Write = std::function<Json(const T&)>;

  Key(std::string_view name, Read read, Write write = nullptr)
      : name(name), read(std::move(read)), write(std::move(write)) {}

  std::string_view name;
  Read read;
  Write write;
};

template <class T>
struct Schema {
  std::vector<Key<T>> keys;

  std::vector<std::string_view> names() const {
    std::vector<std::string_view> result;
    result.reserve(keys.size());
    for (const Key<T>& key : keys) result.push_back(key.name);
    return result;
  }
};

// Refuses `name` as a misspelling, or as unknown.
[[noreturn]] void refuse_name(const Setting& at, std::string_view noun, std::string_view name,
                              std::span<const std::string_view> known);

// Refuses anything but a map of known keys, or null.
void check_keys(const Setting& map, std::span<const std::string_view> known);

// Refuses a map that lacks the key.
void require_key(const Setting& map, std::string_view key, std::string_view example);

template <class T>
void read_known_keys(const Schema<T>& schema, const Setting& map, T& target) {
  for (const Key<T>& key : schema.keys) {
    if (const Setting* value = map.find(key.name)) key.read(*value, target);
  }
}

template <class T>
void read_keys(const Schema<T>& schema, const Setting& map, T& target) {
  check_keys(map, schema.names());
  read_known_keys(schema, map, target);
}

template <class T>
Json write_keys(const Schema<T>& schema, const T& value) {
  Json object = Json::object();
  for (const Key<T>& key : schema.keys) {
    Json written = key.write(value);
    if (!written.is_null()) object[std::string(key.name)] = std::move(written);
  }
  return object;
}

}  // namespace starfeed

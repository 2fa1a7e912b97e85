// A section of the config is a table of keys. The table is the only list of them: reading, refusing
// unknown keys, reporting the resolved values, the JSON Schema and the manual all go by it.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "server/config/value_types.h"

namespace starfeed {

template <class T>
struct Key {
  // Runs only if the key is given, in the table's order, so it may look at earlier keys' values.
  using Read = std::function<void(const ConfigNode&, T&)>;
  // For sections that are reported. A null leaves the key out.
  using Write = std::function<Json(const T&)>;

  // `meaning` is for the manual and for editors.
  Key(std::string_view name, std::string_view meaning, Json shape, Read read, Write write = nullptr)
      : name(name),
        meaning(meaning),
        shape(std::move(shape)),
        read(std::move(read)),
        write(std::move(write)) {}

  // A key that sets one member. Its default is the member's.
  template <class Form, class Value>
  Key(std::string_view name, std::string_view meaning, Form form, Value T::*member)
      : Key(
            name, meaning, json_schemas::with_default(form.json_schema(), form.write(T().*member)),
            [=](const ConfigNode& value, T& to) {
              to.*member = static_cast<Value>(form.read(value));
            },
            [=](const T& from) { return form.write(from.*member); }) {}

  template <class Form, class Value>
  Key(std::string_view name, std::string_view meaning, Form form, std::optional<Value> T::*member)
      : Key(name, meaning, form.json_schema(),
            [=](const ConfigNode& value, T& to) { to.*member = form.read(value); }) {}

  std::string_view name;
  std::string_view meaning;
  Json shape;
  Read read;
  Write write;
};

template <class T>
struct Schema {
  std::vector<Key<T>> keys;

  // Adds the keys of a part, which stand beside the others. `part_of` finds it in a T.
  template <class Part, class Find>
  Schema with(const Schema<Part>& part, Find part_of) && {
    for (const Key<Part>& key : part.keys) {
      keys.emplace_back(key.name, key.meaning, key.shape,
                        [read = key.read, part_of](const ConfigNode& value, T& to) {
                          read(value, std::invoke(part_of, to));
                        });
    }
    return std::move(*this);
  }
  Schema with(const Schema& more) && {
    keys.insert(keys.end(), more.keys.begin(), more.keys.end());
    return std::move(*this);
  }

  std::vector<std::string_view> names() const {
    std::vector<std::string_view> result;
    result.reserve(keys.size());
    for (const Key<T>& key : keys) result.push_back(key.name);
    return result;
  }

  Json json_schema() const {
    Json by_key;
    for (const Key<T>& key : keys) {
      (by_key[std::string(key.name)] = {{"description", key.meaning}}).update(key.shape);
    }
    return json_schemas::map(by_key);
  }
};

// Refuses `name` as a misspelling, or as unknown.
[[noreturn]] void refuse_name(const ConfigNode& at, std::string_view noun, std::string_view name,
                              std::span<const std::string_view> known);

// Refuses anything but a map of known keys, or null.
void check_keys(const ConfigNode& map, std::span<const std::string_view> known);

// Refuses a map that lacks the key.
void require_key(const ConfigNode& map, std::string_view key, std::string_view example);

template <class T>
void read_known_keys(const Schema<T>& schema, const ConfigNode& map, T& target) {
  for (const Key<T>& key : schema.keys) {
    if (const ConfigNode* value = map.find(key.name)) key.read(*value, target);
  }
}

template <class T>
void read_keys(const Schema<T>& schema, const ConfigNode& map, T& target) {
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
